// RUN: gpucoop-opt %s -p 'compile{arch=sm_80}' -t llvm | filecheck %s --check-prefix LLVM
// RUN: gpucoop-opt %s -p 'compile{arch=sm_80}' -t ptx | filecheck %s --check-prefix PTX
// RUN: gpucoop-opt %s -p compile | gpucoop-opt -t 'ptx{line_info=true}' | filecheck %s --check-prefix LINES
// RUN: DIAGNOSE -t ptx | filecheck %s --check-prefix EARLY
// RUN: DIAGNOSE -p compile -t 'ptx{arch=sm_75}' | filecheck %s --check-prefix OLD

// LLVM: define ptx_kernel void @"gpucoop_sum"({{.*}}"nvvm.reqntid"="256,1,1"
// LLVM: llvm.nvvm.redux.sync.add

// PTX: .target sm_80
// PTX: .entry gpucoop_sum(
// PTX: redux.sync.add.s32
// PTX: bar.sync
// PTX: ld.shared.v4
// PTX-NOT: bar.sync

// LINES: .target sm_90a
// LINES: .loc 1

// EARLY: error: coop.this_block is not supported, or needs the `compile` pass first
// OLD: error: sm_75 has no nvvm.redux

kernel.func @sum(%x: memref<256xi32>, %out: memref<i32>) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %i = coop.rank %block : !coop.group<block>
  %v = memref.load %x[%i] : memref<256xi32>
  %total = coop.reduce sum %block, %v : !coop.group<block>, i32
  memref.store %total, %out[] : memref<i32>
  kernel.return
}
