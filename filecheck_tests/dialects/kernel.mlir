// RUN: ROUNDTRIP

// CHECK: kernel.func @all(%x: memref<?xf32> {kernel.align = 16 : i64, kernel.small}, %n: i32) block [8, 4, 1] cluster [2, 1, 1] {
kernel.func @all(%x: memref<?xf32> {kernel.align = 16, kernel.small}, %n: i32) block [8, 4, 1] cluster [2, 1, 1] {
  // CHECK-NEXT: %i = kernel.thread_idx x
  // CHECK-NEXT: %j = kernel.block_idx y
  // CHECK-NEXT: %k = kernel.grid_dim z
  %i = kernel.thread_idx x
  %j = kernel.block_idx y
  %k = kernel.grid_dim z
  // CHECK-NEXT: %tile = kernel.shared : memref<4x4xi32, "shared">
  // CHECK-NEXT: %placed = kernel.shared at %i : memref<4xf16, "shared">
  %tile = kernel.shared : memref<4x4xi32, "shared">
  %placed = kernel.shared at %i : memref<4xf16, "shared">
  // CHECK-NEXT: %table = kernel.table "01000200" : memref<1x2xi16>
  %table = kernel.table "01000200" : memref<1x2xi16>
  // CHECK-NEXT: %a = kernel.atomic load %x[%i] : memref<?xf32>
  // CHECK-NEXT: %b = kernel.atomic umax %tile[%i, %j], %n : memref<4x4xi32, "shared">
  // CHECK-NEXT: %c = kernel.atomic compare_exchange %x[%k], %a, %a : memref<?xf32>
  %a = kernel.atomic load %x[%i] : memref<?xf32>
  %b = kernel.atomic umax %tile[%i, %j], %n : memref<4x4xi32, "shared">
  %c = kernel.atomic compare_exchange %x[%k], %a, %a : memref<?xf32>
  // CHECK-NEXT: kernel.fence
  // CHECK-NEXT: %rest = kernel.fmod %a, %c : f32
  kernel.fence
  %rest = kernel.fmod %a, %c : f32
  // CHECK-NEXT: kernel.print "plain"
  // CHECK-NEXT: kernel.print "%d%% of %.2f" (%n, %a : i32, f32)
  kernel.print "plain"
  kernel.print "%d%% of %.2f" (%n, %a : i32, f32)
  // CHECK: kernel.assert %true, "got %u" (%i : index)
  // CHECK-NEXT: kernel.expect %true, "holds"
  // CHECK-NEXT: kernel.return
  %true = arith.constant true
  kernel.assert %true, "got %u" (%i : index)
  kernel.expect %true, "holds"
  kernel.return
}
