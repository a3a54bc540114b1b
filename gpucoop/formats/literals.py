"""Between Python's values and the numbers that a column stores for them."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from numbers import Integral, Rational, Real
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.formats.types import PER_SECOND, ColumnType

_EPOCH = datetime(1970, 1, 1)
_NANOSECONDS = {unit: 10**9 // count for unit, count in PER_SECOND.items()} | {"D": 86400 * 10**9}
_MICROSECOND = timedelta(microseconds=1)
_WIDEST_EXPONENT = 400
"""The largest exponent. No column tells numbers beyond it apart, and they are slow to convert."""


def stored_number(type_: ColumnType, literal: Any) -> Any:
    if type_.strings is not None:
        return type_.strings.place(as_bytes(literal, type_))
    number = exact_number(type_, literal)
    if type_.dtype.is_float:
        with np.errstate(over="ignore"):
            return type_.dtype.dtype.type(number)
    if isinstance(number, float):
        raise InvalidValueError(f"{literal!r} lies outside the range of {type_}")
    if number.denominator != 1:
        raise InvalidValueError(f"{literal!r} lies between two values of {type_}; round it first")
    whole = number.numerator
    if not (abs(whole) < 10**type_.precision if type_.precision else type_.dtype.holds(whole)):
        raise InvalidValueError(f"{literal!r} lies outside the range of {type_}")
    return whole


def exact_number(type_: ColumnType, literal: Any) -> Any:
    """A literal in the units of the stored numbers: a `Fraction`, or a float if they are floats.

    What is infinite or NaN, or beyond the range of any column, is always a float. An integer that a
    float would round stays an `int`.
    """
    if not type_.is_flat or type_.kind == "null":
        raise InvalidTypeError(f"{type_} has no literals; got {literal!r}")
    if type_.unit is not None:
        return Fraction(_nanoseconds(literal, type_), _NANOSECONDS[type_.unit])
    if isinstance(literal, np.timedelta64) or not isinstance(
        literal, Real | Decimal | str | np.bool_
    ):
        raise InvalidTypeError(f"a literal of {type_} is a number or its text; got {literal!r}")
    if type_.dtype.is_float:
        near = _float(literal)
        is_long = 2**53 <= abs(near) < math.inf
        return int(literal) if is_long and isinstance(literal, Integral) else near
    if type_.scale is None and isinstance(literal, float | np.floating) and literal.is_integer():
        return Fraction(int(literal))  # A large one prints as another integer.

    return _fraction(literal) * Fraction(10) ** (type_.scale or 0)


def as_bytes(literal: Any, type_: ColumnType) -> bytes:
    if not isinstance(literal, str | bytes | bytearray):
        raise InvalidTypeError(f"a literal of {type_.kind} is a str or bytes; got {literal!r}")
    return literal.encode(errors="surrogatepass") if isinstance(literal, str) else bytes(literal)


def text_value(kind: str, data: bytes) -> str | bytes:
    return data.decode(errors="replace") if kind == "string" else data


def _float(literal: Any) -> float:
    try:
        return float(literal)
    except OverflowError:
        return math.inf if literal > 0 else -math.inf
    except ValueError:
        raise InvalidValueError(f"{literal!r} is not a number") from None


def _fraction(literal: Any) -> Fraction | float:
    """A float counts as the decimal that it prints as, so 0.05 is five hundredths."""
    if isinstance(literal, Integral | np.bool_):
        return Fraction(int(literal))
    if isinstance(literal, Rational):
        return Fraction(literal)
    try:
        number = Decimal(str(literal))
    except InvalidOperation:
        raise InvalidValueError(f"{literal!r} is not a number") from None
    if number.is_nan():
        return math.nan
    if number.is_infinite() or (number and number.adjusted() > _WIDEST_EXPONENT):
        return math.copysign(math.inf, number)
    if number and number.adjusted() < -_WIDEST_EXPONENT:
        return Fraction(-1 if number < 0 else 1, 10**_WIDEST_EXPONENT)
    return Fraction(number)


def _nanoseconds(literal: Any, type_: ColumnType) -> int:
    """The nanoseconds since the epoch, or since midnight, or of a duration."""
    if type_.kind == "duration":
        return _of_duration(literal, type_)

    if isinstance(literal, str):
        literal = _parsed(literal, type_)
    if isinstance(literal, np.timedelta64 if type_.kind == "time" else np.datetime64):
        return _of_numpy(literal)
    if not isinstance(literal, time if type_.kind == "time" else date):
        kinds = "a datetime.time" if type_.kind == "time" else "a date, a datetime"
        raise InvalidTypeError(f"a literal of {type_} is {kinds} or ISO text; got {literal!r}")
    if isinstance(literal, time):
        moment = datetime.combine(_EPOCH, literal)
    else:
        moment = literal if isinstance(literal, datetime) else datetime.combine(literal, time())
    if type_.zone is None and moment.tzinfo is not None:
        raise InvalidValueError(f"{type_} has no time zone, and {literal!r} has one")
    if type_.zone is not None and moment.tzinfo is None:
        moment = moment.replace(tzinfo=_zone(type_.zone))
        if moment.utcoffset() != moment.replace(fold=1 - moment.fold).utcoffset():
            raise InvalidValueError(
                f"in {type_.zone} the clocks skip or repeat {literal}; give its offset"
            )
    epoch = _EPOCH.replace(tzinfo=moment.tzinfo and UTC)
    # pandas keeps the nanoseconds of its timestamps in an attribute.
    return (moment - epoch) // _MICROSECOND * 1000 + int(getattr(literal, "nanosecond", 0))


def _of_duration(literal: Any, type_: ColumnType) -> int:
    if isinstance(literal, np.timedelta64):
        return _of_numpy(literal)
    if not isinstance(literal, timedelta):
        raise InvalidTypeError(f"a literal of {type_} is a timedelta; got {literal!r}")
    return literal // _MICROSECOND * 1000 + int(getattr(literal, "nanoseconds", 0))


def _parsed(text: str, type_: ColumnType) -> time | datetime:
    digits = text.partition(".")[2]
    if digits[:7].isdigit() and digits[6:].partition("+")[0].partition("-")[0].strip("0Z"):
        raise InvalidValueError(
            f"{text!r} is finer than microseconds; give a numpy.datetime64, in UTC"
        )
    try:
        return (time if type_.kind == "time" else datetime).fromisoformat(text)
    except ValueError:
        raise InvalidValueError(f"{text!r} is not a {type_.kind} in ISO 8601 form") from None


def _of_numpy(literal: Any) -> int:
    unit, _ = np.datetime_data(literal.dtype)
    if np.isnat(literal) or unit in ("ps", "fs", "as", "generic"):
        raise InvalidValueError(f"{literal!r} is no whole number of nanoseconds")
    unit = unit if unit in _NANOSECONDS else "s"
    return int(literal.astype(f"{literal.dtype.char}8[{unit}]").view("i8")) * _NANOSECONDS[unit]


def _zone(name: str) -> tzinfo:
    try:
        if name == "UTC" or name.startswith(("+", "-")):
            return datetime.strptime(name.replace("UTC", "Z"), "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise InvalidValueError(f"this system does not know the time zone {name!r}") from None


def python_value(type_: ColumnType, number: Any) -> Any:
    """Times that Python's classes cannot hold come as NumPy's."""
    if type_.strings is not None:
        return text_value(type_.strings.kind, type_.strings.items[number])
    if type_.kind == "decimal":
        return Decimal(f"{number}e{-(type_.scale or 0)}")
    if type_.unit is None:
        return number
    if type_.unit != "ns":
        with suppress(OverflowError):
            return _of_time(type_, number * _NANOSECONDS[type_.unit] // 1000 * _MICROSECOND)
    return numpy_values(type_, np.array(number))[()]


def numpy_values(type_: ColumnType, numbers: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """What an array of stored numbers means. A decimal's words lie along its second axis."""
    if type_.kind == "decimal":
        return np.array([python_value(type_, each) for each in integers_in(numbers)], object)
    if type_.unit is None:
        return numbers
    return numbers.astype(f"{'m' if type_.kind in ('time', 'duration') else 'M'}8[{type_.unit}]")


def integers_in(words: np.ndarray[Any, Any]) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little", signed=True) for row in words]


def _of_time(type_: ColumnType, since: timedelta) -> Any:
    if type_.kind == "duration":
        return since
    moment = _EPOCH + since
    if type_.kind != "timestamp":
        return moment.date() if type_.kind == "date" else moment.time()
    return moment.replace(tzinfo=UTC).astimezone(_zone(type_.zone)) if type_.zone else moment
