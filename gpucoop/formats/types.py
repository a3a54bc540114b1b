"""What the numbers of a column mean."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.errors import FormatError, InvalidTypeError, InvalidValueError
from gpucoop.formats.flatbuffers import Table, entry

PER_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
_UNITS = [*PER_SECOND, "D"]
_PRIMITIVES = [
    *(dtypes.integer(bits, signed=signed) for signed in (False, True) for bits in (8, 16, 32, 64)),
    *(dtypes.float16, dtypes.float32, dtypes.float64),
]
_BOOL, _PRIMITIVE, _DECIMAL, STRUCT, _EXTENSION = 2, 3, 4, 7, 9
_OTHERS = {1: "nulls", 5: "strings", 6: "bytes", STRUCT: "structs", 8: "lists", 10: "lists"}
_TIMES = {
    "date": {"D": dtypes.int32, "ms": dtypes.int64},
    "time": {"s": dtypes.int32, "ms": dtypes.int32, "us": dtypes.int64, "ns": dtypes.int64},
    "timestamp": dict.fromkeys(PER_SECOND, dtypes.int64),
}


@dataclass(frozen=True, repr=False)
class ColumnType:
    """Decimals are stored as unscaled integers, and times as counts of their unit."""

    dtype: DType
    kind: Literal["number", "decimal", "date", "time", "timestamp"] = "number"
    precision: int | None = None
    scale: int | None = None
    unit: str | None = None
    zone: str | None = None

    @classmethod
    def decimal(cls, precision: int, scale: int) -> "ColumnType":
        if not 1 <= precision <= 76 or not -128 <= scale <= precision:
            raise InvalidValueError(
                f"a decimal has 1 to 76 digits, and a scale from -128 up to their number; "
                f"got {precision} and {scale}"
            )
        return cls(dtypes.int64, "decimal", precision, scale)

    @classmethod
    def temporal(cls, kind: Any, unit: str, zone: str | None = None) -> "ColumnType":
        if not isinstance(unit, str) or not isinstance(zone, str | None):
            raise InvalidTypeError(f"a unit and a zone are strings; got {unit!r} and {zone!r}")
        if unit not in (units := _TIMES[kind]):
            raise InvalidValueError(f"the unit of a {kind} is {' or '.join(units)}; got {unit!r}")
        return cls(units[unit], kind, unit=unit, zone=zone)

    @classmethod
    def from_arrow(cls, arrow: Any) -> "ColumnType":
        import pyarrow as pa

        if pa.types.is_decimal(arrow):
            return cls.decimal(arrow.precision, arrow.scale)
        if pa.types.is_date(arrow):
            return cls.temporal("date", "D" if arrow == pa.date32() else "ms")
        if pa.types.is_time(arrow):
            return cls.temporal("time", arrow.unit)
        if pa.types.is_timestamp(arrow):
            return cls.temporal("timestamp", arrow.unit, arrow.tz)
        for dtype in (dtypes.bool, *_PRIMITIVES):
            if arrow == pa.from_numpy_dtype(dtype.dtype):
                return cls(dtype)
        raise NotNumericError(str(arrow))

    @property
    def words(self) -> int:
        """How many numbers make a value: more than one for a decimal of over 18 digits."""
        digits = self.precision or 0
        return 1 if digits <= 18 else 2 if digits <= 38 else 4

    def to_arrow(self) -> Any:
        import pyarrow as pa

        match self.kind:
            case "decimal":
                return (pa.decimal256 if self.words > 2 else pa.decimal128)(
                    self.precision, self.scale
                )
            case "date":
                return pa.date32() if self.unit == "D" else pa.date64()
            case "time":
                return (pa.time32 if self.dtype is dtypes.int32 else pa.time64)(self.unit)
            case "timestamp":
                return pa.timestamp(self.unit, self.zone)
        if self.dtype is dtypes.bfloat16:
            raise InvalidTypeError("Arrow has no type for bfloat16")
        return pa.from_numpy_dtype(np.dtype(self.dtype))

    def __repr__(self) -> str:
        details = (
            each for each in (self.precision, self.scale, self.unit, self.zone) if each is not None
        )
        return (
            repr(self.dtype)
            if self.kind == "number"
            else f"{self.kind}({', '.join(map(str, details))})"
        )


class NotNumericError(FormatError):
    """The message is what the column holds."""

    def explained(self, encodings: list[str], advice: str = "") -> FormatError:
        names = "".join(f", encoded as {name}" for name in encodings)
        return FormatError(
            f"only numbers, booleans, decimals and times decode; got {self.message}{names}{advice}"
        )


def primitive(number: int) -> ColumnType:
    return ColumnType(entry(_PRIMITIVES, number, "the primitive type"))


def read_type(union: Table) -> ColumnType:
    tag = union.number(0, "B")
    if tag == _BOOL:
        return ColumnType(dtypes.bool)
    if tag == _PRIMITIVE:
        return primitive(union.table(1).number(0, "B"))
    if tag == _DECIMAL:
        return ColumnType.decimal(union.table(1).number(0, "B"), union.table(1).number(1, "b"))
    if tag == _EXTENSION:
        return _read_extension(union.table(1))
    raise NotNumericError(_OTHERS.get(tag, f"values of type {tag}"))


def _read_extension(table: Table) -> ColumnType:
    name, metadata = table.text(0), bytes(table.bytes(2))
    if (kind := name.removeprefix("vortex.")) not in _TIMES:
        raise NotNumericError(name)
    unit = entry(_UNITS, entry(list(metadata[:1]), 0, "the unit"), "the unit")
    zone = metadata[3 : 3 + int.from_bytes(metadata[1:3], "little")].decode(errors="replace")
    return ColumnType.temporal(kind, unit, zone or None)
