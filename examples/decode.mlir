// Decodes the rows from %start on of a dictionary whose codes and values are both bit-packed.
func.func @main(%code_words: memref<?xi16>, %value_words: memref<?xi32>, %rows: index,
                %entries: index, %start: index) -> memref<?xi32> {
  %ten = arith.constant 10 : index
  %twenty = arith.constant 20 : index
  %least = arith.constant 1000 : i32
  %codes = codec.unpack %code_words, width %ten, length %rows : !codec.column<i16>
  %excess = codec.unpack %value_words, width %twenty, length %entries : !codec.column<i32>
  %values = codec.frame %excess, reference %least : !codec.column<i32>
  %whole = codec.dictionary %codes, values %values : !codec.column<i32>
  %length = arith.subi %rows, %start : index
  %part = codec.slice %whole, start %start, length %length : !codec.column<i32>
  %out = host.alloc(%length) : memref<?xi32>
  codec.decode %part to %out : !codec.column<i32> to memref<?xi32>
  func.return %out : memref<?xi32>
}
