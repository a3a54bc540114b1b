// RUN: gpucoop-opt %s -p 'check-accesses{skips=true}' | gpucoop-opt | filecheck %s

// The load runs only if both its row and its index are good, and else gives zero.
// CHECK: kernel.assert %[[ROW:[^,]*]], "index %d is out of bounds for axis 0
// CHECK: %[[FIRST:.*]] = arith.select %{{.*}}, %i,
// CHECK: memref.subview %x[%[[FIRST]], 0]
// CHECK: %[[ITEM:.*]] = scf.if
// CHECK-NEXT: memref.load %row[%i]
// CHECK: scf.if
// CHECK-NEXT: memref.store %[[ITEM]], %out[%i]
kernel.func @strays(%x: memref<?x4xf32>, %out: memref<?xf32>, %i: index) block [1, 1, 1] {
  %row = memref.subview %x[%i, 0] [1, 4] [1, 1] : memref<?x4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %item = memref.load %row[%i] : memref<4xf32, strided<[1], offset: ?>>
  memref.store %item, %out[%i] : memref<?xf32>
  kernel.return
}
