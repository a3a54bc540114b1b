"""Keeps sums of squares within the range of their type.

A sum is first taken as it is. One that overflows, or is so small that its terms may have
underflowed, is taken again with its terms scaled by a power of two. Its level says which it was.
"""

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.dtypes import DType, int32
from gpucoop.builder.values import Integer, Value

SMALL, NORMAL, LARGE = -1, 0, 1

_SCALES = {32: 2.0**90, 64: 2.0**600}
_LEAST_SUMS = {32: 2.0**-90, 64: 2.0**-900}


def least_sum(dtype: DType) -> float:
    """The least sum beside which underflow is negligible. Its inverse is as far from overflow."""
    return _LEAST_SUMS[dtype.bits]


def level_of(total: Value) -> Value:
    """The level at which a sum has to be taken, given what it came to without scaling."""
    level = select(abs(total) < total.dtype(least_sum(total.dtype)), int32(SMALL), int32(NORMAL))
    return select(math.isinf(total), int32(LARGE), level)


def unit_of(level: Integer, dtype: DType) -> Value:
    """What 1 stands for among the scaled numbers of a level. That of `-level` scales them."""
    scale = _SCALES[dtype.bits]
    unit = select(level == SMALL, dtype(1 / scale), dtype(1))
    return select(level == LARGE, dtype(scale), unit)
