"""The CPU meaning of the ops that only a GPU has."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from llvmlite import ir
from xdsl.dialects import memref
from xdsl.ir import Attribute, Operation

from gpucoop.backend.export import COMMON_RULES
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
    Exporter,
    Rules,
    parameter_types,
    scalar_type,
)
from gpucoop.backend.export.memory import address, allocate_local
from gpucoop.backend.interface import SLOT_BYTES, KernelImage
from gpucoop.backend.simulator import export_asynchronous, export_matrices, halves, native
from gpucoop.backend.simulator.layout import MACHINE, POISON, THREAD, Product, offset_of
from gpucoop.backend.simulator.races.hooks import Hooks
from gpucoop.backend.simulator.races.state import Access
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.dialects.views import access_of
from gpucoop.target import AXES, NAMED_BARRIERS, WARP_SIZE, Target
from gpucoop.tma import TENSOR_MAP_BYTES

_ROUNDS_BETWEEN_YIELDS = 4096
_INTEGER_INSTRUCTIONS = {"add": "add", "and": "and_", "or": "or_", "xor": "xor"}
_INTEGER_INTRINSICS = {"min": "smin", "max": "smax", "umin": "umin", "umax": "umax"}

rules = Rules(COMMON_RULES | export_asynchronous.rules | export_matrices.rules)


class SimulatorExporter(Exporter):
    """Exports a kernel as a function of the record of the thread that runs it."""

    rules = rules

    def __init__(self, function: kernel.FuncOp, target: Target) -> None:
        super().__init__(function, target, native.host_triple())
        self.symbol += "_kernel"  # Keeps it apart from the scheduler's own functions.
        self.races = Hooks(self)

    def export(self) -> None:
        self.enter(ir.Function(self.module, ir.FunctionType(VOID, [POINTER]), self.symbol))
        self.export_body(self._parameters())

    def enter(self, entry: LLVM) -> None:
        """Start a function whose first argument is the thread's record."""
        self.begin(entry)
        self.thread = entry.args[0]
        self._machine = self.of_thread("machine", POINTER)
        self._rounds = self.stack_slot(self.function, 4)
        self.builder.store(I32(0), self._rounds)

    def _parameters(self) -> Iterator[LLVM]:
        slots, position = self.of_machine("parameters", POINTER), 0
        for argument in self.function.body.block.arg_types:
            for type_ in parameter_types(argument, POINTER):
                slot, is_map = self.offset(slots, position), isinstance(argument, TensorMapType)
                position += TENSOR_MAP_BYTES if is_map else SLOT_BYTES
                yield slot if is_map else self.builder.load(slot, typ=type_)

    def of_thread(self, field: str, type_: LLVM = I64) -> LLVM:
        return self.builder.load(self.offset(self.thread, offset_of(THREAD, field)), typ=type_)

    def in_machine(self, field: str) -> LLVM:
        return self.offset(self._machine, offset_of(MACHINE, field))

    def of_machine(self, field: str, type_: LLVM = I64) -> LLVM:
        return self.builder.load(self.in_machine(field), typ=type_)

    def pointer_type(self, space: str) -> LLVM:
        return POINTER

    def shared_base(self) -> LLVM:
        return self.of_thread("shared", POINTER)

    def shared_address(self, pointer: LLVM) -> LLVM:
        here, base = (self.builder.ptrtoint(each, I32) for each in (pointer, self.shared_base()))
        return self.builder.sub(here, base)

    @cached_property
    def fragments(self) -> LLVM:
        """Where a thread puts its registers for the tensor cores."""
        return self.stack_slot(self.function, 4 * Product.WORDS)

    def extend_half(self, bits: LLVM, type_: Attribute) -> LLVM:
        return halves.extend(self, bits, type_)

    def round_to_half(self, value: LLVM, type_: Attribute) -> LLVM:
        return halves.round_to(self, value, type_)

    def safe_divisor(self, dividend: LLVM, divisor: LLVM) -> LLVM:
        """The least integer over -1 traps on x86, and over 1 gives what a GPU does."""
        builder, type_ = self.builder, divisor.type
        is_least = builder.icmp_signed("==", dividend, type_(-(1 << type_.width - 1)))
        overflows = builder.and_(is_least, builder.icmp_signed("==", divisor, type_(-1)))
        return builder.select(overflows, type_(1), divisor)

    def before_access(self, op: Operation, pointer: LLVM, size: int) -> None:
        access = access_of(op)
        assert access is not None
        self.races.access(
            op, access.array, pointer, size, Access.WRITES if access.writes else Access.READS
        )

    def before_next_round(self) -> None:
        """Yield now and then, for the sake of spin waits and of Ctrl-C."""
        builder = self.builder
        rounds = builder.add(builder.load(self._rounds, typ=I32), I32(1))
        rounds = builder.urem(rounds, I32(_ROUNDS_BETWEEN_YIELDS))
        builder.store(rounds, self._rounds)
        with builder.if_then(builder.icmp_unsigned("==", rounds, I32(0)), likely=False):
            self.call("gpucoop_yield", VOID, self.thread)

    def wait_at(self, op: Operation, barrier: LLVM, threads: LLVM, among: LLVM = None) -> None:
        """By default the threads are among those of one block."""
        among = I64(self.function.threads) if among is None else among
        site = I64(self.add_site(op, "barrier"))
        self.call("gpucoop_barrier", VOID, self.thread, barrier, threads, among, site)

    def cluster_and_block(self) -> tuple[LLVM, LLVM]:
        """The rank of the thread's cluster in the grid, and of its block in the cluster."""
        builder, running = self.builder, self.of_thread("block")
        blocks = I64(math.prod(self.function.cluster))
        cluster = builder.add(self.of_machine("cluster"), builder.udiv(running, blocks))
        return cluster, builder.urem(running, blocks)

    def meet(self, op: Operation, mask: LLVM, word: LLVM) -> None:
        kind = "barrier" if isinstance(op, nvvm.WarpBarrierOp) else "collective"
        self.call("gpucoop_meet", VOID, self.thread, mask, word, I64(self.add_site(op, kind)))

    def offered_by(self, lane: LLVM) -> LLVM:
        inbox = self.offset(self.thread, offset_of(THREAD, "inbox"))
        return self.builder.load(self.offset(inbox, lane, I32), typ=I32)

    def has_lane(self, mask: LLVM, lane: LLVM) -> LLVM:
        return self.builder.trunc(self.builder.lshr(mask, lane), I1)

    def report(self, op: kernel.PrintOp | kernel.AssertionOp, kind: str) -> None:
        self.store_reported_values(op, self.in_machine("values"))
        self.call("gpucoop_report", VOID, self.thread, I64(self.add_site(op, kind)))

    def combine_integers(self, kind: str, a: LLVM, b: LLVM) -> LLVM:
        if kind in _INTEGER_INTRINSICS:
            return self.overloaded(_INTEGER_INTRINSICS[kind], a, b)
        return getattr(self.builder, _INTEGER_INSTRUCTIONS[kind])(a, b)


