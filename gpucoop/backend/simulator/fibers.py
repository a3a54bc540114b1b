"""Exports a function for a fiber, which is one simulated thread, to run."""

import math
from collections.abc import Iterator
from functools import cached_property

from llvmlite import ir
from xdsl.ir import Attribute, Operation

from gpucoop.backend.export import COMMON_RULES
from gpucoop.backend.export.exporter import (
    I1,
    I32,
    I64,
    LLVM,
    POINTER,
    VOID,
    Exporter,
    Rules,
    parameter_types,
)
from gpucoop.backend.interface import SLOT_BYTES, SiteKind
from gpucoop.backend.simulator import halves, native
from gpucoop.backend.simulator.layout import MACHINE, THREAD, Product, offset_of
from gpucoop.dialects import kernel, nvvm
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.target import Target
from gpucoop.tma import TENSOR_MAP_BYTES

_ITERATIONS_BETWEEN_YIELDS = 4096

rules = Rules(COMMON_RULES)


class FiberExporter(Exporter):
    """Exports a kernel as a function of the record of the thread that runs it."""

    rules = rules

    def __init__(self, function: kernel.FuncOp, target: Target) -> None:
        super().__init__(function, target, native.host_triple())
        self.symbol += "_kernel"  # Keeps it apart from the scheduler's own functions.

    def export(self) -> None:
        self.enter(ir.Function(self.module, ir.FunctionType(VOID, [POINTER]), self.symbol))
        self.export_body(self._parameters())

    def enter(self, entry: LLVM) -> None:
        """Start a function whose first argument is the thread's record."""
        self.begin(entry)
        self.thread = entry.args[0]
        self._machine = self.of_thread("machine", POINTER)
        self._iterations = self.stack_slot(self.function, 4)
        self.builder.store(I32(0), self._iterations)

    def _parameters(self) -> Iterator[LLVM]:
        slots, position = self.of_machine("parameters", POINTER), 0
        for argument in self.function.body.block.arg_types:
            for type_ in parameter_types(argument, POINTER):
                slot, is_map = self.offset(slots, position), isinstance(argument, TensorMapType)
                position += TENSOR_MAP_BYTES if is_map else SLOT_BYTES
                yield slot if is_map else self.builder.load(slot, typ=type_)

    def in_thread(self, field: str) -> LLVM:
        return self.offset(self.thread, offset_of(THREAD, field))

    def of_thread(self, field: str, type_: LLVM = I64) -> LLVM:
        return self.builder.load(self.in_thread(field), typ=type_)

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
        """The stack slot in which a thread puts its registers for the tensor cores."""
        return self.stack_slot(self.function, 4 * Product.WORDS)

    def extend_half(self, bits: LLVM, type_: Attribute) -> LLVM:
        return halves.extend(self, bits, type_)

    def round_to_half(self, value: LLVM, type_: Attribute) -> LLVM:
        return halves.round_to(self, value, type_)

    def at_back_edge(self, loop: Operation) -> None:
        """Yield now and then, for the sake of spin waits and of Ctrl-C."""
        builder = self.builder
        iterations = builder.add(builder.load(self._iterations, typ=I32), I32(1))
        iterations = builder.urem(iterations, I32(_ITERATIONS_BETWEEN_YIELDS))
        builder.store(iterations, self._iterations)
        with builder.if_then(builder.icmp_unsigned("==", iterations, I32(0)), likely=False):
            self.give_way()

    def give_way(self) -> None:
        self.call("gpucoop_yield", VOID, self.thread)

    def wait_at(self, op: Operation, barrier: LLVM, threads: LLVM, among: LLVM = None) -> None:
        """Wait at a barrier for so many threads, by default among those of one block."""
        among = I64(self.function.threads) if among is None else among
        site = I64(self.add_site(op, "barrier"))
        self.call("gpucoop_barrier", VOID, self.thread, barrier, threads, among, site)

    def cluster_and_block(self) -> tuple[LLVM, LLVM]:
        """The rank of the thread's cluster in the grid, and of its block in the cluster."""
        builder, running = self.builder, self.of_thread("block")
        blocks = I64(math.prod(self.function.cluster))
        steps = builder.mul(self.of_machine("cluster"), self.of_machine("cluster_step"))
        first = builder.add(self.of_machine("first_cluster"), steps)
        cluster = builder.add(first, builder.udiv(running, blocks))
        return cluster, builder.urem(running, blocks)

    def in_block(self, rank: LLVM, pointer: LLVM) -> LLVM:
        """The same place in the shared memory of the block with this rank in the cluster."""
        blocks_away = self.builder.sub(rank, self.cluster_and_block()[1])
        return self.offset(pointer, self.builder.mul(blocks_away, self.of_machine("block_bytes")))

    def sync_lanes(self, op: Operation, mask: LLVM, word: LLVM) -> None:
        """Wait for the lanes of the mask, and offer them a word, which `offered_by` reads."""
        kind: SiteKind = "barrier" if isinstance(op, nvvm.WarpBarrierOp) else "collective"
        self.call("gpucoop_sync_lanes", VOID, self.thread, mask, word, I64(self.add_site(op, kind)))

    def offered_by(self, lane: LLVM) -> LLVM:
        return self.builder.load(self.offset(self.in_thread("inbox"), lane, I32), typ=I32)

    def has_lane(self, mask: LLVM, lane: LLVM) -> LLVM:
        return self.builder.trunc(self.builder.lshr(mask, lane), I1)

    def report(self, op: kernel.PrintOp | kernel.AssertionOp, kind: SiteKind) -> None:
        self.store_reported_values(op, self.in_machine("values"))
        self.call("gpucoop_report", VOID, self.thread, I64(self.add_site(op, kind)))


@rules(kernel.AssertOp, kernel.ExpectOp)
def _assert(exporter: FiberExporter, op: kernel.AssertionOp) -> None:
    builder = exporter.builder
    with builder.if_then(builder.not_(exporter[op.condition]), likely=False):
        exporter.report(op, "assert")
        builder.unreachable()  # Python raises, and never resumes the thread.
