// RUN: ROUNDTRIP

// CHECK: kernel.func @k(%x: memref<?xf32>, %y: memref<?x?xi32>, %n: index) {
kernel.func @k(%x: memref<?xf32>, %y: memref<?x?xi32>, %n: index) {
  // CHECK-NEXT: %ring = coop.ring 4 of [memref<4xf32, "shared">, memref<8x16xi32, "shared">]
  %ring = coop.ring 4 of [memref<4xf32, "shared">, memref<8x16xi32, "shared">]
  // CHECK-NEXT: %i, %inside = kernel.parallel %n on block_idx.y
  %i, %inside = kernel.parallel %n on block_idx.y
  // CHECK-NEXT: kernel.roles y registers [40, 232] loader {
  kernel.roles y registers [40, 232] loader {
    // CHECK-NEXT: coop.fill %ring (%x, %y[%i, %n]) : memref<?xf32>, memref<?x?xi32>
    coop.fill %ring (%x, %y[%i, %n]) : memref<?xf32>, memref<?x?xi32>
    kernel.return
  // CHECK: } compute {
  } compute {
    %role = coop.this_role : !coop.group<role>
    // CHECK: %a, %b = coop.take %role, %ring : !coop.group<role> -> memref<4xf32, "shared">, memref<8x16xi32, "shared">
    %a, %b = coop.take %role, %ring : !coop.group<role> -> memref<4xf32, "shared">, memref<8x16xi32, "shared">
    // CHECK-NEXT: coop.release %role, %ring : !coop.group<role>
    coop.release %role, %ring : !coop.group<role>
    kernel.return
  }
  kernel.return
}

func.func @main(%x: memref<?x64xf16>, %w: memref<64xf32>, %eps: f32) {
  // CHECK: norm.rms %x, %eps weight(%w : memref<64xf32>) to %x {provider = "tma"} : memref<?x64xf16> to memref<?x64xf16>
  norm.rms %x, %eps weight(%w : memref<64xf32>) to %x {provider = "tma"} : memref<?x64xf16> to memref<?x64xf16>
  func.return
}
