// RUN: gpucoop-opt %s -p launch-shape,expand-providers,lower-grid | gpucoop-opt | filecheck %s

// CHECK: kernel.func @total(%x: memref<f32>, [[TOTALS:%\w+]]: memref<2x?xf32>, [[COUNTER:%\w+]]: memref<1xi32>)
// CHECK: memref.subview [[TOTALS]]
// CHECK: nvvm.grid_barrier [[COUNTER]]
kernel.func @total(%x: memref<f32>) block [32, 1, 1] {
  %grid = coop.this_grid : !coop.group<grid>
  %own = memref.load %x[] : memref<f32>
  %all = coop.reduce sum %grid, %own : !coop.group<grid>, f32
  memref.store %all, %x[] : memref<f32>
  kernel.return
}

// Each launch has memory of its own.
// CHECK-LABEL: @main
// CHECK: [[A:%\w+]] = host.alloc({{.*}}) : memref<2x?xf32>
// CHECK-NEXT: [[B:%\w+]] = host.alloc : memref<1xi32>
// CHECK-NEXT: host.clear [[B]]
// CHECK-NEXT: host.launch @total grid [%blocks, 2, 1] (%x, [[A]], [[B]])
// CHECK: [[C:%\w+]] = host.alloc({{.*}}) : memref<2x?xf32>
// CHECK-NEXT: [[D:%\w+]] = host.alloc : memref<1xi32>
// CHECK-NEXT: host.clear [[D]]
// CHECK-NEXT: host.launch @total grid [3, 1, 1] (%x, [[C]], [[D]])
func.func @main(%x: memref<f32>, %blocks: index) {
  host.launch @total grid [%blocks, 2, 1] (%x) : memref<f32>
  host.launch @total grid [3, 1, 1] (%x) : memref<f32>
  func.return
}
