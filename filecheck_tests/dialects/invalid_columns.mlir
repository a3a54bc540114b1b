// RUN: DIAGNOSE | filecheck %s

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: the array of codec.plain must be of the result's type; got i32
  %0 = codec.plain %x : !codec.column<f32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: the encoded of codec.alp must be of an integer type of the result's width; got i64
  %0 = codec.widen %ints : !codec.column<i64>
  %1 = codec.alp %0, up %f, down %f : !codec.column<f32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: codec.unpack needs its operand `length`
  %0 = codec.unpack %x, width %n : !codec.column<i32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: codec.unpack takes width, length, patches, once each; got bits
  %0 = codec.unpack %x, bits %n : !codec.column<i32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: %later is not defined at this point
  %0 = codec.zigzag %later : !codec.column<i32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: the patches of codec.widen must be of the result's type; got i32
  %0 = codec.patches %ints, values %ints, offset %n : !codec.patches<i32>
  %1 = codec.widen %ints, patches %0 : !codec.column<i64>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: the array of codec.plain must be a contiguous 1-d device array
  %0 = host.view %x shape(%n) : memref<?xi32> to memref<?xi32, strided<[2]>>
  %1 = codec.plain %0 : !codec.column<i32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %n: index, %f: f32) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: the validity must be of i1; got memref<?xi32>
  codec.decode %ints to %x valid(%x : memref<?xi32>) : !codec.column<i32> to memref<?xi32>
  func.return
}

// -----

// CHECK: error: a column cannot pass through func.func
func.func @main(%column: !codec.column<i32>) {
  func.return
}

// -----

kernel.func @k(%x: memref<?xi32>, %n: index) block [32, 1, 1] {
  %ints = codec.plain %x : !codec.column<i32>
  %warp = coop.this_warp : !coop.group<warp>
  // CHECK: error: the vector must divide the 6 items; got 4
  %0, %1 = codec.load %warp, %ints at %n {vector = 4}
    : !coop.group<warp>, !codec.column<i32> -> vector<6xi32>, vector<6xi1>
  kernel.return
}

// -----

func.func @main(%x: memref<?xi32>, %total: memref<i32>) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: this sum goes to a memref<i64> or a memref<2xi64>; got memref<i32>
  codec.reduce "sum" %ints to %total : !codec.column<i32> to memref<i32>
  func.return
}

// -----

func.func @main(%x: memref<?xi32>, %total: memref<i32>) {
  %ints = codec.plain %x : !codec.column<i32>
  // CHECK: error: the operator fmax needs floats; got i32
  codec.reduce "fmax" %ints to %total : !codec.column<i32> to memref<i32>
  func.return
}
