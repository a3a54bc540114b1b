"""Interval arithmetic, which proves that a Python integer fits in 32 bits."""

import operator
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from xdsl.dialects import arith, math
from xdsl.ir import Operation

from gpucoop.builder.dtypes import DType, int64


class Bounds(NamedTuple):
    """The least and the greatest value that an integer can have."""

    low: int
    high: int

    @classmethod
    def of(cls, dtype: DType) -> "Bounds":
        return cls(dtype.lowest, dtype.highest)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def fits(self, dtype: DType) -> bool:
        return dtype.lowest <= self.low and self.high <= dtype.highest

    def holds(self, number: int) -> bool:
        return self.low <= number <= self.high


ANY = Bounds.of(int64)
NOT_NEGATIVE = Bounds(0, int64.highest)


def hull(*parts: Bounds) -> Bounds:
    return Bounds(min(each.low for each in parts), max(each.high for each in parts))


def of_result(op_type: type[Operation], *operands: Bounds) -> Bounds:
    """The bounds on an op's result in 64 bits. If it may wrap there, they are `ANY`."""
    bounds = _RULES[op_type](*operands)
    return bounds if bounds.fits(int64) else ANY


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Bounds, Bounds], Bounds]:
    """The rule for a function that is monotonic in each operand."""

    def rule(left: Bounds, right: Bounds) -> Bounds:
        corners = [function(*pair) for pair in product(left, right)]
        return Bounds(min(corners), max(corners))

    return rule


def _quotient(dividend: Bounds, divisor: Bounds) -> Bounds:
    if divisor.low >= 0:
        return _at_corners(lambda a, b: a // max(b, 1))(dividend, divisor)
    return Bounds(-dividend.magnitude, dividend.magnitude)


def _remainder(dividend: Bounds, divisor: Bounds) -> Bounds:
    high = max(divisor.high - 1, 0)
    is_plain = dividend.low >= 0 and divisor.low >= 0
    return Bounds(min(divisor.low + 1, 0), min(high, dividend.high) if is_plain else high)


def _same_bits(left: Bounds, right: Bounds) -> Bounds:
    """The bounds of any number of no more bits than the operands have."""
    low, high = hull(left, right)
    limit = 1 << max(~low, high, 0).bit_length()
    return Bounds(-limit if low < 0 else 0, limit - 1)


def _masked(left: Bounds, right: Bounds) -> Bounds:
    masks = [each.high for each in (left, right) if each.low >= 0]
    return Bounds(0, min(masks)) if masks else _same_bits(left, right)


def _shifted(function: Callable[[int, int], int]) -> Callable[[Bounds, Bounds], Bounds]:
    return _at_corners(lambda number, count: function(number, min(max(count, 0), 64)))


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    most = max(base.magnitude, 1) ** min(max(exponent.high, 0), 64)
    return Bounds(-most if base.low < 0 else 0, most)


_RULES: dict[type[Operation], Callable[..., Bounds]] = {
    arith.AddiOp: _at_corners(operator.add),
    arith.SubiOp: _at_corners(operator.sub),
    arith.MuliOp: _at_corners(operator.mul),
    arith.MinSIOp: _at_corners(min),
    arith.MaxSIOp: _at_corners(max),
    arith.FloorDivSIOp: _quotient,
    arith.RemSIOp: _remainder,  # As Python's, which has the divisor's sign.
    arith.AndIOp: _masked,
    arith.OrIOp: _same_bits,
    arith.XOrIOp: _same_bits,
    arith.ShLIOp: _shifted(operator.lshift),
    arith.ShRSIOp: _shifted(operator.rshift),
    math.IPowIOp: _power,
    math.AbsIOp: lambda bounds: Bounds(0, bounds.magnitude),
}