def compile_for_simulator(function: kernel.FuncOp, target: Target) -> KernelImage:
    """Unoptimized: on the inputs of a test, LLVM's passes would cost more than they save."""
    exporter = SimulatorExporter(function, target)
    exporter.export()
    image = exporter.image(native.compile_for_host(str(exporter.module), 0))
    return replace(image, watch=exporter.races.watch)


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
    exporter.meet(op, mask, value)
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
    exporter.meet(op, mask, value)
    own = exporter.of_thread("lane", I32)
    before, loop, done = builder.block, *map(builder.append_basic_block, ("lanes", "folded"))
    builder.branch(loop)
    builder.position_at_end(loop)
    lane, total = builder.phi(I32), builder.phi(I32)
    takes_part = builder.and_(exporter.has_lane(mask, lane), builder.icmp_unsigned("!=", lane, own))
    combined = exporter.combine_integers(op.kind.data, total, exporter.offered_by(lane))
    next_lane, next_total = builder.add(lane, I32(1)), builder.select(takes_part, combined, total)
    for phi, first, following in ((lane, I32(0), next_lane), (total, value, next_total)):
        phi.add_incoming(first, before)
        phi.add_incoming(following, loop)
    builder.cbranch(builder.icmp_unsigned("<", next_lane, I32(WARP_SIZE)), loop, done)
    builder.position_at_end(done)
    return next_total


@rules(nvvm.WarpBarrierOp)
def _warp_barrier(exporter: SimulatorExporter, op: nvvm.WarpBarrierOp) -> None:
    with exporter.races.meeting_of_lanes(exporter[op.mask]):
        exporter.meet(op, exporter[op.mask], I32(0))


