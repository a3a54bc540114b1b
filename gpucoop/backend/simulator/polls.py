"""Has a simulated thread tell when one of its loops goes round in vain.

Each round hashes all that the loop's end depends on: the variables that it carries, and what it
reads from memory or gets from other lanes. Once the hashes cycle, which Brent's method finds, only
another thread can end the loop.

Threads that contend for a lock see each other's updates in no fixed order. So the integer that an
atomic update gives is not hashed. It shows progress when it leaves the range that it has had.
"""

from collections.abc import Iterable
from typing import NamedTuple

from llvmlite import ir
from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from gpucoop.backend.export.exporter import F32, F64, I32, I64, LLVM, Exporter
from gpucoop.backend.simulator.fibers import FiberExporter
from gpucoop.dialects import kernel, types
from gpucoop.dialects.polling import deciding_values
from gpucoop.dialects.traits import Synchronizes
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import ops_in

_MULTIPLIER = 0x2545F4914F6CDD1D
_EMPTY_RANGE = I64(0), I64(-1)


class _Words(NamedTuple):
    """A thread's state for a loop: its words, or their addresses."""

    hash: LLVM
    saved: LLVM
    """The hash of an earlier round."""
    age: LLVM
    """The rounds since then."""
    limit: LLVM
    """The age at which a newer hash is saved."""
    period: LLVM
    """The age at which the saved hash last came back, or 0."""
    has_widened: LLVM
    """Whether an update has left its range in this round."""


class _Loop(NamedTuple):
    mark: int
    """What a thread puts in its `polling` field for this loop."""
    deciding: set[SSAValue]
    places: _Words
    ranges: dict[SSAValue, tuple[LLVM, LLVM]]
    """For what each update gives, the addresses of its first value and of its reach from that."""


class Polls:
    def __init__(self, exporter: FiberExporter) -> None:
        self._exporter = exporter
        self._open: dict[Operation, _Loop] = {}

    def before_op(self, op: Operation) -> None:
        if not isinstance(op, scf.WhileOp) or not any(map(_synchronizes, ops_in(op))):
            return
        exporter, deciding = self._exporter, deciding_values(op)
        updates: list[SSAValue] = [
            x for each in ops_in(op) if _updates(each) for x in each.results if x in deciding
        ]
        first = _Words(I64(0), I64(-1), I64(0), I64(1), I64(0), I64(0))
        words = [*first, *_EMPTY_RANGE * len(updates)]
        slot = exporter.stack_slot(op, 8 * len(words))
        places = [exporter.offset(slot, n, I64) for n in range(len(words))]
        self._store(words, places)
        own, ends = _Words(*places[: len(first)]), places[len(first) :]
        ranges = dict(zip(updates, zip(ends[::2], ends[1::2], strict=True), strict=True))
        self._open[op] = _Loop(exporter.add_site(op, "poll") + 1, deciding, own, ranges)

    def after_op(self, op: Operation) -> None:
        if op in self._open:
            self._set_polling(self._open.pop(op), is_idle=ir.IntType(1)(0))
        elif self._open and (access_of(op) or _synchronizes(op)):
            for loop in self._open.values():
                for value in op.results:
                    (self._add_to_range if value in loop.ranges else self._add_to_hash)(loop, value)

    def at_back_edge(self, op: Operation) -> None:
        if (loop := self._open.get(op)) is None:
            return
        builder = self._exporter.builder
        for carried in op.regions[0].block.args:
            self._add_to_hash(loop, carried)
        words = _Words(*self._load(loop.places))
        following, is_cycling = _next_round(builder, words)
        self._store(following, loop.places)
        with builder.if_then(builder.not_(is_cycling)):
            for ends in loop.ranges.values():
                self._store(_EMPTY_RANGE, ends)
        is_idle = builder.and_(is_cycling, builder.icmp_unsigned("==", words.has_widened, I64(0)))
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

    def _add_to_hash(self, loop: _Loop, value: SSAValue) -> None:
        if value not in loop.deciding:
            return
        exporter, builder = self._exporter, self._exporter.builder
        for part in exporter.flatten([exporter[value]], [value.type]):
            mixed = builder.xor(builder.load(loop.places.hash, typ=I64), _word(exporter, part))
            mixed = builder.mul(mixed, I64(_MULTIPLIER))
            builder.store(builder.xor(mixed, builder.lshr(mixed, I64(32))), loop.places.hash)

    def _add_to_range(self, loop: _Loop, value: SSAValue) -> None:
        builder, number = self._exporter.builder, self._exporter[value]
        first, reach = self._load(loop.ranges[value])
        is_empty = builder.icmp_signed("<", reach, I64(0))
        first = builder.select(is_empty, builder.zext(number, I64), first)
        step = builder.sub(number, builder.trunc(first, number.type))  # Counters can wrap round.
        is_down = builder.icmp_signed("<", step, number.type(0))
        distance = builder.zext(builder.select(is_down, builder.neg(step), step), I64)
        with builder.if_then(builder.icmp_signed(">", distance, reach)):
            self._store([first, distance, I64(1)], [*loop.ranges[value], loop.places.has_widened])

    def _load(self, places: Iterable[LLVM]) -> list[LLVM]:
        return [self._exporter.builder.load(place, typ=I64) for place in places]

    def _store(self, words: Iterable[LLVM], places: Iterable[LLVM]) -> None:
        for word, place in zip(words, places, strict=True):
            self._exporter.builder.store(word, place)


def _next_round(builder: ir.IRBuilder, words: _Words) -> tuple[_Words, LLVM]:
    """The state at the start of the next round, and whether this one was part of a cycle."""
    age = builder.add(words.age, I64(1))
    is_back = builder.icmp_unsigned("==", words.hash, words.saved)
    restarts = builder.or_(is_back, builder.icmp_unsigned(">=", age, words.limit))
    following = _Words(
        hash=I64(0),
        saved=builder.select(restarts, words.hash, words.saved),
        age=builder.select(restarts, I64(0), age),
        limit=builder.select(restarts, builder.add(age, age), words.limit),
        period=builder.select(restarts, builder.select(is_back, age, I64(0)), words.period),
        has_widened=I64(0),
    )
    return following, builder.or_(is_back, builder.icmp_unsigned("<", age, words.period))


def _synchronizes(op: Operation) -> bool:
    return op.has_trait(Synchronizes)


def _updates(op: Operation) -> bool:
    is_update = isinstance(op, kernel.AtomicOp) and op.changed is not None
    return is_update and not any(map(types.is_float, op.result_types))


def _word(exporter: Exporter, scalar: LLVM) -> LLVM:
    builder = exporter.builder
    if isinstance(scalar.type, ir.PointerType):
        return builder.ptrtoint(scalar, I64)
    return builder.zext(
        builder.bitcast(scalar, {F32: I32, F64: I64}.get(scalar.type, scalar.type)), I64
    )
