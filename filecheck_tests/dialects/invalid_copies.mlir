// RUN: DIAGNOSE | filecheck %s

func.func @main(%x: memref<3x4xf32>, %y: memref<4x3xf32>) {
  // CHECK: error: cannot copy (3, 4) to (4, 3): axis 0 has the extent 4 in the destination, and 3 in the source
  copy.strided %x to %y : memref<3x4xf32> to memref<4x3xf32>
  func.return
}

// -----

func.func @main(%x: memref<20x20xf32>) {
  // CHECK: error: an extent cannot be negative; got -11 on axis 1
  %a = memref.subview %x[2, 13] [15, -11] [1, 1] : memref<20x20xf32> to memref<15x?xf32, strided<[20, 1], offset: 53>>
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %y: memref<?xf32>) {
  %n = arith.constant -11 : index
  %a = memref.subview %x[13] [%n] [1] : memref<20xf32> to memref<?xf32, strided<[1], offset: 13>>
  // CHECK: error: an extent cannot be negative; got -11 on axis 0
  copy.strided %a to %y : memref<?xf32, strided<[1], offset: 13>> to memref<?xf32>
  func.return
}

// -----

func.func @main(%x: memref<20xf32>, %y: memref<8xf32>) {
  %a = memref.subview %x[13] [8] [1] : memref<20xf32> to memref<8xf32, strided<[1], offset: 13>>
  // CHECK: error: 8 elements from 13 on do not fit axis 0 with size 20
  copy.strided %y to %a : memref<8xf32> to memref<8xf32, strided<[1], offset: 13>>
  func.return
}

// -----

func.func @main(%x: f32, %y: memref<?x3xf32, strided<[?, 0]>>) {
  // CHECK: error: the destination overlaps itself along axis 1
  copy.strided %x to %y : f32 to memref<?x3xf32, strided<[?, 0]>>
  func.return
}

// -----

func.func @main(%x: f32, %y: memref<8xf32> {copy.read_only}) {
  %a = host.view %y : memref<8xf32> to memref<2x4xf32>
  // CHECK: error: the destination, argument 1, is read-only
  copy.strided %x to %a : f32 to memref<2x4xf32>
  func.return
}

// -----

func.func @main(%x: f32, %y: memref<8xf32>) {
  // CHECK: error: there is no trait fast
  copy.strided %x to %y {traits = {fast}} : f32 to memref<8xf32>
  func.return
}

// -----

func.func @main(%x: memref<8xf32>, %y: memref<8xf32, strided<[2]>>) {
  // CHECK: error: a memcpy has 1 to 3 axes, the last of stride 1
  host.memcpy %x to %y : memref<8xf32> to memref<8xf32, strided<[2]>>
  func.return
}

// -----

// CHECK: error: the device cannot reach memref<8xf32, "host">
kernel.func @k(%x: memref<8xf32, "host">) block [1, 1, 1] {
  kernel.return
}

// -----

kernel.func @k(%x: memref<8xf32>) block [1, 1, 1] {
  // CHECK: error: copy.strided cannot run on the device
  copy.strided %x to %x : memref<8xf32> to memref<8xf32>
  kernel.return
}

// -----

func.func @main(%x: f32, %y: memref<8xf32>) {
  %six = arith.constant 6 : index
  %a = host.view %y at %six : memref<8xf32> to memref<4xf32>
  // CHECK: error: a view of the shape (4,) and the strides (1,) at 6 does not fit an array of the shape (8,)
  copy.strided %x to %a : f32 to memref<4xf32>
  func.return
}

// -----

func.func @main(%x: memref<8xf32>) {
  // CHECK: error: a view's start is given with `at`, and not in its type
  %a = host.view %x : memref<8xf32> to memref<3xf32, strided<[1], offset: 5>>
  func.return
}
