// RUN: gpucoop-opt %s -p check-accesses | filecheck %s

kernel.func @k(%x: memref<4x?xi32>, %i: index) block [1, 1, 1] {
  %c3 = arith.constant 3 : index
  // CHECK-NOT: axis 0
  // CHECK: kernel.assert {{.*}}"index %d is out of bounds for axis 1 with size %d"
  // CHECK-NEXT: memref.load
  %v = memref.load %x[%c3, %i] : memref<4x?xi32>
  // CHECK: kernel.assert {{.*}}"integer division by zero"
  // CHECK-NEXT: arith.divsi
  %q = arith.divsi %v, %v : i32
  kernel.return
}
