"""exp and the functions that are built on it."""

import math as host_math
from decimal import Decimal, localcontext
from functools import cache

from gpucoop.builder import dtypes, instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.values import Number, Value
from gpucoop.providers.math.floats import (
    LN2,
    by_precision,
    clamp,
    exact_product,
    pi,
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
    grown = expm1(2 * math.minimum(abs(x), 20))
    return math.copysign(grown / (grown + 2), x)


def erf(x: Value) -> Value:
    scale = 2 / host_math.sqrt(host_math.pi)
    terms = range(by_precision(x, 11, 19))
    series = (scale * (-1) ** n / (host_math.factorial(n) * (2 * n + 1)) for n in terms)
    near_zero = x * polynomial(x * x, series)

    limit = by_precision(x, 4, 6)  # From here on, the result rounds to 1.
    size = math.minimum(abs(x), limit)
    tail = exp(-size * size) * polynomial(
        1 / (size + 2) - 0.25, _tail_fit(limit, by_precision(x, 8, 17))
    )
    return select(size < 1, near_zero, math.copysign(1 - tail, x))


@cache
def _tail_fit(limit: int, count: int) -> list[float]:
    """erfc(x) exp(x^2) on 1..limit, as a polynomial in 1 / (x + 2) - 1/4."""
    with localcontext(prec=60):
        low, high = 1 / (limit + 2) - 0.25, 1 / 3 - 0.25
        angles = (host_math.pi * (n + 0.5) / count for n in range(count))
        nodes = [Decimal(f"{low + (high - low) * (1 + host_math.cos(a)) / 2:.6f}") for a in angles]
        values = [_scaled_erfc(1 / (node + Decimal("0.25")) - 2) for node in nodes]
        for order in range(1, count):  # Newton's divided differences.
            for n in reversed(range(order, count)):
                values[n] = (values[n] - values[n - 1]) / (nodes[n] - nodes[n - order])
        coefficients: list[Decimal] = []
        for node, value in zip(nodes[::-1], values[::-1], strict=True):
            pairs = zip([value, *coefficients], [*coefficients, Decimal(0)], strict=True)
            coefficients = [lower - node * same for lower, same in pairs]
    return list(map(float, coefficients))


def _scaled_erfc(x: Decimal) -> Decimal:
    term, total, exact_pi = x, Decimal(0), pi(256)
    for n in range(3, 600, 2):
        total, term = total + term, term * 2 * x * x / n
    return (x * x).exp() - 2 * total / (Decimal(exact_pi.numerator) / exact_pi.denominator).sqrt()
