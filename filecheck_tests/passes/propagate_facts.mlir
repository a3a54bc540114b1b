// RUN: gpucoop-opt %s -p propagate-facts | filecheck %s

// CHECK: @once(%x: memref<?xf32> {kernel.align = 8 : i64, kernel.small, kernel.disjoint}, %y: memref<?xf32> {kernel.align = 16 : i64, kernel.disjoint})
kernel.func @once(%x: memref<?xf32>, %y: memref<?xf32>) block [1, 1, 1] {
  kernel.return
}
// Only what holds at both launches: the second passes one array twice.
// CHECK: @twice(%x: memref<?xf32> {kernel.align = 8 : i64}, %y: memref<?xf32> {kernel.align = 16 : i64})
kernel.func @twice(%x: memref<?xf32>, %y: memref<?xf32>) block [1, 1, 1] {
  kernel.return
}
func.func @main(%a: memref<?xf32> {kernel.align = 8, kernel.small, kernel.disjoint}, %n: index) {
  %b = host.alloc(%n) : memref<?xf32>
  host.launch @once grid [1, 1, 1] (%a, %b) : memref<?xf32>, memref<?xf32>
  host.launch @twice grid [1, 1, 1] (%a, %b) : memref<?xf32>, memref<?xf32>
  host.launch @twice grid [1, 1, 1] (%b, %b) : memref<?xf32>, memref<?xf32>
  func.return
}
