"""exp and the functions that are built on it."""

import math as host_math
from decimal import Decimal

from gpucoop.builder import dtypes, instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.values import Number, Value
from gpucoop.providers.math.floats import (
    LN2,
    by_precision,
    clamp,
    exact_product,
    interpolant,
    pi,
    polynomial,
    split,
    times_power_of_two,
)

_TANH_BEND = 0.625
"""Below this, `1 - 2 / (exp(2x) + 1)` would cancel."""


def _series(x: Value, first: int, terms: int) -> Value:
    """The terms of exp's series from the power `first` on, divided by that power of x."""
    return polynomial(x, (1 / host_math.factorial(n) for n in range(first, first + terms)))


def exp(x: Value) -> Value:
    if x.dtype is dtypes.float32:
        x = clamp(x, 200)
        high, low = split(1 / LN2, x.dtype)
        exponent, lost = exact_product(x, high)
        correction = math.fma(math.fma(x, low, lost), float(LN2), 1)
        return instructions.approximate_exp2(exponent) * correction
    return precise_exp(x, 0)


def precise_exp(x: Value, low: Number) -> Value:
    """exp of the sum of x and a much smaller number, to about one unit in the last place."""
    x = clamp(x, by_precision(x, 150, 800))
    whole = math.rint(x * float(1 / LN2))
    for part in split(LN2, x.dtype):
        x = math.fma(whole, -part, x)
    return times_power_of_two(_series(x + low, 0, by_precision(x, 8, 14)), whole)


def exp2(x: Value) -> Value:
    if x.dtype is dtypes.float32:
        return instructions.approximate_exp2(x)
    x = clamp(x, 1200)
    whole = math.rint(x)
    return times_power_of_two(_series((x - whole) * float(LN2), 0, 14), whole)


def expm1(x: Value) -> Value:
    return select(abs(x) < 1, x * _series(x, 1, by_precision(x, 11, 19)), exp(x) - 1)


def tanh(x: Value) -> Value:
    if x.dtype is dtypes.float64:
        grown = expm1(2 * math.minimum(abs(x), 20))
        return math.copysign(grown / (grown + 2), x)
    square, grown = x * x, instructions.approximate("ex2", abs(x) * float(2 / LN2))
    near_zero = x * polynomial(square, [1, *interpolant(_rest_of_tanh, 0, _TANH_BEND**2, 5)])
    far = math.fma(instructions.approximate("rcp", grown + 1), -2, 1)
    return select(abs(x) < _TANH_BEND, near_zero, math.copysign(far, x))


def _rest_of_tanh(square: Decimal) -> Decimal:
    grown = (2 * (x := square.sqrt())).exp()
    return ((grown - 1) / (grown + 1) / x - 1) / square


def erf(x: Value) -> Value:
    limit = by_precision(x, 4, 6)  # From here on, the result rounds to 1.
    size, fit = math.minimum(abs(x), limit), interpolant(_erf_over_x, 0, 1, by_precision(x, 7, 13))
    if x.dtype is dtypes.float32:
        exponent = polynomial(size - 1, interpolant(_log2_of_erfc, 0, limit - 1, 9))
        tail = instructions.approximate("ex2", exponent)
    else:
        scaled = interpolant(_scaled_erfc, 1 / (limit + 2) - 0.25, 1 / 3 - 0.25, 17)
        tail = exp(-size * size) * polynomial(1 / (size + 2) - 0.25, scaled)
    return select(size < 1, x * polynomial(x * x, fit), math.copysign(1 - tail, x))


def _erf(x: Decimal) -> Decimal:
    term, total, exact_pi = x, Decimal(0), pi(256)
    for n in range(3, 600, 2):
        total, term = total + term, term * 2 * x * x / n
    return 2 * total / (x * x).exp() / (Decimal(exact_pi.numerator) / exact_pi.denominator).sqrt()


def _erf_over_x(square: Decimal) -> Decimal:
    return _erf(x := square.sqrt()) / x


def _log2_of_erfc(x_less_1: Decimal) -> Decimal:
    return (1 - _erf(x_less_1 + 1)).ln() / Decimal(2).ln()


def _scaled_erfc(place: Decimal) -> Decimal:
    """erfc(x) exp(x^2), where 1 / (x + 2) - 1/4 is the place."""
    x = 1 / (place + Decimal("0.25")) - 2
    return (x * x).exp() * (1 - _erf(x))
