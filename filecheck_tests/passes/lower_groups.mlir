// RUN: gpucoop-opt %s -p 'launch-shape,lower-groups,simplify' | filecheck %s

// CHECK-LABEL: @barriers
kernel.func @barriers() block [256, 1, 1] cluster [2, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %block = coop.this_block : !coop.group<block>
  %cluster = coop.this_cluster : !coop.group<cluster>
  %lanes = coop.group_by %warp partial : !coop.group<warp> to !coop.group<lanes, 7>
  %pair = coop.group_by %block : !coop.group<block> to !coop.group<warps, 64>
  %half = coop.group_by %block : !coop.group<block> to !coop.group<warps, 128>
  // CHECK-NOT: coop.
  // CHECK: arith.constant 28 : i32
  // CHECK: scf.if
  // CHECK: %[[SEVEN_BITS:.*]] = arith.constant 127 : i32
  // CHECK: arith.shli %[[SEVEN_BITS]]
  // CHECK: nvvm.warp_barrier
  coop.sync %lanes : !coop.group<lanes, 7>
  // Barriers 1 to 4, and then 5 and 6.
  // CHECK: %[[PAIR:.*]] = arith.constant 64 : i32
  // CHECK: %[[ONE:.*]] = arith.constant 1 : i32
  // CHECK-NEXT: %[[FIRST:.*]] = arith.addi %[[ONE]]
  // CHECK-NEXT: nvvm.barrier %[[FIRST]], %[[PAIR]]
  coop.sync %pair : !coop.group<warps, 64>
  // CHECK: %[[FIVE:.*]] = arith.constant 5 : i32
  // CHECK-NEXT: arith.addi %[[FIVE]]
  // CHECK: nvvm.barrier %{{.*}}, %
  coop.sync %half : !coop.group<warps, 128>
  // CHECK-NEXT: nvvm.barrier %{{[0-9]+$}}
  coop.sync %block : !coop.group<block>
  // CHECK-NEXT: nvvm.cluster_barrier
  coop.sync %cluster : !coop.group<cluster>
  kernel.return
}

// CHECK: @too_many{{.*}}choice = "mbarrier"{{.*}}shared_bytes = 128
// CHECK: nvvm.mbarrier_init
// CHECK: nvvm.barrier
// CHECK: nvvm.mbarrier_sync
kernel.func @too_many() block [1024, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %pair = coop.group_by %block : !coop.group<block> to !coop.group<warps, 64>
  coop.sync %pair : !coop.group<warps, 64>
  kernel.return
}
