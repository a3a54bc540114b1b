// Decodes a bit-packed column and sums it. fuse-reductions makes one step of the two, with no array.
func.func @main(%words: memref<?xi32>, %width: index, %rows: index) -> memref<i64> {
  %column = codec.unpack %words, width %width, length %rows : !codec.column<i32>
  %decoded = host.alloc(%rows) : memref<?xi32>
  codec.decode %column to %decoded : !codec.column<i32> to memref<?xi32>
  %plain = codec.plain %decoded : !codec.column<i32>
  %total = host.alloc : memref<i64>
  codec.reduce "sum" %plain to %total {unsigned} : !codec.column<i32> to memref<i64>
  func.return %total : memref<i64>
}
