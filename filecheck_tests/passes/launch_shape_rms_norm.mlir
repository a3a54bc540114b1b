// The reference case is the example, whose block is as wide as its rows require.
// RUN: gpucoop-opt %S/../../examples/rms_norm.mlir -t launch-shape | filecheck %s --check-prefix OPEN
// RUN: gpucoop-opt %S/../../examples/rms_norm.mlir -p 'launch-shape{block=128,2}' -t launch-shape \
// RUN:   | filecheck %s --check-prefix KNOWN
// RUN: gpucoop-opt %S/../../examples/rms_norm.mlir -p 'launch-shape{block=128,2}' \
// RUN:   | gpucoop-opt -p lower-rings,simplify | gpucoop-opt | filecheck %s --check-prefix IR
// RUN: gpucoop-opt %S/../../examples/rms_norm.mlir -p 'compile{block=128,2}' -t ptx \
// RUN:   | filecheck %s --check-prefix PTX
// RUN: gpucoop-opt %S/../../examples/rms_norm.mlir -p compile --verify-diagnostics \
// RUN:   | filecheck %s --check-prefix UNKNOWN
// RUN: gpucoop-opt %S/../../examples/rms_norm.mlir -p 'launch-shape{block=128,3}' --verify-diagnostics \
// RUN:   | filecheck %s --check-prefix WRONG

// OPEN: thread_idx.x: ceil(ceil(ceil(N/8)/4)/32)*32, not exact
// OPEN-NEXT: thread_idx.y: 2, exact
// OPEN-NEXT: thread_idx.z: unused
// OPEN-NEXT: launched block: unknown
// OPEN-NEXT: block shape: unknown
// OPEN-NEXT: not literal arrival counts: thread_idx.x is symbolic
// OPEN-NEXT: not register sharing: thread_idx.x is symbolic

// KNOWN: thread_idx.x: 128, not exact
// KNOWN-NEXT: thread_idx.y: 2 + 1, not exact
// KNOWN-NEXT: thread_idx.z: unused
// KNOWN-NEXT: compute block: [128, 2, 1]
// KNOWN-NEXT: launched block: [128, 3, 1]
// KNOWN-NEXT: registers: 40 for loaders, 232 for compute

// IR: kernel.func @rms_norm{{.*}} block [128, 3, 1]{{.*}}arrival counts 1 when full and 128 when empty
// IR: %[[COUNT:.*]] = arith.constant 128 : i32
// IR: nvvm.mbarrier_init %{{.*}}, %[[COUNT]] :
// IR: nvvm.setmaxnreg "dec" 40
// IR: nvvm.bulk_load
// IR: nvvm.setmaxnreg "inc" 232
// IR: coop.reduce sum {{.*}} : !coop.group<warps, 128 of 256>, f64
// IR: host.assert %{{.*}}, "the loops on thread_idx.x expect the extent ceil(ceil(ceil(N/8)/4)/32)*32 = %d; found 128
// IR: host.launch @rms_norm

// PTX: .reqntid 128, 3, 1
// PTX-NEXT: .minnctapersm 1
// PTX: setmaxnreg.dec.sync.aligned.u32 40;
// PTX: cp.async.bulk.shared::cluster.global
// PTX: setmaxnreg.inc.sync.aligned.u32 232;
// PTX: bar.sync %r{{[0-9]+}}, 128;

// UNKNOWN: error: this kernel's block shape is unknown

// WRONG: error: the loops on thread_idx.y expect the extent 2; found 3 in the block's shape
