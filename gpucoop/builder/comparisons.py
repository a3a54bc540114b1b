"""Comparisons of run-time numbers. An integer compares by its exact value, whatever the types."""

import math
import operator
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr

from gpucoop.builder import bounds, dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.promotion import NumberType, common_type
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import (
    Number,
    Value,
    apply,
    bounds_of,
    cast,
    dtype_of,
    is_float,
    known_integer,
)

_INTEGER_PREDICATES = {
    name: IntegerAttr(number, 64) for number, name in enumerate(arith.CMPI_COMPARISON_OPERATIONS)
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def less(left: Number, right: Number) -> Value:
    return _compare("lt", left, right)


def less_equal(left: Number, right: Number) -> Value:
    return _compare("le", left, right)


def equal(left: Number, right: Number) -> Value:
    return _compare("eq", left, right)


def not_equal(left: Number, right: Number) -> Value:
    return _compare("ne", left, right)


def _compare(relation: str, left: Number, right: Number) -> Value:
    if not is_float(right):
        if is_float(left):
            return _integer_with_float(_MIRRORED[relation], right, left)
        return _integers(relation, left, right)
    return (_floats if is_float(left) else _integer_with_float)(relation, left, right)


def _floats(relation: str, left: Number, right: Number) -> Value:
    dtype = common_type(left, right).dtype
    predicate = "une" if relation == "ne" else f"o{relation}"
    op = emit(arith.CmpfOp(cast(left, dtype).ssa, cast(right, dtype).ssa, predicate))
    return Value(op.result, dtypes.bool)


def _integers(relation: str, left: Number, right: Number) -> Value:
    type_ = common_type(left, right)
    dtype = type_.storage
    sign = "" if relation in ("eq", "ne") else "s" if dtype.is_signed else "u"
    operands, predicate = (cast(left, dtype), cast(right, dtype)), sign + relation
    result = apply(arith.CmpiOp, dtypes.bool, *operands, predicate=_INTEGER_PREDICATES[predicate])
    # As a uint64, a negative number would compare as a large one.
    for number, signs in ((left, (-1, 0)), (right, (0, -1))):
        if not dtype.is_signed and _may_be_negative(number):
            answer = getattr(operator, relation)(*signs)
            result = select(cast(number, dtype_of(number)) < 0, answer, result)
    return result


def _integer_with_float(relation: str, integer: Number, number: Number) -> Value:
    if not isinstance(number, Value):
        return _integer_with_constant(relation, integer, float(number))
    dtype = common_type(integer, number).dtype
    if _is_exact_in(dtype, integer):
        return _floats(relation, integer, number)
    # Rounding keeps the order. So only where it makes the two equal do the integers decide.
    rounded, own = cast(integer, dtype), dtype_of(integer)
    is_tie = (rounded == number) & (cast(number, dtype) < float(own.highest + 1))
    by_integers = _integers(relation, integer, cast(number, own))
    by_floats = select(
        rounded == number, relation in ("lt", "le", "ne"), _floats(relation, rounded, number)
    )
    return select(is_tie, by_integers, by_floats)


def _is_exact_in(dtype: dtypes.DType, integer: Number) -> bool:
    if isinstance(integer, int):
        return float(dtype.dtype.type(integer)) == integer if abs(integer) < 2**64 else True
    return bounds_of(integer).magnitude <= 1 << dtype.significant_bits


def _integer_with_constant(relation: str, integer: Number, number: float) -> Value:
    """Compare an integer with a float constant, moved to a whole number that answers alike."""
    low, high = bounds_of(integer)
    holds: Callable[[int, float], bool] = getattr(operator, relation)
    if not low <= number <= high or (relation in ("eq", "ne") and not number.is_integer()):
        return cast(holds(low, number), dtypes.bool)
    return _integers(
        relation, integer, (math.ceil if relation in ("lt", "ge") else math.floor)(number)
    )


def _may_be_negative(number: Number) -> bool:
    known = known_integer(number)
    return bounds_of(number).low < 0 if known is None else known < 0


def extreme(wants_least: bool, left: Number, right: Number) -> Value:
    """Python's `min` or `max`: the first operand, unless the second beats it."""
    is_beaten = less(right, left) if wants_least else less(left, right)
    chosen = select(is_beaten, right, left)
    if chosen.bounds:
        op_type = arith.MinSIOp if wants_least else arith.MaxSIOp
        tight = bounds.of_result(op_type, bounds_of(left), bounds_of(right))
        return NumberType.of(chosen).holding(tight).wrap(chosen)
    has_sign = any(bounds_of(each).low < 0 for each in (left, right) if not is_float(each))
    # The least of a signed number and a uint64 always fits an int64.
    return (
        chosen.view(dtypes.int64)
        if wants_least and has_sign and chosen.dtype is dtypes.uint64
        else chosen
    )
