// RUN: gpucoop-opt %s -p launch-shape,overlap-products | gpucoop-opt | filecheck %s

// Both products start before the wait for the first, and the second is still in flight after it.
// CHECK-LABEL: @two(
// CHECK: %first = tile.matmul {{.*}}in_flight
// CHECK-NEXT: %second = tile.matmul {{.*}}in_flight
// CHECK-NEXT: %[[FIRST:.*]] = tile.wait 1(%first
// CHECK-NEXT: tile.store %{{.*}}, %[[FIRST]] to
// CHECK-NEXT: %[[SECOND:.*]] = tile.wait 0(%second
// CHECK-NEXT: tile.store %{{.*}}, %[[SECOND]] to
!operand = memref<64x16xf16, #tile.swizzle<32>, "shared">
!sums = !tile.registers<64x64xf32, warps 4, run 2>
kernel.func @two(%out: memref<?x?xf32>, %i: index) block [128, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %a = kernel.shared : !operand
  %first = tile.matmul %block, %a, %a : !coop.group<block>, !operand, !operand -> !sums
  %second = tile.matmul %block, %a, %a : !coop.group<block>, !operand, !operand -> !sums
  tile.store %block, %first to %out[%i, %i] : !coop.group<block>, !sums to memref<?x?xf32>
  tile.store %block, %second to %out[%i, %i] : !coop.group<block>, !sums to memref<?x?xf32>
  kernel.return
}
