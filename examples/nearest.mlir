// For each row of x, the centroid that has the largest inner product with it.
//
// The program is written as a matrix product and a row argmin. `fuse-nearest` makes one op of the
// two, so the matrix of all products never exists:
//
//   gpucoop-opt examples/nearest.mlir -p fuse-nearest
//   gpucoop-run examples/nearest.mlir x.npy centroids.npy -o best.npz

func.func @main(%x: memref<?x64xf16>, %centroids: memref<?x64xf16>)
    -> (memref<?xi32>, memref<?xf32>) {
  %zero = arith.constant 0 : index
  %rows = memref.dim %x, %zero : memref<?x64xf16>
  %count = memref.dim %centroids, %zero : memref<?x64xf16>

  %products = host.alloc(%rows, %count) : memref<?x?xf32>
  tile.pairwise "inner_product" %x, %centroids to %products
    : memref<?x64xf16>, memref<?x64xf16> to memref<?x?xf32>

  %labels = host.alloc(%rows) : memref<?xi32>
  %largest = host.alloc(%rows) : memref<?xf32>
  tile.row_argmin %products to %labels, %largest {largest}
    : memref<?x?xf32> to memref<?xi32>, memref<?xf32>
  func.return %labels, %largest : memref<?xi32>, memref<?xf32>
}
