"""An exact argmin that costs little more than a minimum.

Comparisons and selects share one narrow pipe, and a plain scan takes three of them for a score.
This one takes the least of a few scores, compares only that, and if it wins keeps the few with
moves on the floating-point pipe. Which of them it was is found out once, at the end.
"""

from typing import NamedTuple

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.instructions import move_if
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.tile.arithmetic import ArgminOp, ScanOp, StartOp
from gpucoop.dialects.tile.layouts import PRODUCT_RUN, QUAD, type_of_minima, type_of_tile
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.elements import across_quad, fold_in_pairs
from gpucoop.providers.tiles.fragments import in_runs


class _Best(NamedTuple):
    """What a thread knows of one row."""

    least: Value
    first: Value
    """The column at which the winning few start, for the first lane of the quad."""
    kept: list[Value]

    @classmethod
    def of_each_row(cls, minima: SSAValue) -> list["_Best"]:
        rows = in_runs(fragments.unpack(minima), type_of_minima(minima).keep + 1)
        integer = dtypes.integer(rows[0][0].dtype.bits, signed=True)
        return [cls(least, dtypes.int32(first.view(integer)), kept) for least, first, *kept in rows]

    @property
    def registers(self) -> list[Value]:
        dtype = self.least.dtype
        bits = self.first.astype(dtypes.integer(dtype.bits, signed=True)).view(dtype)
        return [self.least, bits, *self.kept]

    def after(self, scores: list[Value], first: Value) -> "_Best":
        least = fold_in_pairs(math.fmin, scores)
        wins = least < self.least
        kept = [_move_if(wins, new, old) for new, old in zip(scores, self.kept, strict=False)]
        return _Best(_move_if(wins, least, self.least), select(wins, first, self.first), kept)

    def column(self) -> Value:
        offsets = [divmod(place, PRODUCT_RUN) for place in range(len(self.kept) + 1)]
        *others, last = (QUAD * PRODUCT_RUN * turn + step for turn, step in offsets)
        found: Value = dtypes.int32(last)
        for score, offset in reversed(list(zip(self.kept, others, strict=True))):
            found = select(score == self.least, offset, found)
        return (fragments.lane() % QUAD * PRODUCT_RUN).view(dtypes.int32) + self.first + found


def _move_if(condition: Value, new: Value, old: Value) -> Value:
    if new.dtype is dtypes.float32:
        return move_if(condition, new, old)
    return select(condition, new, old)


def start(op: StartOp) -> list[SSAValue]:
    type_ = type_of_minima(op.result)
    none = dtypes.from_ir(type_.element)(math.inf)
    best = _Best(none, dtypes.int32(0), [none] * (type_.keep - 1))
    return [fragments.pack(type_, [best.registers] * (len(type_.registers) // (type_.keep + 1)))]


def scan(op: ScanOp) -> list[SSAValue]:
    type_, rows = type_of_minima(op.minima), _Best.of_each_row(op.minima)
    runs = [in_runs(row, type_.keep) for row in fragments.elements_of(op.scores)]
    for turn, offset in enumerate(type_of_tile(op.scores).column_offsets[:: type_.keep]):
        first = number_of(op.first) + offset
        rows = [best.after(own[turn], first) for best, own in zip(rows, runs, strict=True)]
    return [fragments.pack(type_, [best.registers for best in rows])]


def argmin(op: ArgminOp) -> list[SSAValue]:
    def of_row(best: _Best) -> tuple[Value, Value]:
        least = across_quad(math.fmin, best.least)
        has_it = (best.least == least) & (least < math.inf)
        # Without its sign, -1 is the greatest column of all.
        column = across_quad(math.minimum, select(has_it, best.column(), -1).view(dtypes.uint32))
        return least, column.view(dtypes.int32)

    rows = list(map(of_row, _Best.of_each_row(op.minima)))
    return [
        fragments.pack(type_of_tile(each), [[row[each.index]] for row in rows])
        for each in op.results
    ]
