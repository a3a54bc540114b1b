// RUN: gpucoop-opt %s -p expand-math | filecheck %s

// Half floats go through float32, and what is an instruction stays.
// CHECK: %[[WIDE:.*]] = arith.extf %x : f16 to f32
// CHECK-NEXT: %[[POWER:.*]] = nvvm.ex2 %[[WIDE]]
// CHECK-NEXT: %[[RESULT:.*]] = arith.truncf %[[POWER]] : f32 to f16
// CHECK-NEXT: math.sqrt %[[RESULT]]
kernel.func @k(%x: f16) block [1, 1, 1] {
  %power = math.exp2 %x : f16
  %root = math.sqrt %power : f16
  kernel.return
}
