// RUN: gpucoop-opt %s -p launch-shape,lower-rings | gpucoop-opt | filecheck %s

// CHECK: kernel.func @tiles(%x: memref<?x?xf32>, %[[MAP:.*]]: !nvvm.tensor_map)
// CHECK-SAME: arrival counts 1 when full and 64 when empty
// CHECK: nvvm.mbarrier_init
// CHECK: nvvm.proxy_fence
// CHECK: coop.sync
// CHECK: nvvm.mbarrier_wait
// CHECK: nvvm.mbarrier_arrive %{{.*}} expect
// CHECK: nvvm.tensor_load %[[MAP]][
// CHECK: nvvm.mbarrier_wait
// CHECK: nvvm.proxy_fence{{$}}
// CHECK: nvvm.mbarrier_arrive
kernel.func @tiles(%x: memref<?x?xf32>) block [64, 1, 1] {
  %c0 = arith.constant 0 : index
  %block = coop.this_block : !coop.group<block>
  %ring = coop.ring 2 of [memref<8x16xf32, "shared">]
  coop.fill %ring (%x[%c0, %c0]) : memref<?x?xf32>
  %tile = coop.take %block, %ring : !coop.group<block> -> memref<8x16xf32, "shared">
  %first = memref.load %tile[%c0, %c0] : memref<8x16xf32, "shared">
  coop.release %block, %ring : !coop.group<block>
  kernel.return
}

// What the kernel itself may have stored needs a fence before TMA reads it.
// CHECK-LABEL: @fresh(
// CHECK: nvvm.proxy_fence global
// CHECK: nvvm.bulk_load
kernel.func @fresh(%x: memref<4xf32>, %i: index, %value: f32) block [1, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %ring = coop.ring 1 of [memref<4xf32, "shared">]
  memref.store %value, %x[%i] : memref<4xf32>
  coop.fill %ring (%x) : memref<4xf32>
  %stage = coop.take %block, %ring : !coop.group<block> -> memref<4xf32, "shared">
  kernel.return
}

// CHECK: %[[MADE:.*]] = host.tensor_map %x box [8, 16]
// CHECK-NEXT: host.launch @tiles grid [1, 1, 1] (%x, %[[MADE]])
func.func @main(%x: memref<?x?xf32>) {
  host.launch @tiles grid [1, 1, 1] (%x) : memref<?x?xf32>
  func.return
}

// The warps of both blocks free a stage, and neither block ends before the other.
// CHECK-LABEL: @multicast(
// CHECK-SAME: arrival counts 1 when full and 4 when empty
// CHECK: coop.sync {{.*}}cluster
// CHECK: nvvm.tensor_load {{.*}} multicast
// CHECK: nvvm.mbarrier_arrive {{.*}} by_warp multicast
// CHECK: coop.sync {{.*}}cluster
// CHECK-NEXT: kernel.return
kernel.func @multicast(%x: memref<?x?xf32>) block [64, 1, 1] cluster [2, 1, 1] {
  %c0 = arith.constant 0 : index
  %block = coop.this_block : !coop.group<block>
  %ring = coop.ring 2 of [memref<8x16xf32, "shared">] multicast [0]
  coop.fill %ring (%x[%c0, %c0]) : memref<?x?xf32>
  %tile = coop.take %block, %ring : !coop.group<block> -> memref<8x16xf32, "shared">
  coop.release %block, %ring : !coop.group<block>
  kernel.return
}
