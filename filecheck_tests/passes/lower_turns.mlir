// RUN: gpucoop-opt %s -p launch-shape,lower-turns | gpucoop-opt | filecheck %s

// CHECK: nvvm.mbarrier_init
// CHECK: coop.sync
// CHECK: nvvm.mbarrier_wait
// CHECK: nvvm.mbarrier_arrive
// CHECK-NOT: _turn
kernel.func @k() block [128, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %pair = coop.group_by %block : !coop.group<block> to !coop.group<warps, 64>
  coop.take_turn %pair : !coop.group<warps, 64>
  coop.pass_turn %pair : !coop.group<warps, 64>
  kernel.return
}
