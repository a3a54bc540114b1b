// RUN: ROUNDTRIP

kernel.func @k(%n: i32, %x: f32, %fits: i1, %at: index, %out: memref<?xf32>) block [64, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %block = coop.this_block : !coop.group<block>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  %floats = vector.broadcast %x : f32 to vector<4xf32>
  // CHECK: %members = coop.ballot %warp, %fits : !coop.group<warp>
  %members = coop.ballot %warp, %fits : !coop.group<warp>
  // CHECK-NEXT: %peers = coop.match %warp, %n {bits = 8 : i64} : !coop.group<warp>, i32
  %peers = coop.match %warp, %n {bits = 8 : i64} : !coop.group<warp>, i32
  // CHECK-NEXT: %sorted, %moved = coop.merge_sort %block keys(%keys : vector<4xi32>) values(%floats : vector<4xf32>) valid_items(%n) {descending} : !coop.group<block> -> vector<4xi32>, vector<4xf32>
  %sorted, %moved = coop.merge_sort %block keys(%keys : vector<4xi32>) values(%floats : vector<4xf32>) valid_items(%n) {descending} : !coop.group<block> -> vector<4xi32>, vector<4xf32>
  // CHECK-NEXT: %by_bits = coop.radix_sort %block keys(%keys : vector<4xi32>) bits %n to %n : !coop.group<block> -> vector<4xi32>
  %by_bits = coop.radix_sort %block keys(%keys : vector<4xi32>) bits %n to %n : !coop.group<block> -> vector<4xi32>
  // CHECK-NEXT: %least = coop.topk %block keys(%floats : vector<4xf32>) k %n : !coop.group<block> -> vector<4xf32>
  %least = coop.topk %block keys(%floats : vector<4xf32>) k %n : !coop.group<block> -> vector<4xf32>
  // CHECK-NEXT: %ranks, %starts, %sizes = coop.radix_rank %warp, %keys {bits = 6 : i64} : !coop.group<warp>, vector<4xi32> -> vector<4xi32>, vector<2xi32>, vector<2xi32>
  %ranks, %starts, %sizes = coop.radix_rank %warp, %keys {bits = 6 : i64} : !coop.group<warp>, vector<4xi32> -> vector<4xi32>, vector<2xi32>, vector<2xi32>
  // CHECK-NEXT: %counts = coop.histogram %block, %keys valid_items(%n) {bins = 100 : i64} : !coop.group<block>, vector<4xi32> -> vector<2xi32>
  %counts = coop.histogram %block, %keys valid_items(%n) {bins = 100 : i64} : !coop.group<block>, vector<4xi32> -> vector<2xi32>
  // CHECK-NEXT: %total = coop.run_length_decode %block values(%floats : vector<4xf32>) lengths(%keys : vector<4xi32>) offset %at into(%out : memref<?xf32>) {items = 8 : i64} : !coop.group<block>
  %total = coop.run_length_decode %block values(%floats : vector<4xf32>) lengths(%keys : vector<4xi32>) offset %at into(%out : memref<?xf32>) {items = 8 : i64} : !coop.group<block>
  // CHECK-NEXT: %before, %after = coop.neighbors %block lasts(%x : f32) firsts(%n : i32) : !coop.group<block> -> f32, i32
  %before, %after = coop.neighbors %block lasts(%x : f32) firsts(%n : i32) : !coop.group<block> -> f32, i32
  // CHECK-NEXT: %sums = coop.reduce_batched sum %warp, %floats {blocked} : !coop.group<warp>, vector<4xf32> -> 1
  %sums = coop.reduce_batched sum %warp, %floats {blocked} : !coop.group<warp>, vector<4xf32> -> 1
  // CHECK-NEXT: kernel.atomic store %out[%at], %x {order = "release", scope = "block"} : memref<?xf32>
  kernel.atomic store %out[%at], %x {order = "release", scope = "block"} : memref<?xf32>
  // CHECK-NEXT: kernel.fence {order = "acquire", scope = "system"}
  kernel.fence {order = "acquire", scope = "system"}
  // CHECK-NEXT: kernel.sleep %n
  kernel.sleep %n
  // CHECK-NEXT: kernel.prefetch %out[%at] : memref<?xf32>
  kernel.prefetch %out[%at] : memref<?xf32>
  // CHECK-NEXT: -> vector<4xi32> by {
  // CHECK: coop.yield %is_above : i1
  %downwards = coop.merge_sort %warp keys(%keys : vector<4xi32>) : !coop.group<warp> -> vector<4xi32> by {
  ^bb0(%a: i32, %b: i32):
    %is_above = arith.cmpi ugt, %a, %b : i32
    coop.yield %is_above : i1
  }
  kernel.return
}
