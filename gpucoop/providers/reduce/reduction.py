"""One `coop.reduce` as its providers see it: how to combine, and how to hand on a part."""

from collections.abc import Callable
from functools import reduce

from xdsl.dialects.builtin import UnitAttr

from gpucoop.builder import dtypes
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import cast
from gpucoop.dialects.coop.folds import ReduceOp
from gpucoop.providers.algebra import Algebra, Count, Payload


class Reduction(Algebra):
    _op: ReduceOp

    def __init__(self, op: ReduceOp) -> None:
        super().__init__(op)
        self.broadcast = op.root_only is None

    @property
    def is_integer_extreme(self) -> bool:
        is_extreme = self.operator in ("min", "max", "umin", "umax")
        return is_extreme and not any(dtype.is_float for dtype in self.fields)

    def over(self, group: Group, payload: Payload, count: Count, *, broadcast: bool) -> Payload:
        """The same reduction over another group, for its own best provider to implement."""
        how = self.operator or self._op.combiner.clone()
        prefix = None if count is None else cast(count, dtypes.int32).ssa
        op = emit(
            ReduceOp.of(group.emit(), [field.ssa for field in payload], how, valid_items=prefix)
        )
        op.root_only = None if broadcast else UnitAttr()
        op.in_range = None if prefix is None else UnitAttr()
        op.algorithm = None if group.type.fits_in_warp else self._op.algorithm
        return self._payload(list(op.totals))


@func
def fold(
    reduction: Reduction, part: Callable[[int], Payload], stop: int, count: Count, start: int = 0
) -> Payload:
    """Combine `part(start)` .. `part(stop - 1)` in one thread, leaving out those from `count` on.

    The tree is the one that shuffles make, so providers that mix the two agree to the bit.
    """
    if stop - start == 1:
        return part(start)
    if count is None and reduction.is_integer_extreme:
        return _fold_in_threes(reduction, [part(each) for each in range(start, stop)])
    middle = start + (1 << (stop - start - 1).bit_length() - 1)
    total = fold(reduction, part, middle, count, start)
    if count is None or middle < count:
        total = reduction.combine(total, fold(reduction, part, stop, count, middle))
    return total


def _fold_in_threes(reduction: Reduction, parts: list[Payload]) -> Payload:
    """Folds three parts at a time, since Hopper compares three integers in one instruction."""
    while len(parts) > 1:
        parts = [reduce(reduction.combine, parts[i : i + 3]) for i in range(0, len(parts), 3)]
    return parts[0]


def parts_needed(count: Count, per_part: int) -> Count:
    return count if count is None or per_part == 1 else (count + (per_part - 1)) // per_part
