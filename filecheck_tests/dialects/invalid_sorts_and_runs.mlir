// RUN: DIAGNOSE | filecheck %s

kernel.func @k(%fits: i1) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block, 64>
  // CHECK: error: coop.ballot gives a bit for each of up to 32 members; got 64
  %0 = coop.ballot %block, %fits : !coop.group<block, 64>
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  // CHECK: error: bits is from 1 to 32 here; got 33
  %0 = coop.match %warp, %n {bits = 33} : !coop.group<warp>, i32
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  %pair = vector.broadcast %n : i32 to vector<2xi32>
  // CHECK: error: every field needs the same number of items; got [2, 4]
  %0, %1 = coop.merge_sort %block keys(%keys : vector<4xi32>) values(%pair : vector<2xi32>) : !coop.group<block> -> vector<4xi32>, vector<2xi32>
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: the results have the types of the keys and then the values
  %0 = coop.topk %block keys(%keys : vector<4xi32>) k %n : !coop.group<block> -> vector<4xf32>
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: the region must end by yielding an i1
  %0 = coop.merge_sort %block keys(%keys : vector<4xi32>) : !coop.group<block> -> vector<4xi32> by {
  ^bb0(%a: i32, %b: i32):
    coop.yield %a : i32
  }
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: a radix sort's key has one field; got 2
  %0, %1 = coop.radix_sort %block keys(%keys, %keys : vector<4xi32>, vector<4xi32>) bits %n to %n : !coop.group<block> -> vector<4xi32>, vector<4xi32>
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: a digit has 1 to 8 bits; got 9
  %0, %1, %2 = coop.radix_rank %warp, %keys {bits = 9} : !coop.group<warp>, vector<4xi32> -> vector<4xi32>, vector<4xi32>, vector<4xi32>
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: each member holds 2 of the digits; got 4
  %0, %1, %2 = coop.radix_rank %warp, %keys {bits = 6} : !coop.group<warp>, vector<4xi32> -> vector<4xi32>, vector<4xi32>, vector<4xi32>
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: the members' counters hold 1 to 64 bins; got 65
  %0 = coop.histogram %warp, %keys {bins = 65} : !coop.group<warp>, vector<4xi32> -> vector<2xi32>
  kernel.return
}

// -----

kernel.func @k(%n: i32, %at: index, %out: memref<?xf32>) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: each field is written to a 1-d array of its type
  %0 = coop.run_length_decode %block values(%keys : vector<4xi32>) lengths(%keys : vector<4xi32>) offset %at into(%out : memref<?xf32>) {items = 8} : !coop.group<block>
  kernel.return
}

// -----

kernel.func @k(%x: f32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  // CHECK: error: it takes numbers, and gives one of the same type for each
  %0 = coop.neighbors %block lasts(%x : f32) : !coop.group<block> -> i32
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  %warp = coop.this_warp : !coop.group<warp>
  %keys = vector.broadcast %n : i32 to vector<4xi32>
  // CHECK: error: each member gets 1 results of each field
  %0 = coop.reduce_batched sum %warp, %keys : !coop.group<warp>, vector<4xi32> -> 2
  kernel.return
}

// -----

kernel.func @k(%x: f32, %at: index, %out: memref<?xf32>) block [64, 1, 1] {
  // CHECK: error: the order here is one of relaxed, release, seq_cst; got 'acquire'
  kernel.atomic store %out[%at], %x {order = "acquire"} : memref<?xf32>
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: the scope is one of block, cluster, device, system; got 'gpu'
  kernel.fence {scope = "gpu"}
  kernel.return
}
