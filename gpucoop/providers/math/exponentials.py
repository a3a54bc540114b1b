"""exp and the functions that are built on it."""

import math as host_math
from functools import cache

import numpy as np

from gpucoop.builder import dtypes, instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.values import Value
from gpucoop.providers.math.floats import (
    LN2,
    by_precision,
    clamp,
    exact_product,
    polynomial,
    split,
    times_power_of_two,
)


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
    x = clamp(x, 800)
    whole = math.rint(x * float(1 / LN2))
    for part in split(LN2, x.dtype):
        x = math.fma(whole, -part, x)
    return times_power_of_two(_series(x, 0, 14), whole)


def exp2(x: Value) -> Value:
    if x.dtype is dtypes.float32:
        return instructions.approximate_exp2(x)
    x = clamp(x, 1200)
    whole = math.rint(x)
    return times_power_of_two(_series((x - whole) * float(LN2), 0, 14), whole)


def expm1(x: Value) -> Value:
    return select(abs(x) < 1, x * _series(x, 1, by_precision(x, 11, 19)), exp(x) - 1)


def tanh(x: Value) -> Value:
    grown = expm1(2 * math.minimum(abs(x), 20))
    return math.copysign(grown / (grown + 2), x)


def erf(x: Value) -> Value:
    scale = 2 / host_math.sqrt(host_math.pi)
    terms = range(by_precision(x, 11, 19))
    series = (scale * (-1) ** n / (host_math.factorial(n) * (2 * n + 1)) for n in terms)
    near_zero = x * polynomial(x * x, series)

    limit = by_precision(x, 4, 6)  # From here on, the result rounds to 1.
    size = math.minimum(abs(x), limit)
    offset, slope, coefficients = _tail_fit(limit, by_precision(x, 7, 16))
    tail = exp(-size * size) * polynomial(offset + slope / (size + 2), coefficients)
    return select(size < 1, near_zero, math.copysign(1 - tail, x))


@cache
def _tail_fit(limit: int, degree: int) -> tuple[float, float, list[float]]:
    """erfc(x) exp(x^2) on 1..limit, as a polynomial in `offset + slope / (x + 2)`."""

    def tail(reciprocals: np.ndarray) -> list[float]:
        return [host_math.erfc(x) * host_math.exp(x * x) for x in 1 / reciprocals - 2]

    fit = np.polynomial.Chebyshev.interpolate(tail, degree, domain=[1 / (limit + 2), 1 / 3])
    offset, slope = map(float, fit.mapparms())
    return offset, slope, list(map(float, np.polynomial.chebyshev.cheb2poly(fit.coef)))
