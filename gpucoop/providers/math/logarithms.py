"""Logarithms, from log(1 + f) = 2 atanh(s) with s = f / (2 + f)."""

import math as host_math
from decimal import Context
from fractions import Fraction

import numpy as np

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.values import Value, cast
from gpucoop.providers.math.floats import (
    LN2,
    bits_type,
    by_precision,
    exact_product,
    exact_sum,
    mantissa_bits,
    polynomial,
    split,
)


def _decompose(x: Value) -> tuple[Value, Value]:
    """k and f with x = 2^k (1 + f), where 1 + f lies within a factor of sqrt(2) of 1."""
    dtype, shift = x.dtype, mantissa_bits(x.dtype)
    is_subnormal = x < float(np.finfo(dtype.dtype).smallest_normal)
    bits = select(is_subnormal, x * 2.0**shift, x).view(bits_type(dtype))
    k = (bits - cast(host_math.sqrt(0.5), dtype).view(bits.dtype)) >> shift
    f = (bits - (k << shift)).view(dtype) - 1
    return cast(cast(k, dtypes.int32) - select(is_subnormal, shift, 0), dtype), f


def _series(square: Value, first: int) -> Value:
    """2/first + 2 s^2/(first + 2) + ...: the end of the series of 2 atanh(s), over s^first."""
    return polynomial(square, (2 / n for n in range(first, by_precision(square, 14, 26), 2)))


def _log_near_one(f: Value) -> Value:
    s = f / (2 + f)
    square = s * s
    return math.fma(s, math.fma(square, _series(square, 3), -f), f)


def with_special_cases(x: Value, logarithm: Value) -> Value:
    outside = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), logarithm, outside)


def log(x: Value) -> Value:
    k, f = _decompose(x)
    high, low = split(LN2, x.dtype)
    return with_special_cases(x, math.fma(k, high, math.fma(k, low, _log_near_one(f))))


def log2(x: Value) -> Value:
    k, f = _decompose(x)
    return with_special_cases(x, math.fma(_log_near_one(f), float(1 / LN2), k))


def log10(x: Value) -> Value:
    high, low = precise_log(x)
    scale, scale_low = split(1 / Fraction(Context(prec=60).ln(10)), x.dtype)
    return with_special_cases(x, math.fma(high, scale, math.fma(high, scale_low, low * scale)))


def log1p(x: Value) -> Value:
    rounded = 1 + x
    lost = select((rounded > 0) & (rounded < math.inf), (x - (rounded - 1)) / rounded, 0)
    return select(x == 0, x, log(rounded) + lost)


def precise_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a positive, finite x as a sum of two floats, for pow to multiply."""
    k, f = _decompose(x)
    divisor, divisor_low = exact_sum(cast(2, x.dtype), f)
    s = f / divisor
    s_low = math.fma(-s, divisor_low, math.fma(-s, divisor, f)) / divisor

    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    cube_low += square_low * s + 3 * square * s_low
    third, third_low = split(Fraction(2, 3), x.dtype)
    cubic, cubic_low = exact_product(cube, third)
    cubic_low += cube * third_low + cube_low * third

    ln2, ln2_low = split(LN2, x.dtype)
    total, low = exact_product(k, ln2)
    low += k * ln2_low + 2 * s_low + cubic_low
    for term in (2 * s, cubic, cube * square * _series(square, 5)):
        total, lost = exact_sum(total, term)
        low += lost
    return total, low
