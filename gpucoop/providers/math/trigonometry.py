"""sin, cos and tan, accurate for every finite argument."""

import math as host_math

from xdsl.dialects import arith

from gpucoop.builder import control, dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Value, cast
from gpucoop.providers.math.floats import by_precision, pi, polynomial, split

_WORDS = 20  # Of 2/pi: one before the point, and enough after it for the largest float64.


def sin(x: Value) -> Value:
    return select(x == 0, x, _sine(*_reduce(x)))


def cos(x: Value) -> Value:
    quarter, rest = _reduce(x)
    return _sine(quarter + 1, rest)


def tan(x: Value) -> Value:
    quarter, rest = _reduce(x)
    return select(x == 0, x, _sine(quarter, rest) / _sine(quarter + 1, rest))


def _sine(quarter: Value, rest: Value) -> Value:
    """The sine of so many quarter turns, plus at most an eighth of a turn."""
    square, terms = rest * rest, range(1, by_precision(rest, 6, 10))
    odd = polynomial(square, ((-1) ** n / host_math.factorial(2 * n + 1) for n in terms))
    even = polynomial(square, ((-1) ** n / host_math.factorial(2 * n) for n in terms))
    value = select(quarter & 1, math.fma(square, even, 1), math.fma(rest * square, odd, rest))
    return select(quarter & 2, -value, value)


def _reduce(x: Value) -> tuple[Value, Value]:
    """The nearest number of quarter turns, and the angle that is left."""
    is_large = (abs(x) > by_precision(x, 1e5, 1e9)) & math.isfinite(x)
    quarter, rest = control.cond(is_large, lambda: _reduce_large(x), lambda: _reduce_small(x))
    return quarter, rest


def _reduce_small(x: Value) -> tuple[Value, Value]:
    quarter = math.rint(x * (2 / math.pi))
    for part in split(pi(256) / 2, x.dtype, 3):
        x = math.fma(quarter, -part, x)
    return cast(quarter, dtypes.int32), x


def _reduce_large(x: Value) -> tuple[Value, Value]:
    """Reduces by Payne and Hanek's method: only 192 bits of 2/pi, around x's exponent, matter."""
    bits = cast(abs(x), dtypes.float64).view(dtypes.uint64)
    mantissa = bits & (1 << 52) - 1 | 1 << 52
    exponent = cast(bits >> 52, dtypes.int32) - 1075
    # The bits before the window add whole turns, and those after it less than we keep.
    top, middle, bottom = _window_of_two_over_pi(exponent + 62)
    low, carry = _wide_product(mantissa, middle)
    lower = low + _wide_product(mantissa, bottom)[1]
    upper = mantissa * top + carry + cast(lower < low, dtypes.uint64)

    quarter = cast(upper + (1 << 61) >> 62, dtypes.int32)
    leading = (upper << 2 | lower >> 62).view(dtypes.int64)
    fraction = math.fma(cast(lower << 2, dtypes.float64), 2.0**-64, cast(leading, dtypes.float64))
    rest = cast(fraction * (math.pi * 2.0**-65), x.dtype)
    return select(x < 0, -quarter, quarter), select(x < 0, -rest, rest)


def _window_of_two_over_pi(start: Value) -> list[Value]:
    """Three words from bit `start` on, where bit 64 is the first after the point."""
    table = int(2 / pi(64 * _WORDS + 64) * (1 << 64 * (_WORDS - 1)))
    words = []
    for offset in range(4):
        word = cast(0, dtypes.uint64)
        for position in range(offset, _WORDS):
            entry = cast(table >> 64 * (_WORDS - 1 - position) & (1 << 64) - 1, dtypes.uint64)
            word = select(start >> 6 == position - offset, entry, word)
        words.append(word)
    shift = start & 63
    return [words[i] << shift | words[i + 1] >> 64 - shift for i in range(3)]


def _wide_product(a: Value, b: Value) -> list[Value]:
    """The low and the high word of a product."""
    return [Value(word, a.dtype) for word in emit(arith.MulUIExtendedOp(a.ssa, b.ssa)).results]
