"""What the values of a column mean."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.encodings.nodes import MOST_LEVELS
from gpucoop.errors import FormatError, InvalidTypeError, InvalidValueError
from gpucoop.formats.flatbuffers import Table, entry

PER_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
_UNITS = [*PER_SECOND, "D"]
_PRIMITIVES = [
    *(dtypes.integer(bits, signed=signed) for signed in (False, True) for bits in (8, 16, 32, 64)),
    *(dtypes.float16, dtypes.float32, dtypes.float64),
]
_NULL, _BOOL, PRIMITIVE, DECIMAL, _STRING, _BINARY, STRUCT, LIST, EXTENSION = range(1, 10)
_FIXED_SIZE_LIST, _VARIANT, MAP = 10, 11, 13
_TIMES = {
    "date": {"D": dtypes.int32, "ms": dtypes.int64},
    "time": {"s": dtypes.int32, "ms": dtypes.int32, "us": dtypes.int64, "ns": dtypes.int64},
    "timestamp": dict.fromkeys(PER_SECOND, dtypes.int64),
    "duration": dict.fromkeys(PER_SECOND, dtypes.int64),
}
_TEXTS = ("string", "binary")


class SortedStrings:
    """Distinct strings in the order of their bytes. Kernels are compiled for them by a digest."""

    def __init__(self, strings: Iterable[bytes], kind: str) -> None:
        self.items, self.kind = sorted(set(strings)), kind
        self.data, self.offsets = b"".join(self.items), np.cumsum([0, *map(len, self.items)])
        self._digest = hashlib.sha256(self.offsets.tobytes() + self.data).hexdigest()

    def interned(self) -> "SortedStrings":
        """The one object with these strings, which `named` finds for as long as it lives."""
        return _interned.setdefault(repr(self), self)

    @staticmethod
    def named(name: str) -> "SortedStrings":
        return _interned[name]

    def place(self, string: bytes) -> float:
        """A string's number. One that is not there lies halfway between its neighbours."""
        number = bisect_left(self.items, string)
        return number if self.items[number : number + 1] == [string] else number - 0.5

    def __repr__(self) -> str:
        return f"{len(self.items)} of {self.kind} {self._digest}"

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SortedStrings) and repr(self) == repr(other)


_interned = WeakValueDictionary[str, SortedStrings]()


@dataclass(frozen=True, repr=False)
class ColumnType:
    """Decimals are stored as unscaled integers, and times as counts of their unit."""

    dtype: Any
    """The `DType` of the decoded `values`. None for a list of any size, a map or a struct."""
    kind: str = "number"
    precision: int | None = None
    scale: int | None = None
    unit: str | None = None
    zone: str | None = None
    fields: tuple[tuple[str, "ColumnType"], ...] = ()
    """The names and types of a struct's fields. A list or a map has one, for its elements."""
    size: int | None = None
    extension: str | None = None
    """One of "uuid", "json" and "variant", for the lists, strings or structs that hold those."""
    strings: SortedStrings | None = None
    """What codes stand for."""

    _advice_as_argument = "Pass a column as it is, or the .values and .validity of a decoded one"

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
    def list_of(cls, element: "ColumnType", size: int | None = None) -> "ColumnType":
        if size is None:
            return cls(None, "list", fields=(("item", element),))
        dtype = element.dtype if element.is_flat or element.size is not None else None
        return cls(dtype, "fixed_size_list", fields=(("item", element),), size=size)

    @classmethod
    def struct(cls, fields: Iterable[tuple[str, "ColumnType"]]) -> "ColumnType":
        if len(dict(listed := tuple(fields))) < len(listed):
            raise FormatError("the fields of a struct must each have a name of their own")
        return cls(None, "struct", fields=listed)

    @classmethod
    def map_of(cls, key: "ColumnType", value: "ColumnType") -> "ColumnType":
        return cls(None, "map", fields=(("entries", cls.struct([("key", key), ("value", value)])),))

    @classmethod
    def from_arrow(cls, arrow: Any) -> "ColumnType":
        import pyarrow as pa

        name, kinds = str(arrow).partition("[")[0], pa.types
        if kinds.is_decimal(arrow):
            return cls.decimal(arrow.precision, arrow.scale)
        if kinds.is_date(arrow):
            return cls.temporal("date", "D" if arrow == pa.date32() else "ms")
        if (kind := name.rstrip("2346")) in _TIMES:
            return cls.temporal(kind, arrow.unit, getattr(arrow, "tz", None))
        if kinds.is_struct(arrow):
            return cls.struct((each.name, cls.from_arrow(each.type)) for each in arrow)
        if kinds.is_map(arrow):
            return cls.map_of(*map(cls.from_arrow, (arrow.key_type, arrow.item_type)))
        if kinds.is_list(arrow) or kinds.is_fixed_size_list(arrow):
            return cls.list_of(cls.from_arrow(arrow.value_type), getattr(arrow, "list_size", None))
        numbers = (dtypes.bool, *_PRIMITIVES)
        others = _NAMED | {str(pa.from_numpy_dtype(each.dtype)): cls(each) for each in numbers}
        if name not in others:
            raise FormatError(f"values of {arrow} do not decode")
        return others[name]

    @property
    def is_text(self) -> bool:
        return self.kind in _TEXTS

    @property
    def is_flat(self) -> bool:
        """Whether a value is one number, or the words of one."""
        return self.kind not in _TEXTS and self.kind != "struct" and not self.fields

    @property
    def element(self) -> "ColumnType":
        return self.fields[0][1]

    @property
    def words(self) -> int:
        """How many numbers make a value: more than one for a decimal of over 18 digits."""
        digits = self.precision or 0
        return 1 if digits <= 18 else 2 if digits <= 38 else 4

    def __repr__(self) -> str:
        if self.kind == "number":
            return repr(self.dtype)
        if self.extension or self.kind == "map":
            return self.extension or "map({}, {})".format(*dict(self.element.fields).values())
        fields = (f"{name}: " * (self.kind == "struct") + repr(each) for name, each in self.fields)
        parts = *fields, self.size, self.precision, self.scale, self.unit, self.zone, self.strings
        details = ", ".join(str(each) for each in parts if each is not None)
        return f"{self.kind}({details})" if details else self.kind


