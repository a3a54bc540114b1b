"""The CPU meaning of the ops that only a GPU has."""

import math
from dataclasses import replace

from llvmlite import ir
from xdsl.dialects import memref
from xdsl.ir import Operation

from gpucoop.backend.export.atomics import combine_integers, updated
from gpucoop.backend.export.exporter import (
    F32,
    I1,
    I8,
    I32,
    I64,
    LLVM,
    POINTER,
    VOID,
    ArrayParts,
    Rules,
    scalar_type,
)
from gpucoop.backend.export.memory import address, allocate_local
from gpucoop.backend.interface import KernelImage
from gpucoop.backend.simulator import export_asynchronous, export_matrices, fibers, native
from gpucoop.backend.simulator.exporter import SimulatorExporter
from gpucoop.backend.simulator.layout import POISON
from gpucoop.backend.simulator.races.state import Thread
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.target import AXES, NAMED_BARRIERS, WARP_SIZE, Target

rules = Rules(fibers.rules | export_asynchronous.rules | export_matrices.rules)


def compile_for_simulator(function: kernel.FuncOp, target: Target) -> KernelImage:
    """Compile a kernel for the CPU, unoptimized: LLVM's passes would cost a test more time."""
    exporter = SimulatorExporter(function, target, rules)
    exporter.export()
    image = exporter.image(native.compile_for_host(str(exporter.module), 0))
    return replace(image, race_info=exporter.races.race_info, interleaves=exporter.interleaves)


@rules(kernel.ThreadIndexOp)
def _thread_index(exporter: SimulatorExporter, op: kernel.AxisOp) -> LLVM:
    return exporter.of_thread(op.axis_name.data)


@rules(kernel.GridExtentOp)
def _grid_extent(exporter: SimulatorExporter, op: kernel.AxisOp) -> LLVM:
    return exporter.of_machine(f"grid_{op.axis_name.data}")


@rules(kernel.BlockIndexOp)
def _block_index(exporter: SimulatorExporter, op: kernel.AxisOp) -> LLVM:
    builder = exporter.builder
    cluster, block = exporter.cluster_and_block()
    for axis, extent in zip(AXES[: op.axis + 1], map(I64, exporter.function.cluster), strict=False):
        clusters = builder.udiv(exporter.of_machine(f"grid_{axis}"), extent)
        corner = builder.mul(builder.urem(cluster, clusters), extent)
        index = builder.add(corner, builder.urem(block, extent))
        cluster, block = builder.udiv(cluster, clusters), builder.udiv(block, extent)
    return index


@rules(memref.AllocaOp)
def _poisoned_local(exporter: SimulatorExporter, op: memref.AllocaOp) -> ArrayParts:
    array, size = allocate_local(exporter, op), I64(types.bytes_of(op.memref.type))
    exporter.call("llvm.memset.p0.i64", VOID, array.pointer, I8(POISON), size, I1(0))
    return array


@rules(nvvm.ShuffleOp)
def _shuffle(exporter: SimulatorExporter, op: nvvm.ShuffleOp) -> LLVM:
    builder, (mask, value, operand) = exporter.builder, exporter.operands(op)
    exporter.sync_lanes(op, mask, value)
    own, source = exporter.of_thread("lane", I32), builder.and_(operand, I32(WARP_SIZE - 1))
    if op.mode.data != "idx":
        source = {"down": builder.add, "up": builder.sub, "bfly": builder.xor}[op.mode.data](
            own, source
        )
    source = builder.select(builder.icmp_unsigned("<", source, I32(WARP_SIZE)), source, own)
    return builder.select(exporter.has_lane(mask, source), exporter.offered_by(source), I32(-1))


@rules(nvvm.ReduxOp)
def _redux(exporter: SimulatorExporter, op: nvvm.ReduxOp) -> LLVM:
    builder, (mask, value) = exporter.builder, exporter.operands(op)
    exporter.sync_lanes(op, mask, value)
    others = builder.xor(mask, builder.shl(I32(1), exporter.of_thread("lane", I32)))
    before, loop, done = builder.block, *map(builder.append_basic_block, ("lanes", "folded"))
    builder.branch(loop)
    builder.position_at_end(loop)
    lane, total = builder.phi(I32), builder.phi(I32)
    combined = combine_integers(exporter, op.kind.data, total, exporter.offered_by(lane))
    next_total = builder.select(exporter.has_lane(others, lane), combined, total)
    next_lane = builder.add(lane, I32(1))
    for phi, initial, following in ((lane, I32(0), next_lane), (total, value, next_total)):
        phi.add_incoming(initial, before)
        phi.add_incoming(following, loop)
    builder.cbranch(builder.icmp_unsigned("<", next_lane, I32(WARP_SIZE)), loop, done)
    builder.position_at_end(done)
    return next_total


@rules(nvvm.BallotOp, nvvm.MatchOp)
def _vote(exporter: SimulatorExporter, op: nvvm.BallotOp | nvvm.MatchOp) -> LLVM:
    builder, (mask, value) = exporter.builder, exporter.operands(op)
    if isinstance(op, nvvm.MatchOp) and op.bits is not None:
        value = builder.and_(value, I32((1 << op.bits.value.data) - 1))
    exporter.sync_lanes(op, mask, builder.zext(value, I32))
    wanted = value if isinstance(op, nvvm.MatchOp) else I32(1)
    # One comparison of all lanes at once, as a radix sort does this for each key.
    offered = builder.load(exporter.in_thread("inbox"), typ=ir.VectorType(I32, WARP_SIZE), align=4)
    alone = builder.insert_element(offered.type(None), wanted, I32(0))
    everywhere = builder.shuffle_vector(alone, alone, offered.type(None))
    equal = builder.icmp_unsigned("==", offered, everywhere)
    return builder.and_(builder.bitcast(equal, I32), mask)


