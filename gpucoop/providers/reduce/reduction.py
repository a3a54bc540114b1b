"""One `coop.reduce` as its providers see it: how to combine, and how to hand on a part."""

import math as host_math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, math
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import current_tracer, emit
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.coop.reduce import ReduceOp
from gpucoop.dialects.kernel import enclosing_kernel

Payload: TypeAlias = tuple[Value, ...]
Count: TypeAlias = Any
"""How many leading parts take part: an int, a run-time value, or None for all of them."""

_COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "product": operator.mul,
    "min": math.minimum,
    "max": math.maximum,
    "umin": math.minimum,
    "umax": math.maximum,
    "fmin": math.fmin,
    "fmax": math.fmax,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class Reduction:
    def __init__(self, op: ReduceOp) -> None:
        self._op = op
        self.group = Group(op.group_type)
        self.size = op.group_type.size
        self.block_threads = enclosing_kernel(op).threads
        self.operator = op.operator
        self.broadcast = op.root_only is None
        self.stored = [self._with_sign(dtypes.from_ir(type_)) for type_ in op.totals.types]
        """The type of each field, as it comes in and goes out."""
        self.fields = [self._widened(dtype) for dtype in self.stored]
        """The type in which each field is combined."""

    def _with_sign(self, dtype: DType) -> DType:
        is_unsigned = self.operator in ("umin", "umax") and dtype.is_signed
        return dtypes.integer(dtype.bits, signed=False) if is_unsigned else dtype

    def _widened(self, dtype: DType) -> DType:
        """Registers and shuffles are 32 bits wide anyway, and half floats then round only once."""
        if self.operator is None or dtype.bits >= 32:
            return dtype
        is_unsigned = self.operator in ("umin", "umax")
        return dtypes.float32 if dtype.is_float else dtypes.integer(32, signed=not is_unsigned)

    @property
    def is_integer_extreme(self) -> bool:
        is_extreme = self.operator in ("min", "max", "umin", "umax")
        return is_extreme and not any(dtype.is_float for dtype in self.fields)

    def identity(self, dtype: DType) -> Value:
        """The value that a built-in operator ignores."""
        low, high = (
            (-host_math.inf, host_math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
        )
        identities = {"sum": -0.0, "product": 1, "and": -1, "or": 0, "xor": 0}
        identities |= {"min": high, "umin": high, "max": low, "umax": low}
        return cast(identities.get(str(self.operator), host_math.nan), dtype)

    def combine(self, left: Payload, right: Payload) -> Payload:
        if self.operator is not None:
            return tuple(map(_COMBINE[self.operator], left, right))
        operands = [field.ssa for field in left + right]
        return self._payload(current_tracer().inline(self._op.combiner.block, operands))

    def over(self, group: Group, payload: Payload, count: Count, *, broadcast: bool) -> Payload:
        """The same reduction over another group, for its own best provider to implement."""
        how = self.operator or self._op.combiner.clone()
        prefix = None if count is None else cast(count, dtypes.int32).ssa
        op = emit(ReduceOp(group.emit(), [field.ssa for field in payload], how, prefix))
        op.root_only = None if broadcast else UnitAttr()
        op.in_range = None if prefix is None else UnitAttr()
        op.algorithm = None if group.type.fits_in_warp else self._op.algorithm
        return self._payload(list(op.totals))

    def _payload(self, values: list[SSAValue]) -> Payload:
        return tuple(Value(*pair) for pair in zip(values, self.fields, strict=True))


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
    """Hopper compares three integers at once, but only if they come in threes."""
    while len(parts) > 1:
        parts = [reduce(reduction.combine, parts[i : i + 3]) for i in range(0, len(parts), 3)]
    return parts[0]


def parts_needed(count: Count, per_part: int) -> Count:
    return count if count is None or per_part == 1 else (count + (per_part - 1)) // per_part
