// RUN: gpucoop-opt %s -p simplify | filecheck %s

// CHECK-LABEL: @fuses
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %a
// CHECK-NEXT: %[[FUSED:.*]] = math.fma %[[NEGATED]], %b, %c
// CHECK-NEXT: %strict = arith.mulf %[[FUSED]], %b : f32
// CHECK-NEXT: arith.addf %strict, %c : f32
kernel.func @fuses(%a: f32, %b: f32, %c: f32, %out: memref<f32>) block [1, 1, 1] {
  %product = arith.mulf %a, %b fastmath<contract> : f32
  %difference = arith.subf %c, %product fastmath<contract> : f32
  %strict = arith.mulf %difference, %b : f32
  %sum = arith.addf %strict, %c : f32
  memref.store %sum, %out[] : memref<f32>
  kernel.return
}

// A repeat is merged, and an unused result goes with all that feeds it.
// CHECK-LABEL: @tidies
// CHECK: %first = memref.load
// CHECK-NEXT: coop.sync
// CHECK-NEXT: %second = arith.negf
// CHECK-NEXT: scf.if %flag {
// CHECK-NEXT: kernel.print "%f %f %f" (%first, %second, %second
kernel.func @tidies(%flag: i1, %x: memref<f32>) block [64, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %first = memref.load %x[] : memref<f32>
  coop.sync %block : !coop.group<block>
  %second = arith.negf %first : f32
  %third = arith.negf %first : f32
  %unused = scf.if %flag -> (f32) {
    %root = math.sqrt %first : f32
    kernel.print "%f %f %f" (%first, %second, %third : f32, f32, f32)
    scf.yield %root : f32
  } else {
    scf.yield %second : f32
  }
  kernel.return
}
