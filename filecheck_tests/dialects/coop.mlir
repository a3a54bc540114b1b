// RUN: ROUNDTRIP

kernel.func @all(%v: f32, %n: i32) block [256, 1, 1] {
  // CHECK: %thread = coop.this_thread : !coop.group<thread>
  // CHECK-NEXT: %warp = coop.this_warp : !coop.group<warp>
  // CHECK-NEXT: %block = coop.this_block : !coop.group<block, 256>
  // CHECK-NEXT: %cluster = coop.this_cluster : !coop.group<cluster>
  // CHECK-NEXT: %grid = coop.this_grid : !coop.group<grid>
  %thread = coop.this_thread : !coop.group<thread>
  %warp = coop.this_warp : !coop.group<warp>
  %block = coop.this_block : !coop.group<block, 256>
  %cluster = coop.this_cluster : !coop.group<cluster>
  %grid = coop.this_grid : !coop.group<grid>
  // CHECK-NEXT: %lanes = coop.group_by %warp partial : !coop.group<warp> to !coop.group<lanes, 7>
  // CHECK-NEXT: %warps = coop.group_by %block : !coop.group<block, 256> to !coop.group<warps, 64 of 128 from 128>
  %lanes = coop.group_by %warp partial : !coop.group<warp> to !coop.group<lanes, 7>
  %warps = coop.group_by %block : !coop.group<block, 256> to !coop.group<warps, 64 of 128 from 128>
  // CHECK-NEXT: %rank = coop.rank %grid : !coop.group<grid>
  // CHECK-NEXT: %member = coop.is_member %lanes : !coop.group<lanes, 7>
  // CHECK-NEXT: coop.sync %warp : !coop.group<warp>
  // CHECK-NEXT: %slots = coop.scratch %warp : !coop.group<warp>, memref<8xf32, "shared">
  %rank = coop.rank %grid : !coop.group<grid>
  %member = coop.is_member %lanes : !coop.group<lanes, 7>
  coop.sync %warp : !coop.group<warp>
  %slots = coop.scratch %warp : !coop.group<warp>, memref<8xf32, "shared">

  // CHECK: %a = coop.reduce fmax %warp, %items valid_items(%n : i32) {root_only, algorithm = "raking"} : !coop.group<warp>, vector<4xf32>
  %items = vector.broadcast %v : f32 to vector<4xf32>
  %a = coop.reduce fmax %warp, %items valid_items(%n : i32) {root_only, algorithm = "raking"} : !coop.group<warp>, vector<4xf32>
  // CHECK-NEXT: %b, %c = coop.reduce %warp, %v, %n : !coop.group<warp>, f32, i32 {
  // CHECK-NEXT: ^bb0(%p: f32, %q: i32, %r: f32, %s: i32):
  // CHECK-NEXT: coop.yield %p, %s : f32, i32
  %b, %c = coop.reduce %warp, %v, %n : !coop.group<warp>, f32, i32 {
  ^bb0(%p: f32, %q: i32, %r: f32, %s: i32):
    coop.yield %p, %s : f32, i32
  }
  kernel.return
}

kernel.func @moves(%x: memref<?xf32>, %at: index, %n: i32, %zero: f32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  // CHECK: %items = coop.load %block, %x[%at] valid_items(%n) default(%zero : f32) {striped} : !coop.group<block>, memref<?xf32> -> vector<2xf32>
  %items = coop.load %block, %x[%at] valid_items(%n) default(%zero : f32) {striped}
    : !coop.group<block>, memref<?xf32> -> vector<2xf32>
  %ranks = vector.broadcast %n : i32 to vector<2xi32>
  // CHECK: %moved = coop.exchange %block, %items to "blocked" ranks(%ranks : vector<2xi32>) : !coop.group<block>, vector<2xf32>
  %moved = coop.exchange %block, %items to "blocked" ranks(%ranks : vector<2xi32>)
    : !coop.group<block>, vector<2xf32>
  // CHECK: %sums, %total = coop.scan sum %block, %moved initial(%zero : f32) valid_items(%n : i32) {exclusive, reverse} : !coop.group<block>, vector<2xf32>
  %sums, %total = coop.scan sum %block, %moved initial(%zero : f32) valid_items(%n : i32)
    {exclusive, reverse} : !coop.group<block>, vector<2xf32>
  // CHECK: %next = coop.shuffle "offset" %block, %total by %n : !coop.group<block>, f32
  %next = coop.shuffle "offset" %block, %total by %n : !coop.group<block>, f32
  // CHECK: coop.store %block, %x[%at], %sums valid_items(%n) : !coop.group<block>, memref<?xf32>, vector<2xf32>
  coop.store %block, %x[%at], %sums valid_items(%n) : !coop.group<block>, memref<?xf32>, vector<2xf32>
  kernel.return
}
