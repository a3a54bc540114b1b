// Each copy is checked twice: within the device, and with its source on the host.
// RUN: sed 's/, "host"//g' %s | gpucoop-opt -p normalize-copies,select-host-providers \
// RUN:   | filecheck %s --check-prefixes CHECK,DEVICE
// RUN: gpucoop-opt %s -p normalize-copies,select-host-providers \
// RUN:   | filecheck %s --check-prefixes CHECK,HOST

// CHECK-LABEL: @window(
// DEVICE: provider = "memcpy"{{.*}} to memref<11xf32, strided<[1]>>
// HOST: provider = "memcpy"
func.func @window(%from: memref<20xf32, "host"> {kernel.disjoint}, %to: memref<20xf32>) {
  %from_part = memref.subview %from[2] [11] [1]
    : memref<20xf32, "host"> to memref<11xf32, strided<[1], offset: ?>, "host">
  %to_part = memref.subview %to[1] [11] [1]
    : memref<20xf32> to memref<11xf32, strided<[1], offset: ?>>
  copy.strided %from_part to %to_part : memref<11xf32, strided<[1], offset: ?>, "host"> to memref<11xf32, strided<[1], offset: ?>>
  func.return
}

// CHECK-LABEL: @block(
// DEVICE: provider = "general"{{.*}} to memref<5x6xf32, strided<[30, 1]>>
// HOST: provider = "memcpy_2d"
func.func @block(%from: memref<20x30xf32, "host"> {kernel.disjoint}, %to: memref<20x30xf32>) {
  %from_part = memref.subview %from[1, 2] [5, 6] [1, 1]
    : memref<20x30xf32, "host"> to memref<5x6xf32, strided<[30, 1], offset: ?>, "host">
  %to_part = memref.subview %to[2, 3] [5, 6] [1, 1]
    : memref<20x30xf32> to memref<5x6xf32, strided<[30, 1], offset: ?>>
  copy.strided %from_part to %to_part : memref<5x6xf32, strided<[30, 1], offset: ?>, "host"> to memref<5x6xf32, strided<[30, 1], offset: ?>>
  func.return
}

// CHECK-LABEL: @fortran_block(
// DEVICE: provider = "general"{{.*}} to memref<6x5xf32, strided<[20, 1]>>
// HOST: provider = "memcpy_2d"
func.func @fortran_block(%from: memref<20x30xf32, strided<[1, 20], offset: ?>, "host"> {kernel.disjoint}, %to: memref<20x30xf32, strided<[1, 20], offset: ?>>) {
  %from_part = memref.subview %from[1, 2] [5, 6] [1, 1]
    : memref<20x30xf32, strided<[1, 20], offset: ?>, "host"> to memref<5x6xf32, strided<[1, 20], offset: ?>, "host">
  %to_part = memref.subview %to[2, 3] [5, 6] [1, 1]
    : memref<20x30xf32, strided<[1, 20], offset: ?>> to memref<5x6xf32, strided<[1, 20], offset: ?>>
  copy.strided %from_part to %to_part : memref<5x6xf32, strided<[1, 20], offset: ?>, "host"> to memref<5x6xf32, strided<[1, 20], offset: ?>>
  func.return
}

// CHECK-LABEL: @row_to_row(
// DEVICE: provider = "memcpy"{{.*}} to memref<8xf32, strided<[1]>>
// HOST: provider = "memcpy"
func.func @row_to_row(%from: memref<20x20xf32, "host"> {kernel.disjoint}, %to: memref<20x20xf32>) {
  %from_part = memref.subview %from[1, 1] [1, 8] [1, 1]
    : memref<20x20xf32, "host"> to memref<8xf32, strided<[1], offset: ?>, "host">
  %to_part = memref.subview %to[3, 0] [1, 8] [1, 1]
    : memref<20x20xf32> to memref<8xf32, strided<[1], offset: ?>>
  copy.strided %from_part to %to_part : memref<8xf32, strided<[1], offset: ?>, "host"> to memref<8xf32, strided<[1], offset: ?>>
  func.return
}

// CHECK-LABEL: @row_to_column(
// DEVICE: provider = "general"{{.*}} to memref<8xf32, strided<[20]>>
// HOST: provider = "memcpy_2d"
func.func @row_to_column(%from: memref<20x20xf32, "host"> {kernel.disjoint}, %to: memref<20x20xf32>) {
  %from_part = memref.subview %from[1, 1] [1, 8] [1, 1]
    : memref<20x20xf32, "host"> to memref<8xf32, strided<[1], offset: ?>, "host">
  %to_part = memref.subview %to[0, 4] [8, 1] [1, 1]
    : memref<20x20xf32> to memref<8xf32, strided<[20], offset: ?>>
  copy.strided %from_part to %to_part : memref<8xf32, strided<[1], offset: ?>, "host"> to memref<8xf32, strided<[20], offset: ?>>
  func.return
}

