"""Reads FlatBuffers with every offset checked, which that project's Python package does not do."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from gpucoop.errors import FormatError
from gpucoop.formats.alike import Bytes, Numbers, Octets, counting, numbers_at, outside

_MOST_READINGS = 4


class _Allowance:
    """Limits a walk: parts can share children, so that a few bytes could take any time to read."""

    def __init__(self, size: int) -> None:
        self._left = _MOST_READINGS * size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise FormatError("its metadata is corrupt: it repeats itself")


class Table:
    """A table that all chunks have at one place. An absent field is 0, or empty."""

    def __init__(self, data: Bytes, pointer: int = 0, allowance: _Allowance | None = None) -> None:
        self._data, self._pointer = data, pointer
        self._allowance = allowance or _Allowance(len(data))
        self._start = pointer + data.shared_number("I", pointer)
        self._vtable = self._start - data.shared_number("i", self._start)
        self._size = data.shared_number("H", self._vtable)

    def afresh(self) -> "Table":
        """The table with a new allowance, for another walk over all that lies below."""
        return Table(self._data, self._pointer)

    def _position(self, field: int) -> int:
        entry = 4 + 2 * field
        offset = self._data.shared_number("H", self._vtable + entry) if entry < self._size else 0
        return offset and self._start + offset

    def number(self, field: int, code: str) -> int:
        position = self._position(field)
        return position and self._data.shared_number(code, position)

    def table(self, field: int) -> "Table":
        if not (position := self._position(field)):
            raise FormatError("its metadata is corrupt: a part is missing")
        return Table(self._data, position, self._allowance)

    def _items(self, field: int, size: int) -> range:
        position = self._position(field)
        return self._vector_at(position, size) if position else range(0)

    def _vector_at(self, position: int, size: int) -> range:
        start = position + self._data.shared_number("I", position) + 4
        end = start + self._data.shared_number("I", start - 4) * size
        if end > len(self._data):
            raise outside(end - 1, len(self._data))
        self._allowance.spend(end - start)
        return range(start, end, size)

    def bytes(self, field: int, size: int = 1) -> Bytes:
        """The bytes of a vector whose items have this size."""
        items = self._items(field, size)
        return self._data[items.start : items.stop]

    def numbers(self, field: int, code: str) -> list[int]:
        items = self._items(field, np.dtype(code).itemsize)
        return [self._data.shared_number(code, position) for position in items]

    def tables(self, field: int) -> list["Table"]:
        return [Table(self._data, position, self._allowance) for position in self._items(field, 4)]

    def text(self, field: int) -> str:
        return str(self.bytes(field).shared(), errors="replace")

    def texts(self, field: int) -> list[str]:
        strings = (self._vector_at(position, 1) for position in self._items(field, 4))
        return [str(self._data.shared(each.start, each.stop), errors="replace") for each in strings]


class Tables:
    """Many tables of one buffer, whose fields come as arrays."""

    def __init__(self, data: Octets, starts: Numbers, allowance: _Allowance) -> None:
        self.data, self._starts, self._allowance = data, starts, allowance
        # One before the start of the data wraps, to be found outside it.
        self._vtables = starts - numbers_at(data, "i", starts) & 2**62 - 1
        self._sizes = numbers_at(data, "H", self._vtables)

    @classmethod
    def root(cls, data: Octets) -> "Tables":
        return cls(data, numbers_at(data, "I", np.zeros(1, np.int64)), _Allowance(len(data)))

    def afresh(self) -> "Tables":
        (fresh := copy(self))._allowance = _Allowance(len(self.data))
        return fresh

    def __getitem__(self, which: Any) -> "Tables":
        return Tables(self.data, self._starts[which], self._allowance)

    def _positions(self, field: int) -> Numbers:
        is_listed = self._sizes > (entry := 4 + 2 * field)
        offsets = numbers_at(self.data, "H", self._vtables + entry * is_listed) * is_listed
        return (self._starts + offsets) * (offsets > 0)

    def numbers(self, field: int, code: str) -> Numbers:
        positions = self._positions(field)
        return numbers_at(self.data, code, positions) * (positions > 0)

    def vectors(self, field: int, size: int) -> tuple[Numbers, Numbers]:
        """Where the items of each table's vector start, and how many they are."""
        is_there = (positions := self._positions(field)) > 0
        starts = (positions + numbers_at(self.data, "I", positions)) * is_there + 4
        counts = numbers_at(self.data, "I", starts - 4) * is_there
        if (end := (starts + counts * size).max(initial=0)) > len(self.data):
            raise outside(end - 1, len(self.data))
        return starts, counts

    def item(self, field: int, number: int, thing: str) -> Numbers:
        """Where an item of four bytes lies in each table's vector."""
        starts, counts = self.vectors(field, 4)
        entry(range(counts.min(initial=number + 1)), number, thing)
        return starts + 4 * number

    def child(self, field: int, number: int, thing: str) -> "Tables":
        return self._pointed_at(self.item(field, number, thing))

    def children(self, field: int) -> tuple["Tables", Numbers]:
        """All tables of all vectors, and the table that each belongs to."""
        starts, counts = self.vectors(field, 4)
        self._allowance.spend(4 * counts.sum())
        parents, places = counting(counts)
        return self._pointed_at(starts[parents] + 4 * places), parents

    def _pointed_at(self, pointers: Numbers) -> "Tables":
        return Tables(self.data, pointers + numbers_at(self.data, "I", pointers), self._allowance)


def entry(entries: Sequence[Any], number: int, thing: str) -> Any:
    if number >= len(entries):
        raise FormatError(f"its metadata is corrupt: it wants {thing} {number} of {len(entries)}")
    return entries[number]
