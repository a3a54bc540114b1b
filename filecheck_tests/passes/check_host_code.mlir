// RUN: gpucoop-opt %s -p check-host-code | gpucoop-opt | filecheck %s

kernel.func @nothing(%x: memref<?xf32, strided<[1], offset: ?>>) block [32, 1, 1] {
  kernel.return
}

// A view is checked where it is used, and a result once it is there.
// CHECK-LABEL: func.func @main
// CHECK: "x is NULL"
// CHECK: memref.subview
// CHECK: scf.if
// CHECK: "a grid's x extent lies in
// CHECK: do not fit axis 0
// CHECK: host.launch
// CHECK: host.alloc
// CHECK: "out and x must not overlap"
func.func @main(%x: memref<?xf32>, %n: index, %flag: i1) -> memref<?xf32> {
  %part = memref.subview %x[%n] [%n] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
  scf.if %flag {
    host.launch @nothing grid [%n, 1, 1] (%part) : memref<?xf32, strided<[1], offset: ?>>
  }
  %out = host.alloc(%n) : memref<?xf32>
  func.return %out : memref<?xf32>
}
