"""Powers, roots and remainders."""

from gpucoop.builder import dtypes, instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.providers.math.exponentials import precise_exp
from gpucoop.providers.math.floats import exact_product
from gpucoop.providers.math.logarithms import precise_log, with_special_cases


def rsqrt(x: Value) -> Value:
    return instructions.approximate_rsqrt(x) if x.dtype is dtypes.float32 else 1 / math.sqrt(x)


def power(x: Value, y: Value) -> Value:
    size = abs(x)
    high, low = precise_log(size)
    exponent, lost = exact_product(with_special_cases(size, high), y)
    # Where the result overflows or vanishes anyway, the correction may be infinite or NaN.
    correction = select(abs(exponent) < 1000, math.fma(low, y, lost), 0)
    magnitude = select(size == 1, 1, precise_exp(exponent, correction))

    is_whole = math.rint(y) == y
    is_odd = is_whole & (math.rint(y * 0.5) * 2 != y)
    result = select(is_odd, math.copysign(magnitude, x), magnitude)
    result = select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, result)
    return select(y == 0, 1, result)


@func
def integer_power(base: Value, exponent: Value) -> Value:
    """A power of integers. A negative exponent gives the fraction, rounded towards zero."""
    result = cast((exponent >= 0) | (abs(base) == 1), base.dtype)
    remaining = exponent.view(dtypes.integer(exponent.dtype.bits, signed=False))
    while remaining != 0:
        if remaining & 1:
            result *= base
        base *= base
        remaining >>= 1
    return result


@func
def fmod(x: Value, y: Value) -> Value:
    """The remainder by long division. Each subtrahend is at least half the rest, so is exact."""
    rest, divisor = abs(x), abs(y)
    if not (rest < math.inf and divisor > 0):
        return cast(math.nan, x.dtype)
    multiple = divisor
    while multiple * 2 <= rest:
        multiple *= 2
    while rest >= divisor:
        if rest >= multiple:
            rest -= multiple
        multiple *= 0.5
    return math.copysign(rest, x)