PLAIN = {
    _NULL: ColumnType(dtypes.bool, "null"),
    _BOOL: ColumnType(dtypes.bool),
    _STRING: ColumnType(dtypes.uint8, "string"),
    _BINARY: ColumnType(dtypes.uint8, "binary"),
}
BINARY = PLAIN[_BINARY]
VARIANT = PLAIN[_VARIANT] = replace(
    ColumnType.struct((name, BINARY) for name in ("metadata", "value")),
    extension="variant",
)
_EXTENSIONS = {
    "uuid": replace(ColumnType.list_of(ColumnType(dtypes.uint8), 16), extension="uuid"),
    "json": replace(PLAIN[_STRING], extension="json"),
}
_NAMED = {
    "null": PLAIN[_NULL],
    "string_view": PLAIN[_STRING],
    "binary_view": BINARY,
    **{f"extension<arrow.{name}>": type_ for name, type_ in _EXTENSIONS.items()},
}
"""By the names of the Arrow types that Vortex gives for them."""


def primitive(number: int) -> ColumnType:
    return ColumnType(entry(_PRIMITIVES, number, "the primitive type"))


def fields_in(struct: Table) -> Iterable[tuple[str, Table]]:
    names, types = struct.texts(0), struct.tables(1)
    if len(names) != len(types) or len(set(names)) != len(names):
        raise FormatError("its columns must each have a type, and a name of their own")
    return zip(names, types, strict=True)


def read_type(union: Table, depth: int = 0) -> ColumnType:
    if depth > MOST_LEVELS:
        raise FormatError(f"a type has at most {MOST_LEVELS} levels")
    if (tag := union.number(0, "B")) in PLAIN:
        return PLAIN[tag]
    table = union.table(1)
    if tag == PRIMITIVE:
        return primitive(table.number(0, "B"))
    if tag == DECIMAL:
        return ColumnType.decimal(table.number(0, "B"), table.number(1, "b"))
    if tag == EXTENSION:
        return extension(table.text(0), bytes(table.bytes(2).shared()))
    if tag == STRUCT:
        return ColumnType.struct((name, read_type(t, depth + 1)) for name, t in fields_in(table))
    if tag in (LIST, _FIXED_SIZE_LIST):
        size = None if tag == LIST else table.number(1, "I")
        return ColumnType.list_of(read_type(table.table(0), depth + 1), size)
    if tag == MAP:
        return ColumnType.map_of(*(read_type(table.table(n), depth + 1) for n in (0, 1)))
    raise FormatError(f"values of Vortex's type {tag} do not decode")


def extension(name: str, metadata: bytes) -> ColumnType:
    if (kind := name.removeprefix("vortex.")) in _EXTENSIONS:
        return _EXTENSIONS[kind]
    if kind not in _TIMES:
        raise FormatError(f"values of {name} do not decode")
    unit = entry(_UNITS, entry(metadata, 0, "the unit"), "the unit")
    zone = metadata[3 : 3 + int.from_bytes(metadata[1:3], "little")].decode(errors="replace")
    return ColumnType.temporal(kind, unit, zone or None)
