// RUN: gpucoop-opt %s -p fuse-nearest | gpucoop-opt | filecheck %s
// RUN: gpucoop-opt %s -p 'fuse-nearest,normalize-copies,select-host-providers{arch=sm_80}' | filecheck %s --check-prefix=AMPERE

// CHECK-LABEL: @fused
// CHECK-NOT: memref<4x6xf32>
// CHECK: tile.nearest "inner_product" %x, %c to %labels {largest}
// CHECK-NEXT: func.return
// AMPERE: tile.nearest {{.*}} provider = "mma", refused = {direct = {{.*}}, wgmma = "it needs sm_90a; the target is sm_80"}
func.func @fused(%x: memref<4x8xf16>, %c: memref<6x8xf16>) -> memref<4xi32> {
  %scores = host.alloc : memref<4x6xf32>
  tile.pairwise "inner_product" %x, %c to %scores : memref<4x8xf16>, memref<6x8xf16> to memref<4x6xf32>
  %labels = host.alloc : memref<4xi32>
  tile.row_argmin %scores to %labels {largest} : memref<4x6xf32> to memref<4xi32>
  func.return %labels : memref<4xi32>
}

// CHECK-LABEL: @scores_are_wanted
// CHECK-SAME: fused = "the scores are not an allocation that only these two use"
// CHECK: tile.row_argmin
func.func @scores_are_wanted(%x: memref<4x8xf16>) -> memref<4x4xf32> {
  %scores = host.alloc : memref<4x4xf32>
  %labels = host.alloc : memref<4xi32>
  tile.pairwise "cosine" %x, %x to %scores : memref<4x8xf16>, memref<4x8xf16> to memref<4x4xf32>
  tile.row_argmin %scores to %labels : memref<4x4xf32> to memref<4xi32>
  func.return %scores : memref<4x4xf32>
}

// CHECK-LABEL: @input_changes
// CHECK-SAME: fused = "the argmin does not follow the product
// CHECK: tile.row_argmin
func.func @input_changes(%x: memref<4x8xf16>, %y: memref<4x8xf16>) {
  %scores = host.alloc : memref<4x4xf32>
  %labels = host.alloc : memref<4xi32>
  tile.pairwise "cosine" %x, %x to %scores : memref<4x8xf16>, memref<4x8xf16> to memref<4x4xf32>
  copy.strided %y to %x : memref<4x8xf16> to memref<4x8xf16>
  tile.row_argmin %scores to %labels : memref<4x4xf32> to memref<4xi32>
  func.return
}

// CHECK-LABEL: @result_may_be_an_input
// CHECK-SAME: fused = "a result may overlap an input"
// CHECK: tile.row_argmin
func.func @result_may_be_an_input(%x: memref<4x8xf16>, %labels: memref<4xi32>) {
  %scores = host.alloc : memref<4x4xf32>
  tile.pairwise "cosine" %x, %x to %scores : memref<4x8xf16>, memref<4x8xf16> to memref<4x4xf32>
  tile.row_argmin %scores to %labels : memref<4x4xf32> to memref<4xi32>
  func.return
}
