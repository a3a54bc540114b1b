// RUN: gpucoop-opt %s -p narrow-sums | filecheck %s

kernel.func @k(%n: i64, %low: memref<i32>, %whole: memref<i64>, %i: index) block [32, 1, 1] {
  %block = coop.this_block : !coop.group<block>
  %own = memref.alloca() : memref<1xi64, "local">
  // Its low bits are added to, kept in a thread's own array, and stored.
  // CHECK: coop.reduce sum %block, %{{.*}} {root_only} : !coop.group<block{{.*}}>, i32
  %a = coop.reduce sum %block, %n {root_only} : !coop.group<block>, i64
  %more = arith.addi %a, %n : i64
  memref.store %more, %own[%i] : memref<1xi64, "local">
  %again = memref.load %own[%i] : memref<1xi64, "local">
  %cut = arith.trunci %again : i64 to i32
  memref.store %cut, %low[] : memref<i32>
  // A shift brings the high bits down.
  // CHECK: %b = coop.reduce sum %block, %n : !coop.group<block{{.*}}>, i64
  %b = coop.reduce sum %block, %n : !coop.group<block>, i64
  %shifted = arith.shrsi %b, %n : i64
  %top = arith.trunci %shifted : i64 to i32
  memref.store %top, %low[] : memref<i32>
  // The high bits decide a maximum.
  // CHECK: %c = coop.reduce max %block, %n : !coop.group<block{{.*}}>, i64
  %c = coop.reduce max %block, %n : !coop.group<block>, i64
  %most = arith.trunci %c : i64 to i32
  memref.store %most, %low[] : memref<i32>
  // CHECK: %d, %total = coop.scan sum %block, %n : !coop.group<block{{.*}}>, i64
  %d, %total = coop.scan sum %block, %n : !coop.group<block>, i64
  memref.store %total, %whole[] : memref<i64>
  kernel.return
}
