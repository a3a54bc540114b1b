"""The order of keys: -0 is equal to 0, and NaN comes last in either direction."""

from collections.abc import Sequence

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.dtypes import int32
from gpucoop.builder.promotion import NumberType
from gpucoop.builder.values import Integer, Number, Value, cast
from gpucoop.errors import InvalidTypeError, require_flag

NO_WIDTH = "a Python integer has no width; cast the key, as in gp.int32(key),"


def sort_key(key: Number, /, descending: bool = False) -> Value:
    """An unsigned integer as wide as the key, whose order is the one that sorts put keys in."""
    if (type_ := NumberType.of(key)).bounds:
        raise InvalidTypeError(f"{NO_WIDTH} for sort_key")
    value = type_.stored(key)
    if value.dtype is dtypes.bool:
        value = cast(value, dtypes.uint8)
    dtype, unsigned = value.dtype, dtypes.integer(value.dtype.bits, signed=False)
    bits, sign = value.view(unsigned), cast(1 << dtype.bits - 1, unsigned)
    if not dtype.is_float:
        bits = bits ^ sign if dtype.is_signed else bits
        return ~bits if require_flag(descending, "descending") else bits
    size, is_negative = bits & ~sign, bits >= sign
    is_early = is_negative ^ require_flag(descending, "descending")
    is_nan = math.isnan(value) if dtype.bits == 8 else size > cast(math.inf, dtype).view(unsigned)
    return select(is_nan, cast(-1, unsigned), select(is_early, sign - size, sign + size))


def digit_of(bits: Value, first: Integer, count: Integer) -> Value:
    """So many of a sort key's bits, from the first on."""
    wide = dtypes.integer(max(bits.dtype.bits, 32), signed=False)
    # Masking the distance spares the check that makes a long shift give 0.
    shifted = cast(bits, wide) >> (cast(first, wide) & wide.bits - 1)
    return cast(shifted, int32) & (cast(1, int32) << (cast(count, int32) & 31)) - 1


def precedes(first: Sequence[Value], second: Sequence[Value], descending: bool) -> Value:
    """Whether one key belongs before another. The first field that differs decides."""

    def is_before(a: Value, b: Value) -> Value:
        if not a.dtype.is_float:
            return a > b if descending else a < b
        return ~(a <= b if descending else a >= b) & ~math.isnan(a)

    *others, last = zip(first, second, strict=True)
    holds = is_before(*last)
    for a, b in reversed(others):
        holds = is_before(a, b) | ~is_before(b, a) & holds
    return holds
