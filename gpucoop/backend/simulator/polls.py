"""Has a simulated thread tell when one of its loops goes round in vain.

Each round hashes all that the loop's end depends on: the variables that it carries, and what it
reads from memory or gets from other lanes. Once that repeats, only another thread can end the loop.
It may repeat after two rounds, since scratch alternates between two buffers.
"""

from collections.abc import Iterable
from typing import NamedTuple

from llvmlite import ir
from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from gpucoop.backend.export.exporter import F32, F64, I32, I64, LLVM, Exporter
from gpucoop.backend.simulator.fibers import FiberExporter
from gpucoop.dialects.polling import deciding_values
from gpucoop.dialects.traits import Synchronizes
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import ops_in

_MULTIPLIER = 0x2545F4914F6CDD1D


class _Loop(NamedTuple):
    mark: int
    """What a thread puts in its `polling` field for this loop."""
    deciding: set[SSAValue]
    hashes: list[LLVM]
    """The addresses of the hash of this round, and of those of the last two."""


class Polls:
    def __init__(self, exporter: FiberExporter) -> None:
        self._exporter = exporter
        self._open: dict[Operation, _Loop] = {}

    def before_op(self, op: Operation) -> None:
        if not isinstance(op, scf.WhileOp) or not any(map(_synchronizes, ops_in(op))):
            return
        exporter, slot = self._exporter, self._exporter.stack_slot(op, 24)
        hashes = [exporter.offset(slot, n, I64) for n in range(3)]
        for number, place in enumerate(hashes):
            exporter.builder.store(I64(-number), place)
        self._open[op] = _Loop(exporter.add_site(op, "poll") + 1, deciding_values(op), hashes)

    def after_op(self, op: Operation) -> None:
        if op in self._open:
            self._set_polling(self._open.pop(op), is_idle=ir.IntType(1)(0))
        elif self._open and (access_of(op) or _synchronizes(op)):
            for loop in self._open.values():
                self._add_to_hash(loop, op.results)

    def at_back_edge(self, op: Operation) -> None:
        if (loop := self._open.get(op)) is None:
            return
        builder, carried = self._exporter.builder, op.regions[0].block.args
        self._add_to_hash(loop, carried)
        now, *earlier = (builder.load(place, typ=I64) for place in loop.hashes)
        for word, place in zip((I64(0), now, earlier[0]), loop.hashes, strict=True):
            builder.store(word, place)
        is_idle = builder.or_(*(builder.icmp_unsigned("==", now, each) for each in earlier))
        self._set_polling(loop, is_idle=is_idle)
        with builder.if_then(is_idle):
            self._exporter.give_way()

    def _set_polling(self, loop: _Loop, is_idle: LLVM) -> None:
        """Leave the mark of a loop around this one as it is."""
        builder, mark = self._exporter.builder, I64(loop.mark)
        current = self._exporter.of_thread("polling")
        others = builder.select(builder.icmp_unsigned("==", current, mark), I64(0), current)
        is_first = builder.and_(is_idle, builder.icmp_unsigned("==", others, I64(0)))
        builder.store(builder.select(is_first, mark, others), self._exporter.in_thread("polling"))

    def _add_to_hash(self, loop: _Loop, values: Iterable[SSAValue]) -> None:
        exporter, builder = self._exporter, self._exporter.builder
        for value in filter(loop.deciding.__contains__, values):
            for part in exporter.flatten([exporter[value]], [value.type]):
                mixed = builder.xor(builder.load(loop.hashes[0], typ=I64), _word(exporter, part))
                mixed = builder.mul(mixed, I64(_MULTIPLIER))
                builder.store(builder.xor(mixed, builder.lshr(mixed, I64(32))), loop.hashes[0])


def _synchronizes(op: Operation) -> bool:
    return op.has_trait(Synchronizes)


def _word(exporter: Exporter, scalar: LLVM) -> LLVM:
    builder = exporter.builder
    if isinstance(scalar.type, ir.PointerType):
        return builder.ptrtoint(scalar, I64)
    return builder.zext(
        builder.bitcast(scalar, {F32: I32, F64: I64}.get(scalar.type, scalar.type)), I64
    )
