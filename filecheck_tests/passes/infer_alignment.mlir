// RUN: gpucoop-opt %s -p infer-alignment | filecheck %s

// CHECK: choice = "8 bytes at a time"{{.*}}known only to be a multiple of 8
kernel.func @k(%x: memref<?x?xf32> {kernel.align = 16}, %y: memref<?xf32>, %n: index) block [32, 1, 1] {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %thread = kernel.thread_idx x
  %start = arith.muli %thread, %c4 : index
  %last = scf.for %i = %start to %n step %c4 iter_args(%j = %c0) -> (index) {
    // CHECK: %whole = {{.*}}alignment = 16
    %whole = vector.load %x[%thread, %i] : memref<?x?xf32>, vector<4xf32>
    // What starts aligned need not stay so.
    // CHECK: %drifting = {{.*}}alignment = 8
    %drifting = vector.load %x[%thread, %j] : memref<?x?xf32>, vector<4xf32>
    %next = arith.addi %j, %c2 : index
    scf.yield %next : index
  }
  // CHECK: %shifted = {{.*}}alignment = 4
  %tail = memref.subview %x[%thread, 1] [1, 8] [1, 1] : memref<?x?xf32> to memref<8xf32, strided<[1], offset: ?>>
  %shifted = vector.load %tail[%c0] : memref<8xf32, strided<[1], offset: ?>>, vector<4xf32>
  // CHECK: %unknown = {{.*}}alignment = 4
  %unknown = vector.load %y[%c0] : memref<?xf32>, vector<4xf32>
  kernel.return
}
