// RUN: DIAGNOSE | filecheck %s

// CHECK: error: a block has at most 1024 threads; got [64, 32, 1]
kernel.func @k() block [64, 32, 1] {
  kernel.return
}

// -----

// CHECK: invalid.mlir:11:1: error: the type i7 is not supported
kernel.func @k(%x: i7) block [64, 1, 1] {
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: an operand of arith.addi is not defined at this point
  %a = arith.addi %b, %b : i32
  %b = arith.constant 1 : i32
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: the axis is x, y or z; got w
  %i = kernel.thread_idx w
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: expected a packed array of constant shape in the "shared" space
  %s = kernel.shared : memref<?xf32, "shared">
  kernel.return
}

// -----

kernel.func @k(%x: memref<f32>, %v: f32) block [64, 1, 1] {
  // CHECK: error: atomic xor does not work on elements of type f32
  %old = kernel.atomic xor %x[], %v : memref<f32>
  kernel.return
}

// -----

kernel.func @k(%v: f32) block [64, 1, 1] {
  // CHECK: error: %d cannot show a value of type f32
  kernel.print "%d" (%v : f32)
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: host.alloc cannot run on the device
  %x = host.alloc : memref<f32>
  kernel.return
}

// -----

kernel.func @k(%c: i1) block [64, 1, 1] {
  // CHECK: error: a region must end by passing (f32) to scf.yield
  %r = scf.if %c -> (f32) {
    scf.yield %c : i1
  } else {
    scf.yield %c : i1
  }
  kernel.return
}

// -----

kernel.func @k(%x: memref<4x4xf32>) block [64, 1, 1] {
  // CHECK: error: the strides of the subview are not those of memref<4xf32>
  %column = memref.subview %x[0, 1] [4, 1] [1, 1] : memref<4x4xf32> to memref<4xf32>
  kernel.return
}

// -----

kernel.func @k(%x: f32) block [64, 1, 1] {
  kernel.return
}
func.func @main(%n: i32) {
  // CHECK: error: argument 0 of @k is f32; got i32
  host.launch @k grid [1, 1, 1] (%n) : i32
  func.return
}

// -----

func.func @main() {
  // CHECK: error: there is no kernel.func named @missing
  host.launch @missing grid [1, 1, 1] ()
  func.return
}

// -----

func.func @main() {
  // CHECK: error: memref<?xf32> takes 1 extents; got 0
  %x = host.alloc : memref<?xf32>
  func.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: a group's kind is one of
  %g = coop.this_block : !coop.group<team>
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  // CHECK: error: expected a block group; got !coop.group<warp>
  %g = coop.this_block : !coop.group<warp>
  kernel.return
}

// -----

kernel.func @k(%v: f32) block [64, 1, 1] {
  %g = coop.this_block : !coop.group<block>
  // CHECK: error: the operator xor needs integers; got f32
  %r = coop.reduce xor %g, %v : !coop.group<block>, f32
  kernel.return
}

// -----

kernel.func @k(%v: f32) block [64, 1, 1] {
  %g = coop.this_block : !coop.group<block>
  // CHECK: error: the operator is one of sum, product, {{.*}}; got 'mean'
  %r = coop.reduce mean %g, %v : !coop.group<block>, f32
  kernel.return
}

// -----

kernel.func @k(%v: f32) block [64, 1, 1] {
  %g = coop.this_block : !coop.group<block>
  // CHECK: error: the algorithm must give the same bits on every run
  %r = coop.reduce sum %g, %v {algorithm = "nondeterministic"} : !coop.group<block>, f32
  kernel.return
}

// -----

kernel.func @k(%v: f32) block [64, 1, 1] {
  %g = coop.this_block : !coop.group<block>
  // CHECK: error: an operand of coop.yield is not defined at this point
  %r = coop.reduce %g, %v : !coop.group<block>, f32 {
  ^bb0(%a: f32, %b: f32):
    coop.yield %v : f32
  }
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] {
  %g = coop.this_grid : !coop.group<grid>
  // CHECK: error: coop.scratch works on groups up to a cluster; got the grid
  %slots = coop.scratch %g : !coop.group<grid>, memref<8xf32, "shared">
  kernel.return
}

// -----

kernel.func @k(%n: i32) block [64, 1, 1] {
  // CHECK: error: expected one of idx, down, up, bfly; got 'left'
  %r = nvvm.shfl "left" %n, %n, %n
  kernel.return
}

// -----

kernel.func @k(%x: memref<?xf32>) block [64, 1, 1] {
  // CHECK: error: a cast can only forget extents and strides
  %y = "memref.cast"(%x) : (memref<?xf32>) -> memref<8xf32>
  kernel.return
}

// -----

kernel.func @k(%x: f32) block [64, 1, 1] {
  // CHECK: error: arith.extf cannot turn f32 into f16
  %y = arith.extf %x : f32 to f16
  kernel.return
}

// -----

kernel.func @k(%x: i32) block [64, 1, 1] {
  // CHECK: error: there is no predicate 77
  %y = "arith.cmpi"(%x, %x) <{predicate = 77 : i64}> : (i32, i32) -> i1
  kernel.return
}

// -----

kernel.func @k(%x: f32) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  // CHECK: error: coop.reduce takes the attributes {{.*}}; got rootonly
  %y = coop.reduce sum %block, %x {rootonly} : !coop.group<block>, f32
  kernel.return
}

// -----

kernel.func @k() block [64, 1, 1] attributes {shared_bytes = 32} {
  %offset = arith.constant 32 : index
  // CHECK: error: an offset is a multiple of 16 that keeps the array within {{.*}}; got 32
  %s = kernel.shared at %offset : memref<4xf32, "shared">
  kernel.return
}
