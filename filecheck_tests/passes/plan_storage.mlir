// RUN: gpucoop-opt %s -p 'launch-shape,plan-storage' | filecheck %s
// RUN: gpucoop-opt %s -p 'launch-shape,plan-storage{budget=0}' | filecheck %s --check-prefix TIGHT

// Each use may meet the one before it, but the third can have the first one's bytes.
// CHECK: @sequence({{.*}}choice = "64 bytes, 0 double-buffered, 0 reuse barriers"
// TIGHT: @sequence({{.*}}choice = "32 bytes, 0 double-buffered, 2 reuse barriers"
kernel.func @sequence(%v: f32, %i: index, %flag: i1) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %a = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %a[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_a = memref.load %a[%i] : memref<8xf32, "shared">
  %b = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %b[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_b = memref.load %b[%i] : memref<8xf32, "shared">
  %c = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %c[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_c = memref.load %c[%i] : memref<8xf32, "shared">
  kernel.return
}

// The author's own barrier does the job.
// CHECK: @synchronized({{.*}}choice = "32 bytes, 0 double-buffered, 0 reuse barriers"
// TIGHT: @synchronized({{.*}}choice = "32 bytes, 0 double-buffered, 0 reuse barriers"
kernel.func @synchronized(%v: f32, %i: index, %flag: i1) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %a = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %a[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_a = memref.load %a[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %b = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %b[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_b = memref.load %b[%i] : memref<8xf32, "shared">
  kernel.return
}

// A barrier that may be skipped, or that only a warp takes, does not.
// CHECK: @not_covered({{.*}}choice = "64 bytes, 0 double-buffered, 0 reuse barriers"
// TIGHT: @not_covered({{.*}}choice = "32 bytes, 0 double-buffered, 1 reuse barriers"
kernel.func @not_covered(%v: f32, %i: index, %flag: i1) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %a = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %a[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_a = memref.load %a[%i] : memref<8xf32, "shared">
  scf.if %flag {
    coop.sync %block : !coop.group<block>
  }
  %warp = coop.this_warp : !coop.group<warp>
  coop.sync %warp : !coop.group<warp>
  %b = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
  memref.store %v, %b[%i] : memref<8xf32, "shared">
  coop.sync %block : !coop.group<block>
  %from_b = memref.load %b[%i] : memref<8xf32, "shared">
  kernel.return
}

// Two sides of a branch never meet.
// CHECK: @branches({{.*}}choice = "32 bytes, 0 double-buffered, 0 reuse barriers"
// TIGHT: @branches({{.*}}choice = "32 bytes, 0 double-buffered, 0 reuse barriers"
kernel.func @branches(%v: f32, %i: index, %flag: i1) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  scf.if %flag {
    %a = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
    memref.store %v, %a[%i] : memref<8xf32, "shared">
    coop.sync %block : !coop.group<block>
    %from_a = memref.load %a[%i] : memref<8xf32, "shared">
  } else {
    %b = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
    memref.store %v, %b[%i] : memref<8xf32, "shared">
    coop.sync %block : !coop.group<block>
    %from_b = memref.load %b[%i] : memref<8xf32, "shared">
  }
  kernel.return
}

// In a loop a use follows itself.
// CHECK: @loop({{.*}}choice = "64 bytes, 1 double-buffered, 0 reuse barriers"
// TIGHT: @loop({{.*}}choice = "32 bytes, 0 double-buffered, 1 reuse barriers"
// CHECK: scf.for
// CHECK: arith.xori
// TIGHT: scf.for
// TIGHT: coop.sync
// TIGHT-NEXT: memref.store
kernel.func @loop(%v: f32, %i: index, %flag: i1) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  scf.for %round = %i to %i step %i {
    %a = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
    memref.store %v, %a[%i] : memref<8xf32, "shared">
    coop.sync %block : !coop.group<block>
    %from_a = memref.load %a[%i] : memref<8xf32, "shared">
  }
  kernel.return
}

// Two uses in a loop take turns by themselves.
// CHECK: @pair_in_loop({{.*}}choice = "64 bytes, 0 double-buffered, 0 reuse barriers"
// TIGHT: @pair_in_loop({{.*}}choice = "32 bytes, 0 double-buffered, 2 reuse barriers"
kernel.func @pair_in_loop(%v: f32, %i: index, %flag: i1) block [256, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  scf.for %round = %i to %i step %i {
    %a = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
    memref.store %v, %a[%i] : memref<8xf32, "shared">
    coop.sync %block : !coop.group<block>
    %from_a = memref.load %a[%i] : memref<8xf32, "shared">
    %b = coop.scratch %block : !coop.group<block>, memref<8xf32, "shared">
    memref.store %v, %b[%i] : memref<8xf32, "shared">
    coop.sync %block : !coop.group<block>
    %from_b = memref.load %b[%i] : memref<8xf32, "shared">
  }
  kernel.return
}

// Each of the 8 groups has its own bytes, and its reuse barrier is its own.
// CHECK: @siblings({{.*}}choice = "512 bytes, 1 double-buffered, 0 reuse barriers"
// TIGHT: @siblings({{.*}}choice = "256 bytes, 0 double-buffered, 1 reuse barriers"
// TIGHT: coop.sync %{{.*}} : !coop.group<lanes, 7>
// TIGHT-NEXT: memref.store
kernel.func @siblings(%v: f32, %i: index, %flag: i1) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %warp = coop.this_warp : !coop.group<warp>
  %lanes = coop.group_by %warp partial : !coop.group<warp> to !coop.group<lanes, 7>
  scf.for %round = %i to %i step %i {
    %a = coop.scratch %lanes : !coop.group<lanes, 7>, memref<7xf32, "shared">
    memref.store %v, %a[%i] : memref<7xf32, "shared">
    coop.sync %lanes : !coop.group<lanes, 7>
    %from_a = memref.load %a[%i] : memref<7xf32, "shared">
  }
  kernel.return
}

// Blocks of a cluster must all be running before one writes into another.
// CHECK: @cluster({{.*}}shared_bytes = 80
// CHECK-NEXT: coop.this_cluster
// CHECK-NEXT: coop.sync
kernel.func @cluster(%v: f32, %i: index, %flag: i1) block [64, 1, 1] cluster [2, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %tile = kernel.shared : memref<9xf32, "shared">
  %all = coop.this_cluster : !coop.group<cluster>
  %a = coop.scratch %all : !coop.group<cluster>, memref<8xf32, "shared">
  memref.store %v, %a[%i] : memref<8xf32, "shared">
  coop.sync %all : !coop.group<cluster>
  %from_a = memref.load %a[%i] : memref<8xf32, "shared">
  kernel.return
}
