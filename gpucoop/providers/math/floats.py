"""The layout of floats, and arithmetic that keeps what rounding would lose."""

import math as host_math
from collections.abc import Callable, Iterable
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import cache
from typing import TypeVar

import numpy as np

from gpucoop.builder import dtypes, math
from gpucoop.builder.dtypes import DType
from gpucoop.builder.values import Number, Value, cast

Choice = TypeVar("Choice")
LN2 = Fraction(Context(prec=60).ln(2))


@cache
def pi(bits: int) -> Fraction:
    """Pi to about so many bits, by Machin's formula."""

    def arctan_of_inverse(n: int) -> int:
        return sum(
            (-1) ** k * ((1 << bits) // (n ** (2 * k + 1) * (2 * k + 1))) for k in range(bits // 4)
        )

    return Fraction(16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239), 1 << bits)


def by_precision(x: Value, single: Choice, double: Choice) -> Choice:
    return double if x.dtype is dtypes.float64 else single


def mantissa_bits(dtype: DType) -> int:
    return int(np.finfo(dtype.dtype).nmant)


def exponent_bias(dtype: DType) -> int:
    return int(np.finfo(dtype.dtype).maxexp) - 1


def bits_type(dtype: DType) -> DType:
    return dtypes.integer(dtype.bits, signed=True)


def split(constant: Fraction, dtype: DType, count: int = 2) -> list[float]:
    """Floats of the given type, the largest first, whose sum is closest to the constant."""
    parts = []
    for _ in range(count):
        parts.append(float(dtype.dtype.type(float(constant))))
        constant -= Fraction(parts[-1])
    return parts


def polynomial(x: Value, coefficients: Iterable[float]) -> Value:
    """Evaluates a polynomial, whose coefficients start with the constant term."""
    *lower, highest = coefficients
    total = cast(highest, x.dtype)
    for coefficient in reversed(lower):
        total = math.fma(total, x, coefficient)
    return total


@cache
def interpolant(
    function: Callable[[Decimal], Decimal], low: float, high: float, count: int
) -> list[float]:
    """The coefficients of the polynomial that meets a function at so many Chebyshev nodes."""
    with localcontext(prec=60):
        angles = (host_math.pi * (n + 0.5) / count for n in range(count))
        nodes = [Decimal(f"{low + (high - low) * (1 + host_math.cos(a)) / 2:.6f}") for a in angles]
        values = list(map(function, nodes))
        for order in range(1, count):  # Newton's divided differences.
            for n in reversed(range(order, count)):
                values[n] = (values[n] - values[n - 1]) / (nodes[n] - nodes[n - order])
        coefficients: list[Decimal] = []
        for node, value in zip(nodes[::-1], values[::-1], strict=True):
            pairs = zip([value, *coefficients], [*coefficients, Decimal(0)], strict=True)
            coefficients = [lower - node * same for lower, same in pairs]
    return list(map(float, coefficients))


def clamp(x: Value, limit: float) -> Value:
    return math.maximum(math.minimum(x, limit), -limit)


def times_power_of_two(x: Value, exponent: Value) -> Value:
    """Scales x by two factors, so that neither leaves the normal range while the product may."""
    whole = cast(cast(exponent, dtypes.int32), bits_type(x.dtype))
    for part in (whole >> 1, whole - (whole >> 1)):
        x = x * (part + exponent_bias(x.dtype) << mantissa_bits(x.dtype)).view(x.dtype)
    return x


def exact_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum, and what the rounding lost."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def exact_product(a: Value, b: Number) -> tuple[Value, Value]:
    """The rounded product, and what the rounding lost."""
    product = a * b
    return product, math.fma(a, b, -product)
