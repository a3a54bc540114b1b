"""Reads FlatBuffers with every offset checked, which that project's Python package does not do."""

import struct
from typing import Any

from gpucoop.errors import FormatError


def _read(data: memoryview, layout: str, position: int) -> Any:
    if not 0 <= position <= len(data) - struct.calcsize(layout):
        raise FormatError(f"its metadata is corrupt: it points at byte {position} of {len(data)}")
    return struct.unpack_from(layout, data, position)[0]


class Table:
    """Fields go by their numbers. One that is absent is 0, or empty."""

    def __init__(self, data: memoryview, pointer: int = 0) -> None:
        self._data = data
        self._start = pointer + _read(data, "<I", pointer)
        self._vtable = self._start - _read(data, "<i", self._start)
        self._size = _read(data, "<H", self._vtable)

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
        return Table(self._data, position)

    def _items(self, field: int, size: int) -> range:
        if not (position := self._position(field)):
            return range(0)
        start = position + _read(self._data, "<I", position) + 4
        end = start + _read(self._data, "<I", start - 4) * size
        _read(self._data, "B", end - 1)
        return range(start, end, size)

    def bytes(self, field: int, size: int = 1) -> memoryview:
        items = self._items(field, size)
        return self._data[items.start : items.stop]

    def structs(self, field: int, layout: str) -> list[tuple[int, ...]]:
        return list(
            struct.iter_unpack(f"<{layout}", self.bytes(field, struct.calcsize(f"<{layout}")))
        )

    def tables(self, field: int) -> list["Table"]:
        return [Table(self._data, position) for position in self._items(field, 4)]

    def text(self, field: int) -> str:
        return _text(self.bytes(field))

    def texts(self, field: int) -> list[str]:
        starts = (at + _read(self._data, "<I", at) + 4 for at in self._items(field, 4))
        return [_text(self._data[at : at + _read(self._data, "<I", at - 4)]) for at in starts]


_LONGEST_NAME = 4096


def _text(data: memoryview) -> str:
    if len(data) > _LONGEST_NAME:
        raise FormatError(f"a name has at most {_LONGEST_NAME} bytes; got {len(data)}")
    return str(data, errors="replace")


def entry(entries: list[Any], number: int, thing: str) -> Any:
    if number >= len(entries):
        raise FormatError(f"its metadata is corrupt: it wants {thing} {number} of {len(entries)}")
    return entries[number]
