// RUN: ROUNDTRIP

// CHECK: kernel.func @k
kernel.func @k(%x: memref<?x?xf16>, %out: memref<?xi32>, %i: index, %n: i32, %zero: f32) block [32, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  // CHECK: %ring = coop.ring 2 of [memref<16x64xf16, #tile.swizzle<128>, "shared">] on_warp 0 by_threads
  %ring = coop.ring 2 of [memref<16x64xf16, #tile.swizzle<128>, "shared">] on_warp 0 by_threads
  // CHECK-NEXT: %right = kernel.shared : memref<16x16xf16, #tile.swizzle<32>, "shared">
  %right = kernel.shared : memref<16x16xf16, #tile.swizzle<32>, "shared">
  // CHECK-NEXT: %left = tile.load %warp, %x[%i, %i] : !coop.group<warp>, memref<?x?xf16> -> !tile.registers<16x16xf16, warps 1, run 2>
  %left = tile.load %warp, %x[%i, %i] : !coop.group<warp>, memref<?x?xf16> -> !tile.registers<16x16xf16, warps 1, run 2>
  // CHECK-NEXT: %zeros = tile.full %zero : f32 -> !tile.registers<16x16xf32, warps 1, run 2>
  %zeros = tile.full %zero : f32 -> !tile.registers<16x16xf32, warps 1, run 2>
  // CHECK-NEXT: %sums = tile.matmul %warp, %left, %right plus %zeros {provider = "mma"} : !coop.group<warp>,
  %sums = tile.matmul %warp, %left, %right plus %zeros {provider = "mma"}
    : !coop.group<warp>, !tile.registers<16x16xf16, warps 1, run 2>, memref<16x16xf16, #tile.swizzle<32>, "shared">,
      !tile.registers<16x16xf32, warps 1, run 2> -> !tile.registers<16x16xf32, warps 1, run 2>
  // CHECK-NEXT: %most = tile.reduce "max" %sums : {{.*}} -> !tile.registers<16x1xf32, warps 1, run 1>
  %most = tile.reduce "max" %sums : !tile.registers<16x16xf32, warps 1, run 2> -> !tile.registers<16x1xf32, warps 1, run 1>
  // CHECK-NEXT: %scores = tile.map %most, %sums : {{.*}} -> !tile.registers<16x16xf32, warps 1, run 2> {
  %scores = tile.map %most, %sums : !tile.registers<16x1xf32, warps 1, run 1>, !tile.registers<16x16xf32, warps 1, run 2>
      -> !tile.registers<16x16xf32, warps 1, run 2> {
  ^each(%a: f32, %b: f32):
    %difference = arith.subf %a, %b : f32
    // CHECK: tile.yield %difference : f32
    tile.yield %difference : f32
  }
  // CHECK: %none = tile.start : !tile.minima<16xf32, warps 1, keep 4>
  %none = tile.start : !tile.minima<16xf32, warps 1, keep 4>
  // CHECK-NEXT: %best = tile.scan %none, %scores from %n :
  %best = tile.scan %none, %scores from %n
    : !tile.minima<16xf32, warps 1, keep 4>, !tile.registers<16x16xf32, warps 1, run 2> -> !tile.minima<16xf32, warps 1, keep 4>
  // CHECK-NEXT: %least, %where = tile.argmin %best :
  %least, %where = tile.argmin %best : !tile.minima<16xf32, warps 1, keep 4>
    -> !tile.registers<16x1xf32, warps 1, run 1>, !tile.registers<16x1xi32, warps 1, run 1>
  // CHECK-NEXT: %two = tile.start : !tile.minima<16xf32, warps 1, keep 4, runner_up>
  %two = tile.start : !tile.minima<16xf32, warps 1, keep 4, runner_up>
  // CHECK-NEXT: %first, %column, %second = tile.argmin %two : {{.*}}xi32, warps 1, run 1>, !tile.registers<16x1xf32
  %first, %column, %second = tile.argmin %two : !tile.minima<16xf32, warps 1, keep 4, runner_up>
    -> !tile.registers<16x1xf32, warps 1, run 1>, !tile.registers<16x1xi32, warps 1, run 1>, !tile.registers<16x1xf32, warps 1, run 1>
  // CHECK-NEXT: tile.store %warp, %where to %out[%i] :
  tile.store %warp, %where to %out[%i] : !coop.group<warp>, !tile.registers<16x1xi32, warps 1, run 1> to memref<?xi32>
  kernel.return
}

// CHECK: func.func @main
func.func @main(%x: memref<?x?x8xf64>, %scores: memref<?x?x?xf64>, %labels: memref<?x?xi64>, %best: memref<?x?xf64>, %bytes: index) {
  // CHECK-NEXT: tile.pairwise "cosine" %x, %x to %scores : memref<?x?x8xf64>, memref<?x?x8xf64> to memref<?x?x?xf64>
  tile.pairwise "cosine" %x, %x to %scores : memref<?x?x8xf64>, memref<?x?x8xf64> to memref<?x?x?xf64>
  // CHECK-NEXT: tile.row_argmin %scores to %labels {largest} : memref<?x?x?xf64> to memref<?x?xi64>
  tile.row_argmin %scores to %labels {largest} : memref<?x?x?xf64> to memref<?x?xi64>
  // CHECK-NEXT: tile.nearest "euclidean" %x, %x to %labels, %best workspace(%bytes) {many_centroids} :
  tile.nearest "euclidean" %x, %x to %labels, %best workspace(%bytes) {many_centroids}
    : memref<?x?x8xf64>, memref<?x?x8xf64> to memref<?x?xi64>, memref<?x?xf64>
  func.return
}

// CHECK: func.func @neighbors
func.func @neighbors(%x: memref<?x?x8xf64>, %mask: memref<?x?xi1>, %indices: memref<?x?x5xi32>, %best: memref<?x?x5xf64>, %scores: memref<?x?x5xf64>, %bytes: index) {
  // CHECK-NEXT: tile.knn "cosine" %x, %x to %indices, %best scores(%scores : memref<?x?x5xf64>) mask(%mask : memref<?x?xi1>) workspace(%bytes) :
  tile.knn "cosine" %x, %x to %indices, %best scores(%scores : memref<?x?x5xf64>) mask(%mask : memref<?x?xi1>) workspace(%bytes)
    : memref<?x?x8xf64>, memref<?x?x8xf64> to memref<?x?x5xi32>, memref<?x?x5xf64>
  func.return
}