@rules(nvvm.BarrierOp)
def _barrier(exporter: SimulatorExporter, op: nvvm.BarrierOp) -> None:
    number = exporter.builder.urem(exporter[op.number], I32(NAMED_BARRIERS))
    barrier = exporter.offset(exporter.of_thread("barriers", POINTER), number, I32)
    if op.threads is None:
        exporter.races.pass_block()
        exporter.wait_at(op, barrier, I32(exporter.function.threads))
    else:
        with exporter.races.meeting_by_number(number, exporter[op.threads]):
            exporter.wait_at(op, barrier, exporter[op.threads])


@rules(nvvm.ClusterBarrierOp)
def _cluster_barrier(exporter: SimulatorExporter, op: nvvm.ClusterBarrierOp) -> None:
    threads = exporter.function.threads * math.prod(exporter.function.cluster)
    exporter.races.pass_cluster()
    exporter.wait_at(op, exporter.of_thread("cluster_barrier", POINTER), I32(threads), I64(threads))


@rules(nvvm.GridBarrierOp)
def _grid_barrier(exporter: SimulatorExporter, op: nvvm.GridBarrierOp) -> None:
    everyone = exporter.of_machine("thread_count")
    exporter.wait_at(op, exporter[op.counter].pointer, exporter[op.blocks], everyone)


@rules(nvvm.MapSharedOp)
def _map_shared(exporter: SimulatorExporter, op: nvvm.MapSharedOp) -> ArrayParts:
    builder = exporter.builder
    array: ArrayParts = exporter[op.array]
    blocks_away = builder.sub(
        builder.zext(exporter[op.block], I64), exporter.cluster_and_block()[1]
    )
    distance = builder.mul(blocks_away, exporter.of_machine("block_bytes"))
    return array._replace(pointer=exporter.offset(array.pointer, distance))


@rules(nvvm.Exp2Op)
def _exp2(exporter: SimulatorExporter, op: nvvm.Exp2Op) -> LLVM:
    return exporter.overloaded("exp2", exporter[op.operand])


@rules(nvvm.RsqrtOp)
def _rsqrt(exporter: SimulatorExporter, op: nvvm.RsqrtOp) -> LLVM:
    return exporter.builder.fdiv(F32(1), exporter.overloaded("sqrt", exporter[op.operand]))


@rules(kernel.FenceOp)
def _fence(exporter: SimulatorExporter, op: kernel.FenceOp) -> None:
    exporter.races.fence()


@rules(nvvm.ProxyFenceOp, nvvm.SetRegistersOp)
def _nothing(exporter: SimulatorExporter, op: Operation) -> None:
    """Fibers take turns on one processor, so accesses are in order, and registers plentiful."""


@rules(kernel.AtomicOp)
def _atomic(exporter: SimulatorExporter, op: kernel.AtomicOp) -> LLVM:
    """No other fiber can run between the load and the store."""
    pointer = address(exporter, op.array, op.indices)
    flags = {"load": Access.READS, "exchange": Access.WRITES}.get(
        op.kind.data, Access.READS | Access.WRITES
    )
    exporter.races.access(
        op, op.array, pointer, types.bytes_of(op.result.type), flags | Access.ATOMIC
    )
    exporter.races.atomic()
    old = exporter.builder.load(pointer, typ=scalar_type(op.result.type))
    if op.values:
        exporter.builder.store(_updated(exporter, op, old), pointer)
    return old


def _updated(exporter: SimulatorExporter, op: kernel.AtomicOp, old: LLVM) -> LLVM:
    builder, kind, type_ = exporter.builder, op.kind.data, op.result.type
    new = exporter[op.values[-1]]
    if kind == "exchange":
        return new
    if kind == "compare_exchange":
        bits = ir.IntType(types.bits_of(type_))
        found, expected = (builder.bitcast(each, bits) for each in (old, exporter[op.values[0]]))
        return builder.select(builder.icmp_unsigned("==", found, expected), new, old)
    if not types.is_float(type_):
        return exporter.combine_integers(kind, old, new)
    a, b = exporter.widen(old, type_), exporter.widen(new, type_)
    result = builder.fadd(a, b) if kind == "add" else exporter.overloaded(f"{kind}imum", a, b)
    return exporter.narrow(result, type_)


@rules(kernel.PrintOp)
def _print(exporter: SimulatorExporter, op: kernel.PrintOp) -> None:
    exporter.report(op, "print")


@rules(kernel.AssertOp, kernel.ExpectOp)
def _assert(exporter: SimulatorExporter, op: kernel.AssertionOp) -> None:
    builder = exporter.builder
    with builder.if_then(builder.not_(exporter[op.condition]), likely=False):
        exporter.report(op, "assert")
        builder.unreachable()  # Python raises, and never resumes the thread.
