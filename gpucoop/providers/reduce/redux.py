"""Reduce within a warp by `redux.sync`, which folds 32-bit integers in one instruction.

Wider integers go through it in pieces, and the extremes of floats as integers that sort alike.
"""

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.geometry import lane_mask
from gpucoop.builder.instructions import join_words, redux, split_words, word
from gpucoop.builder.values import Value, cast
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.reduction import Reduction
from gpucoop.target import Target

_PIECE_BITS = 24  # The sum of 32 such pieces fits in a word.


class Redux(ReduceProvider):
    name = "redux"

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        has_floats = any(dtype.is_float for dtype in reduction.fields)
        if not reduction.group.type.fits_in_warp:
            return "the group is wider than a warp"
        if not target.has_redux:
            return f"{target.name} has no redux.sync"
        if reduction.operator in (None, "product") or (has_floats and reduction.operator == "sum"):
            return "redux.sync has no callbacks, no products and no sums of floats"
        return None

    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        operator, mask = str(reduction.operator), lane_mask(reduction.group)
        return tuple(
            (_of_float if field.dtype.is_float else _of_integer)(operator, mask, field)
            for field in payload
        )


def _of_integer(operator: str, mask: Value, value: Value) -> Value:
    kind = "add" if operator == "sum" else operator
    if value.dtype.bits == 32:
        return redux(kind, mask, value)
    if kind == "add":
        return _wide_sum(mask, value)
    low, high = split_words(value)
    top = redux(kind, mask, high)
    if kind in ("and", "or", "xor"):
        return join_words([redux(kind, mask, low), top], value.dtype)
    # Only the lanes that hold the winning high word compete for the low one.
    direction = kind.removeprefix("u")
    contender = select(high == top, low, word(0 if direction == "max" else -1))
    return join_words([redux(f"u{direction}", mask, contender), top], value.dtype)


def _wide_sum(mask: Value, value: Value) -> Value:
    total = cast(0, value.dtype)
    for shift in range(0, 64, _PIECE_BITS):
        piece = word(value >> shift) & (1 << _PIECE_BITS) - 1
        total += cast(redux("add", mask, piece), value.dtype) << shift
    return total


def _of_float(operator: str, mask: Value, value: Value) -> Value:
    integer = dtypes.integer(value.dtype.bits, signed=True)
    # Both ends of the integers' range are NaNs: put NaN where it wins, or where it loses.
    nan_key = integer.highest if operator in ("max", "fmin") else integer.lowest
    key = select(math.isnan(value), nan_key, _flip_negatives(value.view(integer)))
    return _flip_negatives(_of_integer(operator[-3:], mask, key)).view(value.dtype)


def _flip_negatives(bits: Value) -> Value:
    """Turns a float's bits into an integer of the same order, and back."""
    return bits ^ (bits >> bits.dtype.bits - 1 & bits.dtype.highest)
