"""Python's `int`, `float`, `round` and `type` of a run-time number."""

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.promotion import PYTHON_FLOAT, WIDE_INTEGER, as_python_integer, converted
from gpucoop.builder.reporting import check_operand
from gpucoop.builder.values import Integer, Value, cast, known_integer, require_integer
from gpucoop.errors import InvalidValueError

_MOST_DIGITS = 22
"""The highest power of ten that is exactly a float64."""


def to_int(value: Value) -> Value:
    if not value.dtype.is_float:
        return as_python_integer(value)
    check_operand(abs(value) < 2.0**63, "no integer of 64 bits equals ", value)
    return WIDE_INTEGER.wrap(cast(value, dtypes.int64))


def to_float(value: Value) -> Value:
    return converted(value, PYTHON_FLOAT)


def rounded(number: Value, ndigits: Integer | None = None) -> Value:
    """Python's `round`: the nearest multiple of a power of ten, and of two such the even one."""
    if ndigits is None:
        return to_int(math.rint(number))
    require_integer(ndigits, "the number of digits")
    digits = known_integer(ndigits)
    if digits is None or abs(digits) > _MOST_DIGITS:
        raise InvalidValueError(
            f"round takes a constant number of digits, from -{_MOST_DIGITS} to {_MOST_DIGITS}; "
            f"got {ndigits!r}"
        )
    if not number.dtype.is_float:
        return number if digits >= 0 else _round_integer(as_python_integer(number), 10**-digits)
    result = _round_float(cast(number, dtypes.float64), digits)
    return PYTHON_FLOAT.wrap(result) if number.is_weak else cast(result, number.dtype)


def _round_integer(number: Value, unit: int) -> Value:
    count, rest = divmod(number, unit)
    return (count + (rest + count % 2 > unit // 2)) * unit


def _round_float(number: Value, digits: int) -> Value:
    """Round to so many digits. If scaling lands on a half, what it lost tells the true side."""
    power = 10.0 ** abs(digits)
    scaled = number * power if digits >= 0 else number / power
    lost = math.fma(number, power, -scaled) if digits >= 0 else math.fma(-scaled, power, number)
    is_false_tie = (abs(scaled - math.trunc(scaled)) == 0.5) & (lost != 0)
    whole = math.rint(select(is_false_tie, scaled + math.copysign(0.5, lost), scaled))
    result = math.copysign(whole / power if digits >= 0 else whole * power, number)
    return select(abs(scaled) < 2.0**53, result, number)
