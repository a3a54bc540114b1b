// RUN: gpucoop-opt %s -p unroll-loops | filecheck %s

kernel.func @k(%n: i32, %x: memref<i32>) block [32, 1, 1] {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  // CHECK: scf.for
  // CHECK-COUNT-16: nvvm.barrier
  // CHECK-NOT: nvvm.barrier
  // CHECK: scf.for %i = %{{[0-9]+}} to %n step %c1
  // CHECK-NEXT: nvvm.barrier
  scf.for %i = %c0 to %n step %c1 : i32 {
    nvvm.barrier %c0
  }
  // Threads may disagree on a bound that comes from memory.
  // CHECK: %own = memref.load
  // CHECK-NEXT: scf.for %j = %c0 to %own
  %own = memref.load %x[] : memref<i32>
  scf.for %j = %c0 to %own step %c1 : i32 {
    nvvm.barrier %c0
  }
  kernel.return
}
