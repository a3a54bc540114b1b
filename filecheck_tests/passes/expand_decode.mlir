// RUN: gpucoop-opt %s -p select-host-providers,expand-host-providers,simplify | gpucoop-opt | filecheck %s

// CHECK-LABEL: @bounded
// CHECK-SAME: choice = "fused"
// CHECK-NOT: host.alloc
// CHECK: host.launch @decode
// CHECK-NEXT: func.return
func.func @bounded(%words: memref<?xi32>, %n: index, %out: memref<?xi32>) {
  %packed = codec.unpack %words, width %n, length %n : !codec.column<i32>
  %column = codec.dictionary %packed, values %packed {at_most = 100} : !codec.column<i32>
  codec.decode %column to %out : !codec.column<i32> to memref<?xi32>
  func.return
}

// CHECK-LABEL: @unbounded
// CHECK-SAME: choice = "staged"{{.*}}fused = "a dictionary is encoded, and is not known to fit
// CHECK: host.alloc
// CHECK: host.launch @decode_1
// CHECK: host.launch @decode_2
// CHECK-NEXT: func.return
func.func @unbounded(%words: memref<?xi32>, %n: index, %out: memref<?xi32>) {
  %packed = codec.unpack %words, width %n, length %n : !codec.column<i32>
  %column = codec.dictionary %packed, values %packed : !codec.column<i32>
  codec.decode %column to %out : !codec.column<i32> to memref<?xi32>
  func.return
}

// CHECK: kernel.func @decode(
// CHECK: kernel.shared : memref<100xi32, "shared">
// CHECK: codec.load {{.*}} {vector = 4 : i64}
