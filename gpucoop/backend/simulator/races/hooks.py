"""What a simulated kernel tells the race checker."""

import math
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from gpucoop.backend.export.exporter import I1, I16, I32, I64, LLVM, POINTER, VOID
from gpucoop.backend.export.parameters import parameter_format
from gpucoop.backend.export.swizzles import swizzled_address
from gpucoop.backend.interface import GlobalArray, RaceCheckInfo, SharedArray
from gpucoop.backend.simulator.fibers import FiberExporter
from gpucoop.backend.simulator.layout import PHASE_OFFSET
from gpucoop.backend.simulator.races.checker import Action
from gpucoop.backend.simulator.races.state import (
    BARRIERS_OF_A_BLOCK,
    MBARRIER_BYTES,
    SITE_SHIFT,
    Access,
    Key,
    Thread,
)
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.flow import array_roots, written_arguments
from gpucoop.dialects.locations import location_of
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.dialects.walks import find_ops
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE, WIDEST_ACCESS_BYTES

SYMBOL = "gpucoop_check_races"
OPERANDS = 6
"""Those of that function after the thread: an action, and what that takes."""


def _race_info(function: kernel.FuncOp, has_orders: bool, blocks_talk: bool) -> RaceCheckInfo:
    arrays = [op.result.type for op in find_ops(function, kernel.SharedOp)]
    barriers = {op.barriers for op in find_ops(function, nvvm.MbarrierOp)}
    has_named = any(op.threads for op in find_ops(function, nvvm.BarrierOp))
    span = function.threads if barriers or has_named or has_orders else WARP_SIZE
    if any(op.multicast is not None for op in find_ops(function, nvvm.MbarrierArriveOp)):
        span *= math.prod(function.cluster)
    return RaceCheckInfo(
        granule=min((types.bytes_of(types.element_of(each)) for each in arrays), default=1),
        clock_span=span,
        mbarriers=sum(types.bytes_of(each.type) // MBARRIER_BYTES for each in barriers),
        orders_blocks=blocks_talk and (has_orders or bool(find_ops(function, nvvm.GridBarrierOp))),
        arrays={},
    )


def _changing_arguments(function: kernel.FuncOp) -> dict[SSAValue, GlobalArray]:
    """The arguments that the kernel may write, itself or by another name."""
    written, offset = written_arguments(function, count_atomic_loads=True), 0
    found: dict[SSAValue, GlobalArray] = {}
    for argument, facts in zip(function.body.block.args, argument_facts(function), strict=True):
        may_change = argument.index in written or (written and not facts.disjoint)
        if isinstance(argument.type, MemRefType) and may_change:
            found[argument] = GlobalArray(offset, types.bytes_of(argument.type.element_type))
        offset += struct.calcsize(parameter_format(argument.type))
    return found


def _whole_of(view: SSAValue) -> SharedArray | None:
    """The shared array behind a view; None if its place varies, or a byte tells no index."""
    op, *others = (root.owner for root in array_roots(view))
    if others or not isinstance(op, kernel.SharedOp) or op.offset is None:
        return None
    type_, offset = types.type_of_array(op.result), types.constant_integer(op.offset)
    if offset is None or types.swizzle_of(type_) or not (location := location_of(op)):
        return None
    return SharedArray(offset, type_.get_shape(), types.bytes_of(type_.element_type), location)


def _size_bits(array: SSAValue) -> int:
    return types.bytes_of(types.element_of(array.type)).bit_length() - 1


class RaceHooks:
    """Emits a kernel's calls of the race checker."""

    def __init__(self, exporter: FiberExporter, blocks_talk: bool) -> None:
        self._exporter, function = exporter, exporter.function
        ordered = find_ops(function, kernel.AtomicOp, kernel.FenceOp)
        self._has_orders = any(op.order != "relaxed" for op in ordered)
        self._arguments = _changing_arguments(function)
        is_needed = self._arguments or find_ops(function, kernel.SharedOp)
        self.race_info = _race_info(function, self._has_orders, blocks_talk) if is_needed else None

    def _tell(self, action: Action, *given: LLVM) -> None:
        if self.race_info is not None:
            operands = map(self._word, (action, *given, *[0] * OPERANDS)[:OPERANDS])
            self._exporter.call(SYMBOL, VOID, self._exporter.thread, *operands)

    def _word(self, number: LLVM) -> LLVM:
        builder = self._exporter.builder
        if isinstance(number, int):
            return I64(int(number))
        return (builder.ptrtoint if number.type == POINTER else builder.zext)(number, I64)

    def access(
        self,
        op: Operation,
        array: SSAValue,
        pointer: LLVM,
        size: LLVM,
        flags: Access,
        stored: LLVM = None,
    ) -> None:
        exporter, whole = self._exporter, None
        if types.is_global(array.type):
            roots = array_roots(array)
            if roots.isdisjoint(self._arguments):
                return
            flags |= Access.GLOBAL
            whole = self._arguments[roots.pop()] if len(roots) == 1 else None
        elif types.space_of(types.type_of_array(array)) == types.LOCAL:
            return
        if kernel.MAY_BE_UNWRITTEN in op.attributes:
            flags |= Access.MAY_BE_UNWRITTEN
        site, copy = exporter.add_site(op, "access"), 0
        if self.race_info and (named := whole or _whole_of(array)):
            self.race_info.arrays[site] = named
        if stored is not None:
            exporter.builder.store(stored, copy := exporter.in_machine("values"), align=1)
        self._tell(
            Action.ACCESS, pointer, size, site << SITE_SHIFT | flags, _size_bits(array), copy
        )

    def operand_of_product(self, op: nvvm.WgmmaOp, array: SSAValue, rows: range) -> None:
        """Report wgmma's read of an operand. Each thread of the warpgroup answers for a part."""
        exporter, builder, type_ = (
            self._exporter,
            self._exporter.builder,
            types.type_of_array(array),
        )
        panels, itemsize = types.panels_of(type_), types.bytes_of(type_.element_type)
        rows, columns = panels.as_it_lies(rows, range(op.steps.value.data * STEP_BYTES // itemsize))
        size, byte = len(rows) * panels.width // WARPGROUP_SIZE, columns.start * itemsize
        rank = builder.urem(exporter.of_thread("index"), I64(WARPGROUP_SIZE))
        own = exporter.offset(exporter[array].pointer, builder.mul(rank, I64(size)))
        while (left := columns.stop * itemsize - byte) > 0:
            if (panels.first_byte + byte) % panels.width == 0 and left >= panels.width:
                start = exporter.offset(own, panels.start_of(rows.start, byte))
                self.access(op, array, start, size, Access.READS)
                byte += panels.width
                continue
            # Of a panel that is not used whole, the swizzle scatters the pieces.
            for first in range(0, len(rows), WARPGROUP_SIZE):
                row = builder.urem(builder.add(rank, I64(first)), I64(len(rows)))
                index = panels.as_it_lies(builder.add(row, I64(rows.start)), I64(byte // itemsize))
                piece = swizzled_address(exporter, array, *index)
                self.access(op, array, piece, WIDEST_ACCESS_BYTES, Access.READS)
            byte += WIDEST_ACCESS_BYTES

    @contextmanager
    def barrier_of_all(self, level: Thread) -> Iterator[None]:
        self._tell(Action.PASS, level)
        yield
        if self.race_info and self.race_info.orders_blocks:
            self._tell(Action.PASSED, level)

    @contextmanager
    def grid_barrier(self) -> Iterator[None]:
        self._tell(Action.FENCE, self._fences(), 0, Access.RELEASES)
        yield
        self._tell(Action.PASSED_GRID)

    @contextmanager
    def _barrier(self, key: LLVM, threads: LLVM) -> Iterator[None]:
        self._tell(Action.ARRIVE, key, threads)
        yield
        self._tell(Action.LEAVE, key)

    def warp_barrier(self, mask: LLVM) -> AbstractContextManager[None]:
        """Report a barrier of some lanes, whose key is their first lane and their number."""
        exporter, builder = self._exporter, self._exporter.builder
        warp = builder.sub(exporter.of_thread("index"), exporter.of_thread("lane"))
        first = builder.add(warp, self._word(exporter.overloaded("cttz", mask, I1(0))))
        size = exporter.overloaded("ctpop", mask)
        absent = builder.sub(I64(WARP_SIZE), self._word(size))
        number = builder.add(builder.mul(absent, exporter.of_machine("thread_count")), first)
        return self._barrier(self._key(Key.LANES, number), size)

    def named_barrier(self, number: LLVM, threads: LLVM) -> AbstractContextManager[None]:
        return self._barrier(self._named(number), threads)

    def mbarrier_sync(self, mbarrier: LLVM, threads: LLVM) -> AbstractContextManager[None]:
        return self._barrier(self._at(mbarrier), threads)

    def release(self, mbarrier: LLVM) -> None:
        builder = self._exporter.builder
        phase = builder.load(self._exporter.offset(mbarrier, PHASE_OFFSET), typ=I16)
        self._tell(Action.RELEASE, self._at(mbarrier), builder.and_(phase, I16(1)))

    def acquire(self, mbarrier: LLVM, parity: LLVM) -> None:
        self._tell(Action.ACQUIRE, self._at(mbarrier), self._exporter.builder.and_(parity, I32(1)))

    def fence(self, op: kernel.FenceOp) -> None:
        self._tell(Action.FENCE, self._fences(), 0, self._order_of(op))

    def atomic(self, op: kernel.AtomicOp, pointer: LLVM) -> None:
        flags = Access.ATOMIC | self._order_of(op) | Access.WRITES * (op.kind.data != "load")
        reads, bits = Access.READS * (op.result is not None), _size_bits(op.array)
        # An exchange may well be the first write.
        self.access(op, op.array, pointer, 1 << bits, flags | reads * (op.kind.data != "exchange"))
        if self._has_orders:
            flags |= reads | Access.GLOBAL * types.is_global(op.array.type)
            self._tell(Action.ATOMIC, self._fences(), pointer, flags, bits)

    def _order_of(self, op: kernel.OrderedOp) -> Access:
        is_alone = self._exporter.function.cluster == (1, 1, 1)
        is_narrow = op.scope == "block" or (op.scope == "cluster" and is_alone)
        orders = Access.ACQUIRES * op.acquires | Access.RELEASES * op.releases
        return Access(orders | Access.NARROW * is_narrow)

    def _fences(self) -> LLVM:
        return self._named(BARRIERS_OF_A_BLOCK - 1)

    def _named(self, number: LLVM) -> LLVM:
        builder = self._exporter.builder
        first = builder.mul(self._exporter.of_thread("block"), I64(BARRIERS_OF_A_BLOCK))
        return self._key(Key.NAMED, builder.add(first, self._word(number)))

    def _at(self, mbarrier: LLVM) -> LLVM:
        builder = self._exporter.builder
        byte = builder.sub(self._word(mbarrier), self._exporter.of_machine("memory"))
        return self._key(Key.MBARRIER, builder.udiv(byte, I64(MBARRIER_BYTES)))

    def _key(self, kind: Key, number: LLVM) -> LLVM:
        builder = self._exporter.builder
        return builder.add(builder.mul(number, I64(len(Key))), I64(int(kind)))
