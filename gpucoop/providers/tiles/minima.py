"""An exact argmin that costs little more than a minimum.

Comparisons and selects share one narrow pipe, and a plain scan takes three of them for a score.
This one takes the least of a few scores, compares only that, and if it wins keeps the few with
moves on the floating-point pipe. Which of them it was is found out once, at the end.

The runner-up is either among those few or the least of some other few, so it costs one more
comparison for each few, and not for each score.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.instructions import move_if
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.tile.accesses import PackOp
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, QUAD, type_of_minima, type_of_tile
from gpucoop.dialects.tile.selections import ArgminOp, ScanOp, StartOp
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import in_runs
from gpucoop.providers.tiles.reductions import across_quad


class _Best(NamedTuple):
    """What a thread knows of one row."""

    least: Value
    first: Value
    """The column at which the winning few start, for the first lane of the quad."""
    kept: list[Value]
    """The winning few. The last is known by elimination, unless the runner-up is wanted."""
    others: Value | None
    """The least score that is not among the kept, if the runner-up is wanted."""

    @classmethod
    def of_each_row(cls, minima: SSAValue) -> list["_Best"]:
        type_ = type_of_minima(minima)
        rows = in_runs(fragments.unpack(minima), type_.registers_of_a_row)
        return [cls._of(row, type_.has_runner_up) for row in rows]

    @classmethod
    def _of(cls, registers: list[Value], has_runner_up: bool) -> "_Best":
        least, bits, *kept = registers
        first = dtypes.int32(bits.view(dtypes.integer(bits.dtype.bits, signed=True)))
        others = kept.pop() if has_runner_up else None
        return cls(least, first, kept, others)

    @property
    def registers(self) -> list[Value]:
        dtype = self.least.dtype
        bits = self.first.astype(dtypes.integer(dtype.bits, signed=True)).view(dtype)
        return [self.least, bits, *self.kept, *([] if self.others is None else [self.others])]

    def after(self, scores: list[Value], first: Value) -> "_Best":
        least, others = _fold_in_pairs(math.fmin, scores), self.others
        wins = least < self.least
        kept = [_move_if(wins, new, old) for new, old in zip(scores, self.kept, strict=False)]
        if others is not None:
            others = _move_if(wins, self.least, math.fmin(others, least))
        first = select(wins, first, self.first)
        return _Best(_move_if(wins, least, self.least), first, kept, others)

    def starting_with(self, scores: list[Value], first: Value) -> "_Best":
        """What `after` gives if there were no scores before, with nothing to compare."""
        least = math.fmin(_fold_in_pairs(math.fmin, scores), self.least)
        return _Best(least, first, scores[: len(self.kept)], self.others)

    def runner_up(self) -> Value:
        """The least of the losers in a tournament of the kept. NaN loses, and is passed over."""
        assert self.others is not None
        found, left = self.others, self.kept
        while len(left) > 1:
            found = reduce(math.fmin, map(math.maximum, left[::2], left[1::2]), found)
            left = list(map(math.fmin, left[::2], left[1::2]))
        return found

    def column(self) -> Value:
        kept = self.kept if self.others is None else self.kept[:-1]
        offsets = [divmod(place, PRODUCT_RUN) for place in range(len(kept) + 1)]
        *others, last = (QUAD * PRODUCT_RUN * run + step for run, step in offsets)
        found: Value = dtypes.int32(last)
        for score, offset in reversed(list(zip(kept, others, strict=True))):
            found = select(score == self.least, offset, found)
        return (fragments.lane() % QUAD * PRODUCT_RUN).view(dtypes.int32) + self.first + found


def _move_if(condition: Value, new: Value, old: Value) -> Value:
    if new.dtype is dtypes.float32:
        return move_if(condition, new, old)
    return select(condition, new, old)


def start(op: StartOp) -> list[SSAValue]:
    type_ = type_of_minima(op.result)
    none = dtypes.from_ir(type_.element)(math.inf)
    kept = [none] * (type_.keep if type_.has_runner_up else type_.keep - 1)
    best = _Best(none, dtypes.int32(0), kept, none if type_.has_runner_up else None)
    rows = len(type_.registers) // type_.registers_of_a_row
    return [fragments.pack(type_, [best.registers] * rows)]


def _has_no_scores(minima: SSAValue) -> bool:
    """Whether the minima come straight from `start`."""
    if not isinstance(pack := minima.owner, PackOp):
        return False
    leasts = [each.owner for each in pack.registers[:: type_of_minima(minima).registers_of_a_row]]
    values = [each.value if isinstance(each, arith.ConstantOp) else None for each in leasts]
    return all(isinstance(each, FloatAttr) and each.value.data == math.inf for each in values)


def scan(op: ScanOp) -> list[SSAValue]:
    type_, rows = type_of_minima(op.minima), _Best.of_each_row(op.minima)
    runs = [in_runs(row, type_.keep) for row in fragments.elements_of(op.scores)]
    for run, offset in enumerate(type_of_tile(op.scores).column_offsets[:: type_.keep]):
        first = number_of(op.first) + offset
        take_in = _Best.starting_with if run == 0 and _has_no_scores(op.minima) else _Best.after
        rows = [take_in(best, own[run], first) for best, own in zip(rows, runs, strict=True)]
    return [fragments.pack(type_, [best.registers for best in rows])]


def argmin(op: ArgminOp) -> list[SSAValue]:
    def of_row(best: _Best) -> tuple[Value, ...]:
        least = across_quad(math.fmin, best.least)
        has_it = (best.least == least) & (least < math.inf)
        # Without its sign, -1 is the greatest column of all.
        own = select(has_it, best.column(), -1).view(dtypes.uint32)
        column = across_quad(math.minimum, own)
        if best.others is None:
            return least, column.view(dtypes.int32)
        runner_up = across_quad(math.fmin, select(own == column, best.runner_up(), best.least))
        return least, column.view(dtypes.int32), runner_up

    rows = list(map(of_row, _Best.of_each_row(op.minima)))
    return [
        fragments.pack(type_of_tile(each), [[row[each.index]] for row in rows])
        for each in op.results
    ]


def _fold_in_pairs(combine: Callable[[Value, Value], Value], items: list[Value]) -> Value:
    """Folds a power of two of items as a balanced tree."""
    while len(items) > 1:
        items = list(map(combine, items[::2], items[1::2]))
    return items[0]
