// RUN: gpucoop-opt %s -p normalize-copies,expand-host-providers | gpucoop-opt | filecheck %s

// A strided element is a row of its own: 8 rows of 1, with the pitches 2 and 3.
// CHECK-LABEL: @pitched(
// CHECK: host.memcpy {{.*}} : memref<8x1xf32, strided<[2, 1]>, "host"> to memref<8x1xf32, strided<[3, 1]>>
func.func @pitched(%from: memref<4x2xf32, strided<[4, 2]>, "host">, %to: memref<4x2xf32, strided<[6, 3]>>) {
  copy.strided %from to %to : memref<4x2xf32, strided<[4, 2]>, "host"> to memref<4x2xf32, strided<[6, 3]>>
  func.return
}

// CHECK-LABEL: @staged(
// CHECK: host.alloc : memref<2097152xf32>
// CHECK-NEXT: host.alloc : memref<2097152xf32, "host">
// CHECK: scf.for
// CHECK: host.memcpy
// CHECK: host.pack
func.func @staged(%from: memref<9000000xf32>, %to: memref<9000000xf32, strided<[2]>, "host">) {
  copy.strided %from to %to : memref<9000000xf32> to memref<9000000xf32, strided<[2]>, "host">
  func.return
}

// CHECK-LABEL: @onto_itself(
// CHECK-SAME: choice = "buffered"{{.*}}choice = "transpose"{{.*}}choice = "memcpy"
// CHECK: host.alloc : memref<100x100xf32>
// CHECK: host.launch @transpose grid
// CHECK: host.memcpy
// CHECK: kernel.func @transpose(
// CHECK: coop.sync
func.func @onto_itself(%x: memref<100x100xf32>) {
  %turned = host.view %x : memref<100x100xf32> to memref<100x100xf32, strided<[1, 100]>>
  copy.strided %turned to %x : memref<100x100xf32, strided<[1, 100]>> to memref<100x100xf32>
  func.return
}
