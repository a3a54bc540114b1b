"""Works a Python float out in float32, where it is needed in no more and that is accurate.

A Python float is always computed in float64. Beside that it may have a `Float32Variant`, which
a cast uses in its place. The float64 ops are then dead, and `simplify` removes them.
"""

import math as host_math
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import Operation

from gpucoop.builder.bounds import Bounds
from gpucoop.builder.values import Float32Variant, Value

_MOST_ROUNDINGS = 8
_EXPONENT_LIMIT = 128

_PRODUCTS = (arith.MulfOp, arith.DivfOp)
_SUMS = (arith.AddfOp, arith.SubfOp)
_CHOICES = (arith.SelectOp, arith.MinimumfOp, arith.MaximumfOp, arith.MinnumfOp, arith.MaxnumfOp)
_WELL_CONDITIONED = (
    *(arith.NegfOp, math.AbsFOp, math.SqrtOp, math.RsqrtOp, math.TanhOp, math.ErfOp),
    *_CHOICES,
)


def of_constant(emit: Callable[[], Value], number: float) -> Float32Variant:
    with np.errstate(over="ignore"):
        is_exact = float(np.float32(number)) == number
    exponent = abs(host_math.frexp(number)[1] - 1) if host_math.isfinite(number) and number else 0
    return Float32Variant(emit, 0 if is_exact else 1, exponent, number >= 0)


def of_integer(emit: Callable[[], Value], bounds: Bounds) -> Float32Variant:
    bits = bounds.magnitude.bit_length()
    return Float32Variant(emit, 0 if bits <= 24 else 1, min(bits, 63), bounds.low >= 0, bits <= 16)


def of_result(
    op_type: type[Operation], operands: Sequence[Float32Variant], emit: Callable[[], Value]
) -> Float32Variant | None:
    """The float32 variant of a result; None if it could overflow, or cancel as in `1 - beta`."""
    roundings = 1 + sum(each.roundings for each in operands)
    exponents = [each.exponent for each in operands]
    is_not_negative = all(each.is_not_negative for each in operands)
    is_coarse = any(each.is_coarse for each in operands)
    if roundings > _MOST_ROUNDINGS or max(exponents) >= _EXPONENT_LIMIT:
        return None
    if op_type in _PRODUCTS and (roundings == 1 or sum(exponents) < _EXPONENT_LIMIT):
        return Float32Variant(emit, roundings, sum(exponents), is_not_negative, is_coarse)
    cannot_cancel = op_type is arith.AddfOp and is_not_negative
    if op_type in _SUMS and (roundings == 1 or cannot_cancel or is_coarse):
        return Float32Variant(emit, roundings, max(exponents), cannot_cancel)
    if op_type in _WELL_CONDITIONED:
        return Float32Variant(
            emit, roundings, max(exponents), is_not_negative and op_type is not arith.NegfOp
        )
    if roundings == 1 or op_type in (math.ExpOp, math.Exp2Op):
        return Float32Variant(emit, roundings, _EXPONENT_LIMIT)
    return None
