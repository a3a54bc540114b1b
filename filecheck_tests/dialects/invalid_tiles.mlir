// RUN: DIAGNOSE | filecheck %s

kernel.func @k(%x: memref<?x?xf16>, %i: index) block [32, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  // CHECK: error: this tile is held by 4 warps; got !coop.group<warp>
  %t = tile.load %warp, %x[%i, %i] : !coop.group<warp>, memref<?x?xf16> -> !tile.registers<64x16xf16, warps 4, run 2>
  kernel.return
}

// -----

kernel.func @k() block [32, 1, 1] {
  // CHECK: error: a swizzled array has a multiple of 8 rows, each of a multiple of 128 bytes; got (16, 16)
  %s = kernel.shared : memref<16x16xf16, #tile.swizzle<128>, "shared">
  kernel.return
}

// -----

kernel.func @k() block [32, 1, 1] {
  %s = kernel.shared : memref<16x16xf16, #tile.swizzle<32>, "shared">
  // CHECK: error: the views of a swizzled array are tile.view and kernel.transpose
  %row = memref.subview %s[0, 0] [1, 16] [1, 1] : memref<16x16xf16, #tile.swizzle<32>, "shared"> to memref<16xf16, strided<[1]>, "shared">
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [128, 1, 1] {
  %s = kernel.shared : memref<8x16xf16, #tile.swizzle<32>, "shared">
  // CHECK: error: arith.addf uses these sums before a wait
  %started:4 = nvvm.wgmma 1 of (%n, %n, %n, %n), %s
    : (i32, i32, i32, i32), memref<8x16xf16, #tile.swizzle<32>, "shared"> -> f32, f32, f32, f32
  %early = arith.addf %started#0, %started#1 : f32
  kernel.return
}

// -----

func.func @main(%zero: f32) {
  // CHECK: error: tile.full cannot run on the host
  %t = tile.full %zero : f32 -> !tile.registers<16x8xf32, warps 1, run 2>
  func.return
}

// -----

func.func @main(%x: memref<4x8xf16>, %c: memref<4x8xi32>, %labels: memref<4xi32>) {
  // CHECK: error: the centroids are a 2-d device array of f16 or bf16 or f32 or f64 or i8; got memref<4x8xi32>
  tile.nearest "cosine" %x, %c to %labels : memref<4x8xf16>, memref<4x8xi32> to memref<4xi32>
  func.return
}

// -----

func.func @main(%x: memref<4x8xf16>, %labels: memref<4xi32>) {
  // CHECK: error: the metric is one of sqeuclidean, euclidean, cosine, inner_product; got 'l1'
  tile.nearest "l1" %x, %x to %labels : memref<4x8xf16>, memref<4x8xf16> to memref<4xi32>
  func.return
}
