// RUN: gpucoop-opt %s -p normalize-copies,simplify | filecheck %s

// Packed arrays merge whatever their extents, once those are known to be equal.
// CHECK-LABEL: @dynamic(
// CHECK-NEXT: copy.check %from to %to
// CHECK: scf.if
// CHECK: traits = {disjoint, pitched, packed}} : memref<?xf32, strided<[1]>> to memref<?xf32, strided<[1]>>
func.func @dynamic(%from: memref<?x?x3xf32> {kernel.disjoint}, %to: memref<?x?x3xf32>) {
  copy.strided %from to %to : memref<?x?x3xf32> to memref<?x?x3xf32>
  func.return
}

// CHECK-LABEL: @both_reversed(
// CHECK: %[[START:.*]] = arith.constant -7 : index
// CHECK: host.view %to at %[[START]]
// CHECK: memref<8xf32, strided<[1]>> to memref<8xf32, strided<[1]>>
func.func @both_reversed(%from: memref<8xf32, strided<[-1]>>, %to: memref<8xf32, strided<[-1]>>) {
  copy.strided %from to %to : memref<8xf32, strided<[-1]>> to memref<8xf32, strided<[-1]>>
  func.return
}

// CHECK-LABEL: @broadcast(
// CHECK: copy.strided {{.*}} : memref<30x4xf32, strided<[0, 1]>> to memref<30x4xf32, strided<[4, 1]>>
func.func @broadcast(%from: memref<1x4xf32>, %to: memref<5x6x4xf32>) {
  copy.strided %from to %to : memref<1x4xf32> to memref<5x6x4xf32>
  func.return
}

// CHECK-LABEL: @halves_of_one_array(
// CHECK: traits = {disjoint, small, aligned, pitched}
func.func @halves_of_one_array(%x: memref<4x16xf32> {kernel.align = 16}) {
  %left = memref.subview %x[0, 0] [4, 8] [1, 1] : memref<4x16xf32> to memref<4x8xf32, strided<[16, 1]>>
  %right = memref.subview %x[0, 8] [4, 8] [1, 1] : memref<4x16xf32> to memref<4x8xf32, strided<[16, 1], offset: 8>>
  copy.strided %left to %right : memref<4x8xf32, strided<[16, 1]>> to memref<4x8xf32, strided<[16, 1], offset: 8>>
  func.return
}

// CHECK-LABEL: @empty(
// CHECK-NEXT: func.return
func.func @empty(%from: memref<20x20xf32>, %to: memref<20x20xf32>) {
  %a = memref.subview %from[2, 2] [15, 0] [1, 1] : memref<20x20xf32> to memref<15x0xf32, strided<[20, 1], offset: 42>>
  %b = memref.subview %to[2, 3] [16, 0] [1, 1] : memref<20x20xf32> to memref<16x0xf32, strided<[20, 1], offset: 43>>
  copy.strided %a to %b : memref<15x0xf32, strided<[20, 1], offset: 42>> to memref<16x0xf32, strided<[20, 1], offset: 43>>
  func.return
}
