"""Reads FlatBuffers with every offset checked, which that project's Python package does not do."""

import struct
from typing import Any

from gpucoop.errors import FormatError

_MOST_READINGS = 4


def _read(data: memoryview, layout: str, position: int) -> Any:
    if not 0 <= position <= len(data) - struct.calcsize(layout):
        raise FormatError(f"its metadata is corrupt: it points at byte {position} of {len(data)}")
    return struct.unpack_from(layout, data, position)[0]


class _Allowance:
    """Limits a walk: parts can share children, so that a few bytes could take any time to read."""

    def __init__(self, data: memoryview) -> None:
        self._left = _MOST_READINGS * len(data)

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise FormatError("its metadata is corrupt: it repeats itself")


class Table:
    """Fields go by their numbers. One that is absent is 0, or empty."""

    def __init__(
        self, data: memoryview, pointer: int = 0, allowance: _Allowance | None = None
    ) -> None:
        self._data, self._pointer, self._allowance = data, pointer, allowance or _Allowance(data)
        self._start = pointer + _read(data, "<I", pointer)
        self._vtable = self._start - _read(data, "<i", self._start)
        self._size = _read(data, "<H", self._vtable)

    def afresh(self) -> "Table":
        """The table with a new allowance, for another walk over all that lies below."""
        return Table(self._data, self._pointer)

    def _position(self, field: int) -> int:
        entry = 4 + 2 * field
        offset = _read(self._data, "<H", self._vtable + entry) if entry < self._size else 0
        return offset and int(self._start + offset)

    def number(self, field: int, code: str) -> int:
        position = self._position(field)
        return position and int(_read(self._data, f"<{code}", position))

    def table(self, field: int) -> "Table":
        if not (position := self._position(field)):
            raise FormatError("its metadata is corrupt: a part is missing")
        return Table(self._data, position, self._allowance)

    def _items(self, field: int, size: int) -> range:
        position = self._position(field)
        return self._vector_at(position, size) if position else range(0)

    def _vector_at(self, position: int, size: int) -> range:
        start = position + _read(self._data, "<I", position) + 4
        end = start + _read(self._data, "<I", start - 4) * size
        _read(self._data, "B", end - 1)
        self._allowance.spend(end - start)
        return range(start, end, size)

    def bytes(self, field: int, size: int = 1) -> memoryview:
        items = self._items(field, size)
        return self._data[items.start : items.stop]

    def structs(self, field: int, layout: str) -> list[tuple[int, ...]]:
        return list(
            struct.iter_unpack(f"<{layout}", self.bytes(field, struct.calcsize(f"<{layout}")))
        )

    def tables(self, field: int) -> list["Table"]:
        return [Table(self._data, position, self._allowance) for position in self._items(field, 4)]

    def text(self, field: int) -> str:
        return str(self.bytes(field), errors="replace")

    def texts(self, field: int) -> list[str]:
        strings = (self._vector_at(position, 1) for position in self._items(field, 4))
        return [str(self._data[each.start : each.stop], errors="replace") for each in strings]


def entry(entries: list[Any], number: int, thing: str) -> Any:
    if number >= len(entries):
        raise FormatError(f"its metadata is corrupt: it wants {thing} {number} of {len(entries)}")
    return entries[number]
