// RUN: DIAGNOSE -p 'launch-shape{arch=sm_80}' | filecheck %s

kernel.func @k() block [16, 3, 2] {
  // CHECK: coop.this_block : !coop.group<block, 96>
  %g = coop.this_block : !coop.group<block>
  // CHECK: to !coop.group<warps, 64 of 96>
  %pair = coop.group_by %g partial : !coop.group<block> to !coop.group<warps, 64>
  // CHECK: : !coop.group<warps, 64 of 96>
  coop.sync %pair : !coop.group<warps, 64>
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: in this kernel the group is !coop.group<block, 64>; got !coop.group<block, 128>
  %g = coop.this_block : !coop.group<block, 128>
  kernel.return
}

// -----

kernel.func @k() block [96, 1, 1] {
  %g = coop.this_block : !coop.group<block>
  // CHECK: error: groups of 2 warps do not divide their parent of 3
  %pair = coop.group_by %g : !coop.group<block> to !coop.group<warps, 64>
  kernel.return
}

// -----

kernel.func @k() block [48, 1, 1] {
  // CHECK: error: warp groups need a block of whole warps; this one has 48 threads
  %g = coop.this_warp : !coop.group<warp>
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: clusters need sm_90 or later; the target is sm_80
  %g = coop.this_cluster : !coop.group<cluster>
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  %g = coop.this_block : !coop.group<block>
  %n = arith.constant 65 : i32
  // CHECK: error: valid_items must lie in 1..64; got 65
  %r = coop.reduce sum %g, %n valid_items(%n : i32) : !coop.group<block>, i32
  kernel.return
}