// CHECK-LABEL: @column_to_row(
// DEVICE: provider = "vectorized"{{.*}} to memref<8xf32, strided<[1]>>
// HOST: provider = "memcpy_2d"
func.func @column_to_row(%from: memref<20x20xf32, "host"> {kernel.disjoint}, %to: memref<20x20xf32>) {
  %from_part = memref.subview %from[1, 2] [8, 1] [1, 1]
    : memref<20x20xf32, "host"> to memref<8xf32, strided<[20], offset: ?>, "host">
  %to_part = memref.subview %to[3, 0] [1, 8] [1, 1]
    : memref<20x20xf32> to memref<8xf32, strided<[1], offset: ?>>
  copy.strided %from_part to %to_part : memref<8xf32, strided<[20], offset: ?>, "host"> to memref<8xf32, strided<[1], offset: ?>>
  func.return
}

// CHECK-LABEL: @column_to_column(
// DEVICE: provider = "general"{{.*}} to memref<8xf32, strided<[20]>>
// HOST: provider = "memcpy_2d"
func.func @column_to_column(%from: memref<20x20xf32, "host"> {kernel.disjoint}, %to: memref<20x20xf32>) {
  %from_part = memref.subview %from[1, 2] [8, 1] [1, 1]
    : memref<20x20xf32, "host"> to memref<8xf32, strided<[20], offset: ?>, "host">
  %to_part = memref.subview %to[0, 4] [8, 1] [1, 1]
    : memref<20x20xf32> to memref<8xf32, strided<[20], offset: ?>>
  copy.strided %from_part to %to_part : memref<8xf32, strided<[20], offset: ?>, "host"> to memref<8xf32, strided<[20], offset: ?>>
  func.return
}

// CHECK-LABEL: @whole_rows(
// DEVICE: provider = "memcpy"{{.*}} to memref<510xf32, strided<[1]>>
// HOST: provider = "memcpy"
func.func @whole_rows(%from: memref<20x30xf32, "host"> {kernel.disjoint}, %to: memref<20x30xf32>) {
  %from_part = memref.subview %from[1, 0] [17, 30] [1, 1]
    : memref<20x30xf32, "host"> to memref<17x30xf32, strided<[30, 1], offset: ?>, "host">
  %to_part = memref.subview %to[1, 0] [17, 30] [1, 1]
    : memref<20x30xf32> to memref<17x30xf32, strided<[30, 1], offset: ?>>
  copy.strided %from_part to %to_part : memref<17x30xf32, strided<[30, 1], offset: ?>, "host"> to memref<17x30xf32, strided<[30, 1], offset: ?>>
  func.return
}

// CHECK-LABEL: @whole_fortran_columns(
// DEVICE: provider = "memcpy"{{.*}} to memref<540xf32, strided<[1]>>
// HOST: provider = "memcpy"
func.func @whole_fortran_columns(%from: memref<20x30xf32, strided<[1, 20], offset: ?>, "host"> {kernel.disjoint}, %to: memref<20x30xf32, strided<[1, 20], offset: ?>>) {
  %from_part = memref.subview %from[0, 2] [20, 27] [1, 1]
    : memref<20x30xf32, strided<[1, 20], offset: ?>, "host"> to memref<20x27xf32, strided<[1, 20], offset: ?>, "host">
  %to_part = memref.subview %to[0, 2] [20, 27] [1, 1]
    : memref<20x30xf32, strided<[1, 20], offset: ?>> to memref<20x27xf32, strided<[1, 20], offset: ?>>
  copy.strided %from_part to %to_part : memref<20x27xf32, strided<[1, 20], offset: ?>, "host"> to memref<20x27xf32, strided<[1, 20], offset: ?>>
  func.return
}

// CHECK-LABEL: @plane(
// DEVICE: provider = "vectorized"{{.*}} to memref<200xf32, strided<[1]>>
// HOST: provider = "memcpy_2d"
func.func @plane(%from: memref<10x20x30xf32, "host"> {kernel.disjoint}, %to: memref<10x20xf32>) {
  %from_part = memref.subview %from[0, 0, 5] [10, 20, 1] [1, 1, 1]
    : memref<10x20x30xf32, "host"> to memref<10x20xf32, strided<[600, 30], offset: ?>, "host">
  copy.strided %from_part to %to : memref<10x20xf32, strided<[600, 30], offset: ?>, "host"> to memref<10x20xf32>
  func.return
}