@rules(nvvm.WarpBarrierOp)
def _warp_barrier(exporter: SimulatorExporter, op: nvvm.WarpBarrierOp) -> None:
    with exporter.races.warp_barrier(exporter[op.mask]):
        exporter.sync_lanes(op, exporter[op.mask], I32(0))


@rules(nvvm.BarrierOp)
def _barrier(exporter: SimulatorExporter, op: nvvm.BarrierOp) -> None:
    number = exporter.builder.urem(exporter[op.number], I32(NAMED_BARRIERS))
    barrier = exporter.offset(exporter.of_thread("barriers", POINTER), number, I32)
    if op.threads is None:
        with exporter.races.barrier_of_all(Thread.BLOCK):
            exporter.wait_at(op, barrier, I32(exporter.function.threads))
    else:
        with exporter.races.named_barrier(number, exporter[op.threads]):
            exporter.wait_at(op, barrier, exporter[op.threads])


@rules(nvvm.ClusterBarrierOp)
def _cluster_barrier(exporter: SimulatorExporter, op: nvvm.ClusterBarrierOp) -> None:
    threads = exporter.function.threads * math.prod(exporter.function.cluster)
    barrier = exporter.of_thread("cluster_barrier", POINTER)
    with exporter.races.barrier_of_all(Thread.CLUSTER):
        exporter.wait_at(op, barrier, I32(threads), I64(threads))


@rules(nvvm.GridBarrierOp)
def _grid_barrier(exporter: SimulatorExporter, op: nvvm.GridBarrierOp) -> None:
    everyone = exporter.of_machine("thread_count")
    with exporter.races.grid_barrier():
        exporter.wait_at(op, exporter[op.counter].pointer, exporter[op.blocks], everyone)


@rules(nvvm.MapSharedOp)
def _map_shared(exporter: SimulatorExporter, op: nvvm.MapSharedOp) -> ArrayParts:
    array: ArrayParts = exporter[op.array]
    rank = exporter.builder.zext(exporter[op.block], I64)
    return array._replace(pointer=exporter.in_block(rank, array.pointer))


@rules(nvvm.Exp2Op)
def _exp2(exporter: SimulatorExporter, op: nvvm.Exp2Op) -> LLVM:
    return exporter.overloaded("exp2", exporter[op.operand])


@rules(nvvm.RsqrtOp)
def _rsqrt(exporter: SimulatorExporter, op: nvvm.RsqrtOp) -> LLVM:
    return exporter.builder.fdiv(F32(1), exporter.overloaded("sqrt", exporter[op.operand]))


@rules(nvvm.SpecialFunctionOp)
def _special_function(exporter: SimulatorExporter, op: nvvm.SpecialFunctionOp) -> LLVM:
    builder, name, x = exporter.builder, op.function.data, exporter[op.operand]

    def flushed(value: LLVM) -> LLVM:
        is_tiny = builder.fcmp_ordered("<", exporter.overloaded("fabs", value), F32(2.0**-126))
        return builder.select(is_tiny, builder.fmul(value, F32(0)), value)

    if name == "tanh":
        return exporter.overloaded(name, x)
    x = flushed(x)
    if name != "rcp":
        x = exporter.overloaded({"ex2": "exp2", "lg2": "log2", "rsqrt": "sqrt"}.get(name, name), x)
    return flushed(builder.fdiv(F32(1), x) if name in ("rcp", "rsqrt") else x)


@rules(kernel.AsmOp)
def _asm(exporter: SimulatorExporter, op: kernel.AsmOp) -> list[LLVM]:
    return exporter.export_block(op.meaning.block, exporter.operands(op))


@rules(kernel.FenceOp)
def _fence(exporter: SimulatorExporter, op: kernel.FenceOp) -> None:
    exporter.races.fence(op)


@rules(kernel.SleepOp)
def _sleep(exporter: SimulatorExporter, op: kernel.SleepOp) -> None:
    exporter.give_way()


@rules(nvvm.ProxyFenceOp, nvvm.SetRegistersOp, kernel.PrefetchOp)
def _nothing(exporter: SimulatorExporter, op: Operation) -> None:
    """Export nothing: fibers on one processor need no such fence, no registers and no hint."""


@rules(kernel.AtomicOp)
def _atomic(exporter: SimulatorExporter, op: kernel.AtomicOp) -> LLVM:
    """Export a plain load and store, between which no other fiber can run."""
    if exporter.interleaves and types.is_global(op.array.type):
        exporter.give_way()  # Other blocks get a chance at every step that they could see.
    pointer = address(exporter, op.array, op.indices)
    exporter.races.atomic(op, pointer)
    old = exporter.builder.load(pointer, typ=scalar_type(types.element_of(op.array.type)))
    if op.values:
        exporter.builder.store(updated(exporter, op, old), pointer)
    return None if op.result is None else old


@rules(kernel.PrintOp)
def _print(exporter: SimulatorExporter, op: kernel.PrintOp) -> None:
    exporter.report(op, "print")
