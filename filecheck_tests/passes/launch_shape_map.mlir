// RUN: gpucoop-opt %s -t launch-shape | filecheck %s
// RUN: gpucoop-opt %s -p launch-shape | filecheck %s --check-prefix IR

// Constant extents spell out the block. The same expression twice is still exact.
// CHECK-LABEL: @spelt_out
// CHECK-NEXT: block_idx.x: ceil(x.shape[0]/64), exact
// CHECK-NEXT: block_idx.y: max(n, 4), not exact
// CHECK-NEXT: block_idx.z: unused
// CHECK-NEXT: thread_idx.x: 64, exact
// CHECK-NEXT: thread_idx.y: 4, not exact
// CHECK-NEXT: thread_idx.z: unused
// CHECK-NEXT: launched block: [64, 4, 1]
// IR-LABEL: @spelt_out
kernel.func @spelt_out(%x: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %length = memref.dim %x, %c0 : memref<?xf32>
  %tiles = arith.ceildivsi %length, %c64 : index
  %again = arith.ceildivsi %length, %c64 : index
  %a, %has_a = kernel.parallel %tiles on block_idx.x
  %b, %has_b = kernel.parallel %again on block_idx.x
  %c, %has_c = kernel.parallel %n on block_idx.y
  %d, %has_d = kernel.parallel %c4 on block_idx.y
  %e, %has_e = kernel.parallel %c64 on thread_idx.x
  %f, %has_f = kernel.parallel %c4 on thread_idx.y
  %g, %has_g = kernel.parallel %c3 on thread_idx.y
  // IR-NOT: scf.if
  // IR: kernel.print "exact"
  scf.if %has_e {
    kernel.print "exact"
  }
  // IR-NEXT: scf.if %has_g
  scf.if %has_g {
    kernel.print "guarded"
  }
  kernel.return
}

// A constant that is rounded to whole warps is not exact.
// CHECK-LABEL: @rounded
// CHECK: thread_idx.x: 128, not exact
// CHECK-NEXT: thread_idx.y: 2, exact
kernel.func @rounded() block [128, 2, 1] {
  %c100 = arith.constant 100 : index
  %i, %has_i = kernel.parallel %c100 on thread_idx.x
  %block = coop.this_block : !coop.group<block>
  coop.sync %block : !coop.group<block>
  kernel.return
}

// CHECK-LABEL: @padded_on_z
// CHECK: thread_idx.z: 2 + 1, not exact
// CHECK-NEXT: compute block: [32, 4, 2]
// CHECK-NEXT: launched block: [32, 4, 3]
// CHECK: not shared: it is turned off
// IR-LABEL: @padded_on_z
// IR: coop.this_role : !coop.group<role, 128 from 256>
kernel.func @padded_on_z() block [32, 4, 2] {
  kernel.roles registers [] loader {
    %role = coop.this_role : !coop.group<role>
    coop.sync %role : !coop.group<role>
    kernel.return
  } compute {
    kernel.return
  }
  kernel.return
}
