// RUN: gpucoop-opt %s -p launch-shape,expand-providers,lower-tiles | gpucoop-opt | filecheck %s
// RUN: gpucoop-opt %s -p 'compile{arch=sm_80}' -t ptx | filecheck %s --check-prefix=AMPERE

// The sums go round the loop as a vector, and no op on tiles is left.
// CHECK: kernel.func @k
// CHECK-SAME: choice = "wgmma"{{.*}}
// CHECK-NOT: tile.{{load|full|matmul|store|pack|unpack}}
// CHECK: scf.for {{.*}} -> (vector<8xf32>)
// CHECK: nvvm.wgmma 2 of(%{{.*}}), %right plus
// CHECK-NEXT: nvvm.wgmma_wait
// CHECK-NOT: tile.{{load|full|matmul|store|pack|unpack}}
// AMPERE: ldmatrix.sync.aligned.m8n8.x4
// AMPERE: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
kernel.func @k(%out: memref<?x?xf32>, %rounds: index) block [128, 1, 1] {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %block = coop.this_block : !coop.group<block>
  %left = kernel.shared : memref<64x32xf16, #tile.swizzle<64>, "shared">
  %right = kernel.shared : memref<16x32xf16, #tile.swizzle<64>, "shared">
  %zeros = tile.full %zero : f32 -> !tile.registers<64x16xf32, warps 4, run 2>
  %total = scf.for %i = %c0 to %rounds step %c1 iter_args(%sums = %zeros) -> (!tile.registers<64x16xf32, warps 4, run 2>) {
    %more = tile.matmul %block, %left, %right plus %sums
      : !coop.group<block>, memref<64x32xf16, #tile.swizzle<64>, "shared">, memref<16x32xf16, #tile.swizzle<64>, "shared">,
        !tile.registers<64x16xf32, warps 4, run 2> -> !tile.registers<64x16xf32, warps 4, run 2>
    scf.yield %more : !tile.registers<64x16xf32, warps 4, run 2>
  }
  tile.store %block, %total to %out[%c0, %c0] : !coop.group<block>, !tile.registers<64x16xf32, warps 4, run 2> to memref<?x?xf32>
  kernel.return
}
