// RUN: ROUNDTRIP

func.func @main(%words: memref<?xi32>, %index: memref<?xi32>, %table: memref<?x4xi64>, %n: index,
                %up: f32, %out: memref<?xf32>, %mask: memref<?xi1>) {
  // CHECK: %rows = codec.plain %words : !codec.column<i32>
  %rows = codec.plain %words : !codec.column<i32>
  // Operands by name may come in any order.
  // CHECK: %fixes = codec.patches %rows, values %rows, offset %n, index %index : !codec.patches<i32>
  %fixes = codec.patches %rows, index %index, offset %n, values %rows : !codec.patches<i32>
  // CHECK: %codes = codec.unpack %words, width %n, length %n, patches %fixes : !codec.column<i32>
  %codes = codec.unpack %words, width %n, length %n, patches %fixes : !codec.column<i32>
  // CHECK: %ints = codec.dictionary %codes, values %rows {at_most = 8 : i64} : !codec.column<i32>
  %ints = codec.dictionary %codes, values %rows {at_most = 8} : !codec.column<i32>
  // CHECK: %reals = codec.alp %ints, up %up, down %up : !codec.column<f32>
  %reals = codec.alp %ints, up %up, down %up : !codec.column<f32>
  // CHECK: codec.decode %reals to %out valid(%mask : memref<?xi1>) : !codec.column<f32> to memref<?xf32>
  codec.decode %reals to %out valid(%mask : memref<?xi1>) : !codec.column<f32> to memref<?xf32>
  // CHECK: %all = codec.chunks %table, length %n, longest %n : !codec.column<f32> {
  // CHECK-NEXT: %array = codec.field 1 : memref<?xf32>
  // CHECK: codec.yield %chunk : !codec.column<f32>
  %all = codec.chunks %table, length %n, longest %n : !codec.column<f32> {
    %array = codec.field 1 : memref<?xf32>
    %chunk = codec.plain %array : !codec.column<f32>
    codec.yield %chunk : !codec.column<f32>
  }
  func.return
}

kernel.func @load(%address: index, %n: index) block [32, 1, 1] {
  // CHECK: %array = kernel.array_at %address, %n : memref<?xi8>
  %array = kernel.array_at %address, %n : memref<?xi8>
  %flags = codec.bits %array, length %n : !codec.column<i1>
  %warp = coop.this_warp : !coop.group<warp>
  // CHECK: codec.load %warp, %flags at %n {vector = 2 : i64} : !coop.group<warp>, !codec.column<i1> -> vector<4xi1>, vector<4xi1>
  %items, %valid = codec.load %warp, %flags at %n {vector = 2}
    : !coop.group<warp>, !codec.column<i1> -> vector<4xi1>, vector<4xi1>
  kernel.return
}

func.func @two_trees(%table: memref<?x6xi64>, %chunks: memref<?xi32>, %n: index,
                     %total: memref<2xi64>, %count: memref<i64>) {
  // CHECK: %column = codec.dispatch %table, directory %chunks, shift %n, length %n : !codec.column<i8> {
  // CHECK: }, {
  %column = codec.dispatch %table, directory %chunks, shift %n, length %n : !codec.column<i8> {
    %array = codec.field 3 : memref<?xi8>
    %chunk = codec.plain %array : !codec.column<i8>
    codec.yield %chunk : !codec.column<i8>
  }, {
    %value = codec.field 3 : i8
    %chunk = codec.constant %value, length %n : !codec.column<i8>
    codec.yield %chunk : !codec.column<i8>
  }
  // CHECK: codec.reduce "sum" %column to %total count(%count : memref<i64>) {unsigned} : !codec.column<i8> to memref<2xi64>
  codec.reduce "sum" %column to %total count(%count : memref<i64>) {unsigned}
    : !codec.column<i8> to memref<2xi64>
  func.return
}
