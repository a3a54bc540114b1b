// RUN: gpucoop-opt %s -p launch-shape,count-stages | gpucoop-opt | filecheck %s

// CHECK: %balanced = coop.ring {{.*}}counted
// CHECK-NOT: counted
!stage = memref<4xf32, "shared">
!block = !coop.group<block>
kernel.func @rings(%n: index, %flag: i1) block [32, 1, 1] {
  %block = coop.this_block : !block
  %balanced = coop.ring 2 of [!stage]
  %overdrawn = coop.ring 1 of [!stage]
  %kept = coop.ring 2 of [!stage]
  %early = coop.ring 2 of [!stage]
  %a = coop.take %block, %balanced : !block -> !stage
  %b = coop.take %block, %overdrawn : !block -> !stage
  coop.release %block, %early : !block
  %c = coop.take %block, %early : !block -> !stage
  scf.for %i = %n to %n step %n {
    %d = coop.take %block, %balanced : !block -> !stage
    %e = coop.take %block, %overdrawn : !block -> !stage
    %f = coop.take %block, %kept : !block -> !stage
    coop.release %block, %balanced : !block
    coop.release %block, %overdrawn : !block
    scf.if %flag {
      coop.release %block, %kept : !block
    }
  }
  coop.release %block, %balanced : !block
  coop.release %block, %overdrawn : !block
  kernel.return
}
