// RUN: gpucoop-opt %s -p 'launch-shape,expand-providers,simplify' | filecheck %s

// The block's provider hands each warp's part on, and both choices stay as remarks.
// CHECK: kernel.func @sum{{.*}}choice = "warp_reductions"{{.*}}choice = "redux"
// CHECK: %[[TOTALS:.*]] = coop.scratch {{.*}} memref<2xi32, "shared">
// CHECK: %[[OWN:.*]] = nvvm.redux "add" %{{.*}}, %v
// CHECK: memref.store %[[OWN]], %[[TOTALS]]
// CHECK: coop.sync
// CHECK-COUNT-2: memref.load %[[TOTALS]]
// CHECK-NOT: coop.sync
// CHECK-NOT: coop.reduce
kernel.func @sum(%v: i32, %out: memref<i32>) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %total = coop.reduce sum %block, %v : !coop.group<block>, i32
  memref.store %total, %out[] : memref<i32>
  kernel.return
}
