// RUN: gpucoop-opt %s -p fuse-reductions | gpucoop-opt | filecheck %s

// CHECK-LABEL: @with_nulls
// CHECK-NOT: host.alloc(
// CHECK: host.assert {{.*}} rows needs as many to decode to
// CHECK-NOT: codec.decode
// CHECK: codec.reduce "sum" %column to %total
// CHECK-NEXT: codec.reduce "count" %column to %count
func.func @with_nulls(%x: memref<?xf32>, %flags: memref<?xi1>, %n: index) {
  %0 = codec.plain %x : !codec.column<f32>
  %1 = codec.plain %flags : !codec.column<i1>
  %column = codec.validity %0, valid %1 : !codec.column<f32>
  %values = host.alloc(%n) : memref<?xf32>
  %valid = host.alloc(%n) : memref<?xi1>
  codec.decode %column to %values valid(%valid : memref<?xi1>) : !codec.column<f32> to memref<?xf32>
  %2 = codec.plain %values : !codec.column<f32>
  %3 = codec.plain %valid : !codec.column<i1>
  %4 = codec.validity %2, valid %3 : !codec.column<f32>
  %total = host.alloc : memref<f64>
  %count = host.alloc : memref<i64>
  codec.reduce "sum" %4 to %total : !codec.column<f32> to memref<f64>
  codec.reduce "count" %4 to %count : !codec.column<f32> to memref<i64>
  func.return
}

// CHECK-LABEL: @nulls_are_dropped
// CHECK-SAME: fused = "a reduction is not of the plain values, under their validity if they have
// CHECK: codec.decode
func.func @nulls_are_dropped(%flags: memref<?xi1>, %n: index, %count: memref<i64>) {
  %0 = codec.plain %flags : !codec.column<i1>
  %column = codec.validity %0, valid %0 : !codec.column<i1>
  %values = host.alloc(%n) : memref<?xi1>
  codec.decode %column to %values : !codec.column<i1> to memref<?xi1>
  %1 = codec.plain %values : !codec.column<i1>
  codec.reduce "count" %1 to %count : !codec.column<i1> to memref<i64>
  func.return
}

// CHECK-LABEL: @values_are_wanted
// CHECK-SAME: fused = "the decoded arrays are not allocations that only reductions read"
// CHECK: codec.decode
func.func @values_are_wanted(%x: memref<4xi32>, %total: memref<i64>) -> memref<4xi32> {
  %column = codec.plain %x : !codec.column<i32>
  %values = host.alloc : memref<4xi32>
  codec.decode %column to %values : !codec.column<i32> to memref<4xi32>
  %0 = codec.plain %values : !codec.column<i32>
  codec.reduce "sum" %0 to %total : !codec.column<i32> to memref<i64>
  func.return %values : memref<4xi32>
}

// CHECK-LABEL: @column_changes
// CHECK-SAME: fused = "the reductions do not follow the decode with only arithmetic between"
// CHECK: codec.decode
func.func @column_changes(%x: memref<4xi32>, %total: memref<i64>) {
  %column = codec.plain %x : !codec.column<i32>
  %values = host.alloc : memref<4xi32>
  codec.decode %column to %values : !codec.column<i32> to memref<4xi32>
  host.clear %x : memref<4xi32>
  %0 = codec.plain %values : !codec.column<i32>
  codec.reduce "sum" %0 to %total : !codec.column<i32> to memref<i64>
  func.return
}

// CHECK-LABEL: @first_total_may_be_a_row
// CHECK-SAME: fused = "a total may overlap the column"
// CHECK: codec.decode
func.func @first_total_may_be_a_row(%x: memref<4xi64>, %a: memref<i64>, %b: memref<i64>) {
  %column = codec.plain %x : !codec.column<i64>
  %values = host.alloc : memref<4xi64>
  codec.decode %column to %values : !codec.column<i64> to memref<4xi64>
  %0 = codec.plain %values : !codec.column<i64>
  codec.reduce "sum" %0 to %a : !codec.column<i64> to memref<i64>
  codec.reduce "max" %0 to %b : !codec.column<i64> to memref<i64>
  func.return
}
