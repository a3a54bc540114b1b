// RUN: gpucoop-opt %s -p fold-slices,simplify | filecheck %s

// Two slices become one of the packed rows. The patches above it move, and those below it do not.
// CHECK-LABEL: @slice_of_a_slice
// CHECK-NOT: codec.slice
// CHECK: [[INNER:%\w+]] = codec.patches {{.*}} offset %[[ZERO:\w+]] : !codec.patches<i32>
// CHECK: [[PACKED:%\w+]] = codec.unpack {{.*}} patches [[INNER]]
// CHECK: [[START:%\w+]] = arith.constant 1500 : index
// CHECK: [[SLICE:%\w+]] = codec.slice [[PACKED]], start [[START]]
// CHECK-NOT: codec.slice
// CHECK: [[OUTER:%\w+]] = codec.patches {{.*}} offset [[START]] : !codec.patches<f32>
// CHECK: [[REALS:%\w+]] = codec.alp [[SLICE]], {{.*}} patches [[OUTER]]
// CHECK-NEXT: codec.decode [[REALS]]
func.func @slice_of_a_slice(%words: memref<?xi32>, %x: memref<?xf32>, %width: index, %factor: f32) {
  %zero = arith.constant 0 : index
  %some = arith.constant 500 : index
  %more = arith.constant 1000 : index
  %all = arith.constant 4096 : index
  %ints = codec.plain %words : !codec.column<i32>
  %reals = codec.plain %x : !codec.column<f32>
  %inner = codec.patches %ints, values %ints, offset %zero : !codec.patches<i32>
  %outer = codec.patches %ints, values %reals, offset %zero : !codec.patches<f32>
  %0 = codec.unpack %words, width %width, length %all, patches %inner : !codec.column<i32>
  %1 = codec.alp %0, up %factor, down %factor, patches %outer : !codec.column<f32>
  %2 = codec.slice %1, start %more, length %more : !codec.column<f32>
  %3 = codec.slice %2, start %some, length %some : !codec.column<f32>
  codec.decode %3 to %x : !codec.column<f32> to memref<?xf32>
  func.return
}

// CHECK-LABEL: @checked
// CHECK: host.assert {{.*}} "codec.slice: %d rows from row %d on lie outside a column of %d"
// CHECK-NOT: codec.slice %
func.func @checked(%x: memref<?xf32>, %value: f32, %all: index, %start: index, %length: index) {
  %0 = codec.constant %value, length %all : !codec.column<f32>
  %1 = codec.slice %0, start %start, length %length : !codec.column<f32>
  codec.decode %1 to %x : !codec.column<f32> to memref<?xf32>
  func.return
}