// CHECK-LABEL: @padded_rows(
// DEVICE: provider = "general"{{.*}} to memref<4x3xf32, strided<[10, 1]>>
// HOST: provider = "memcpy_2d"
func.func @padded_rows(%from: memref<4x3xf32, "host"> {kernel.disjoint}, %to: memref<4x3xf32, strided<[10, 1], offset: ?>>) {
  copy.strided %from to %to : memref<4x3xf32, "host"> to memref<4x3xf32, strided<[10, 1], offset: ?>>
  func.return
}

// CHECK-LABEL: @padded_columns(
// DEVICE: provider = "general"{{.*}} to memref<3x4xf32, strided<[8, 1]>>
// HOST: provider = "memcpy_2d"
func.func @padded_columns(%from: memref<4x3xf32, strided<[1, 4], offset: ?>, "host"> {kernel.disjoint}, %to: memref<4x3xf32, strided<[1, 8], offset: ?>>) {
  copy.strided %from to %to : memref<4x3xf32, strided<[1, 4], offset: ?>, "host"> to memref<4x3xf32, strided<[1, 8], offset: ?>>
  func.return
}

// CHECK-LABEL: @strided_run(
// DEVICE: provider = "general"{{.*}} to memref<8xf32, strided<[3]>>
// HOST: provider = "memcpy_2d"
func.func @strided_run(%from: memref<4x2xf32, strided<[4, 2], offset: ?>, "host"> {kernel.disjoint}, %to: memref<4x2xf32, strided<[6, 3], offset: ?>>) {
  copy.strided %from to %to : memref<4x2xf32, strided<[4, 2], offset: ?>, "host"> to memref<4x2xf32, strided<[6, 3], offset: ?>>
  func.return
}

// CHECK-LABEL: @uneven_slices(
// DEVICE: provider = "general"{{.*}} to memref<4x3xf32, strided<[5, 2]>>
// HOST: provider = "staged"
func.func @uneven_slices(%from: memref<4x3xf32, strided<[5, 2], offset: ?>, "host"> {kernel.disjoint}, %to: memref<4x3xf32, strided<[5, 2], offset: ?>>) {
  copy.strided %from to %to : memref<4x3xf32, strided<[5, 2], offset: ?>, "host"> to memref<4x3xf32, strided<[5, 2], offset: ?>>
  func.return
}

// CHECK-LABEL: @one_row(
// DEVICE: provider = "memcpy"{{.*}} to memref<60xf32, strided<[1]>>
// HOST: provider = "memcpy"
func.func @one_row(%from: memref<1x60xf32, strided<[64, 1], offset: ?>, "host"> {kernel.disjoint}, %to: memref<1x60xf32, strided<[64, 1], offset: ?>>) {
  copy.strided %from to %to : memref<1x60xf32, strided<[64, 1], offset: ?>, "host"> to memref<1x60xf32, strided<[64, 1], offset: ?>>
  func.return
}

// CHECK-LABEL: @three_rows(
// DEVICE: provider = "vectorized"{{.*}} to memref<3x60xf32, strided<[64, 1]>>
// HOST: provider = "memcpy_2d"
func.func @three_rows(%from: memref<3x60xf32, strided<[64, 1], offset: ?>, "host"> {kernel.disjoint}, %to: memref<3x60xf32, strided<[64, 1], offset: ?>>) {
  copy.strided %from to %to : memref<3x60xf32, strided<[64, 1], offset: ?>, "host"> to memref<3x60xf32, strided<[64, 1], offset: ?>>
  func.return
}

// CHECK-LABEL: @gaps_at_four_levels(
// DEVICE: provider = "vectorized"{{.*}} to memref<5x6x7x8xf32, strided<[336, 56, 8, 1]>>
// HOST: provider = "staged"
func.func @gaps_at_four_levels(%from: memref<7x8x9x10xf32, "host"> {kernel.disjoint}, %to: memref<5x6x7x8xf32>) {
  %from_part = memref.subview %from[1, 1, 1, 1] [5, 6, 7, 8] [1, 1, 1, 1]
    : memref<7x8x9x10xf32, "host"> to memref<5x6x7x8xf32, strided<[720, 90, 10, 1], offset: ?>, "host">
  copy.strided %from_part to %to : memref<5x6x7x8xf32, strided<[720, 90, 10, 1], offset: ?>, "host"> to memref<5x6x7x8xf32>
  func.return
}

