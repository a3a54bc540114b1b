// RUN: gpucoop-opt %s -p 'launch-shape,select-providers' | filecheck %s
// RUN: gpucoop-opt %s -p 'launch-shape,select-providers{arch=sm_75}' | filecheck %s --check-prefix OLD

kernel.func @choices(%f: f32, %i: i32) block [512, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %block = coop.this_block : !coop.group<block>
  %lanes = coop.group_by %warp : !coop.group<warp> to !coop.group<lanes, 8>
  %warps = coop.group_by %block : !coop.group<block> to !coop.group<warps, 256>
  // CHECK: %a = {{.*}}provider = "shuffle", refused = {redux = "redux.sync has no callbacks, no products and no sums of floats"
  %a = coop.reduce sum %warp, %f : !coop.group<warp>, f32
  // CHECK: %b = {{.*}}provider = "redux"
  // OLD: %b = {{.*}}provider = "shuffle", refused = {redux = "sm_75 has no redux.sync"
  %b = coop.reduce fmax %warp, %f : !coop.group<warp>, f32
  // CHECK: %c = {{.*}}provider = "shuffle"
  %c = coop.reduce sum %lanes, %i : !coop.group<lanes, 8>, i32
  // CHECK: %d = {{.*}}provider = "raking_halves",
  %d = coop.reduce sum %warps, %f : !coop.group<warps, 256>, f32
  // CHECK: %e = {{.*}}provider = "raking_commutative_only"
  %e = coop.reduce sum %warps, %f {root_only} : !coop.group<warps, 256>, f32
  // CHECK: %g = {{.*}}provider = "warp_reductions_by_lane"
  %g = coop.reduce sum %block, %i : !coop.group<block>, i32
  // CHECK: %h = {{.*}}provider = "raking", refused = {{.*}}warp_reductions = "the algorithm asked for is raking"
  %h = coop.reduce sum %block, %i {algorithm = "raking"} : !coop.group<block>, i32
  kernel.return
}

// CHECK-LABEL: @crowded
// OLD: provider = "warp_reductions_by_lane", {{.*}}raking_commutative_only = "it needs 1920 bytes of shared memory, and 528 are free"
kernel.func @crowded(%f: f32) block [512, 1, 1] {
  %hoard = kernel.shared : memref<65000xi8, "shared">
  %block = coop.this_block : !coop.group<block>
  %total = coop.reduce sum %block, %f {root_only} : !coop.group<block>, f32
  kernel.return
}
