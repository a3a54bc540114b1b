// RUN: ROUNDTRIP

kernel.func @all(%n: i32, %v: f32) block [32, 1, 1] {
  // CHECK: %m = kernel.shared
  %m = kernel.shared : memref<2xi64, "shared">
  // CHECK-NEXT: %a = nvvm.shfl "bfly" %n, %n, %n
  %a = nvvm.shfl "bfly" %n, %n, %n
  // CHECK-NEXT: %b = nvvm.redux "umin" %n, %a
  %b = nvvm.redux "umin" %n, %a
  // CHECK-NEXT: nvvm.warp_barrier %n
  nvvm.warp_barrier %n
  // CHECK-NEXT: nvvm.barrier %n
  nvvm.barrier %n
  // CHECK-NEXT: nvvm.barrier %n, %b
  nvvm.barrier %n, %b
  // CHECK-NEXT: nvvm.cluster_barrier
  nvvm.cluster_barrier
  // CHECK-NEXT: nvvm.mbarrier_init %m[%n], %b : memref<2xi64, "shared">
  nvvm.mbarrier_init %m[%n], %b : memref<2xi64, "shared">
  // CHECK-NEXT: nvvm.mbarrier_sync %m[%n] : memref<2xi64, "shared">
  nvvm.mbarrier_sync %m[%n] : memref<2xi64, "shared">
  // CHECK-NEXT: %peer = nvvm.mapa %m, %n : memref<2xi64, "shared"> to memref<2xi64, "cluster">
  %peer = nvvm.mapa %m, %n : memref<2xi64, "shared"> to memref<2xi64, "cluster">
  // CHECK-NEXT: %c = nvvm.ex2 %v
  %c = nvvm.ex2 %v
  // CHECK-NEXT: %d = nvvm.rsqrt %c
  %d = nvvm.rsqrt %c
  kernel.return
}