// CHECK-LABEL: @no_shared_axis(
// DEVICE: provider = "general"{{.*}} to memref<5x4x4xf32, strided<[20, 4, 1]>>
// HOST: provider = "staged"
func.func @no_shared_axis(%from: memref<4x4x5xf32, strided<[30, 6, 1], offset: ?>, "host"> {kernel.disjoint}, %to: memref<4x4x5xf32, strided<[1, 4, 20], offset: ?>>) {
  copy.strided %from to %to : memref<4x4x5xf32, strided<[30, 6, 1], offset: ?>, "host"> to memref<4x4x5xf32, strided<[1, 4, 20], offset: ?>>
  func.return
}

// CHECK-LABEL: @small_transposition(
// DEVICE: provider = "general"{{.*}} to memref<7x6xf32, strided<[6, 1]>>
// HOST: provider = "staged"
func.func @small_transposition(%from: memref<6x7xf32, "host"> {kernel.disjoint}, %to: memref<6x7xf32, strided<[1, 6], offset: ?>>) {
  copy.strided %from to %to : memref<6x7xf32, "host"> to memref<6x7xf32, strided<[1, 6], offset: ?>>
  func.return
}

// CHECK-LABEL: @fortran_box(
// DEVICE: provider = "general"{{.*}} to memref<4x4x4xf32, strided<[80, 8, 1]>>
// HOST: provider = "memcpy_3d"
func.func @fortran_box(%from: memref<8x10x12xf32, strided<[1, 8, 80], offset: ?>, "host"> {kernel.disjoint}, %to: memref<8x10x12xf32, strided<[1, 8, 80], offset: ?>>) {
  %from_part = memref.subview %from[2, 3, 4] [4, 4, 4] [1, 1, 1]
    : memref<8x10x12xf32, strided<[1, 8, 80], offset: ?>, "host"> to memref<4x4x4xf32, strided<[1, 8, 80], offset: ?>, "host">
  %to_part = memref.subview %to[2, 3, 4] [4, 4, 4] [1, 1, 1]
    : memref<8x10x12xf32, strided<[1, 8, 80], offset: ?>> to memref<4x4x4xf32, strided<[1, 8, 80], offset: ?>>
  copy.strided %from_part to %to_part : memref<4x4x4xf32, strided<[1, 8, 80], offset: ?>, "host"> to memref<4x4x4xf32, strided<[1, 8, 80], offset: ?>>
  func.return
}

// CHECK-LABEL: @transposition(
// DEVICE: provider = "transpose"{{.*}} to memref<700x600xf32, strided<[600, 1]>>
// HOST: provider = "staged"
func.func @transposition(%from: memref<600x700xf32, "host"> {kernel.disjoint}, %to: memref<600x700xf32, strided<[1, 600], offset: ?>>) {
  copy.strided %from to %to : memref<600x700xf32, "host"> to memref<600x700xf32, strided<[1, 600], offset: ?>>
  func.return
}

// CHECK-LABEL: @channels(
// DEVICE: provider = "transpose_short"{{.*}} to memref<3x4096xf32, strided<[4096, 1]>>
// HOST: provider = "staged"
func.func @channels(%from: memref<3x4096xf32, strided<[1, 3], offset: ?>, "host"> {kernel.disjoint}, %to: memref<3x4096xf32>) {
  copy.strided %from to %to : memref<3x4096xf32, strided<[1, 3], offset: ?>, "host"> to memref<3x4096xf32>
  func.return
}

// CHECK-LABEL: @fortran_reshape(
// CHECK: provider = "memcpy"{{.*}} to memref<120xf32, strided<[1]>>
func.func @fortran_reshape(%from: memref<2x3x4x5xf32, strided<[1, 2, 6, 24]>, "host"> {kernel.disjoint}, %to: memref<6x20xf32, strided<[1, 6]>>) {
  %matrix = host.view %from
    : memref<2x3x4x5xf32, strided<[1, 2, 6, 24]>, "host"> to memref<6x20xf32, strided<[1, 6]>, "host">
  copy.strided %matrix to %to : memref<6x20xf32, strided<[1, 6]>, "host"> to memref<6x20xf32, strided<[1, 6]>>
  func.return
}

// CHECK-LABEL: @not_known_apart(
// DEVICE: provider = "buffered", refused = {memcpy = "the arrays may overlap"
// HOST: provider = "memcpy"
func.func @not_known_apart(%from: memref<8xf32, "host">, %to: memref<8xf32>) {
  copy.strided %from to %to : memref<8xf32, "host"> to memref<8xf32>
  func.return
}
