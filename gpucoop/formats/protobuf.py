"""Reads the few small Protocol Buffers messages that hold an encoding's parameters."""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from gpucoop.errors import FormatError
from gpucoop.formats.alike import Bytes, same
from gpucoop.trees import MOST_ROWS

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_VARINT, _GOES_ON = 10, 0x80
_SHIFTS = np.arange(_LONGEST_VARINT, dtype=np.uint64) * 7
_EMPTY = Bytes.of(b"")


def _varint(data: Bytes, start: int) -> tuple[Any, int]:
    """An int, or an array of uint64 if it differs between the chunks; and where it ends."""
    value = 0
    for place in range(start, min(start + _LONGEST_VARINT, len(data))):
        (byte,) = data.shared(place, place + 1, _GOES_ON)
        value |= (byte & 0x7F) << 7 * (place - start)
        if byte < _GOES_ON:
            if (own := data[start : place + 1]).varies:
                return ((own.matrix & 0x7F) << _SHIFTS[: len(own)]).sum(axis=1), place + 1
            return value % 2**64, place + 1
    raise FormatError("its metadata is corrupt: a number does not end")


def _shared_varint(data: Bytes, start: int) -> tuple[int, int]:
    if start < len(data) and (byte := data.shared_number("B", start)) < _GOES_ON:
        return byte, start + 1
    value, stop = _varint(data, start)
    return same(value), stop


def varints(data: Bytes) -> Iterator[Any]:
    position = 0
    while position < len(data):
        value, position = _varint(data, position)
        yield value


class Message(dict[int, list[Any]]):
    """A message, as a dict from field numbers to their values. An absent field is 0, or empty."""

    def __init__(self, data: Bytes, known: Container[int]) -> None:
        """An unknown field might change what the others mean, so it is refused."""
        position = 0
        while position < len(data):
            tag, position = _shared_varint(data, position)
            field, wire = divmod(tag, 8)
            if field not in known or wire not in (_VARINT, _SIZED, *_FIXED_BYTES):
                raise FormatError(
                    f"its metadata has the unknown field {field}, of wire type {wire}"
                )
            if wire == _VARINT:
                value, position = _varint(data, position)
            else:
                is_sized = wire == _SIZED
                size, start = _shared_varint(data, position) if is_sized else (0, position)
                position = start + _FIXED_BYTES.get(wire, size)
                value = data[start : min(position, len(data))]
            self.setdefault(field, []).append(value)
        if position > len(data):
            raise FormatError("its metadata is corrupt: a field does not end")

    def number(self, field: int) -> Any:
        """A size, for each chunk or for all. It is so small that sums of a few cannot overflow."""
        if isinstance(value := self.get(field, [0])[-1], Bytes):
            raise FormatError(f"its metadata is corrupt: field {field} is no number")
        if (largest := value if isinstance(value, int) else value.max()) > MOST_ROWS:
            raise FormatError(f"its metadata is corrupt: field {field} is {largest}")
        return value if isinstance(value, int) else value.view(np.int64)

    def shared(self, field: int) -> int:
        return int(same(self.number(field)))

    def repeated(self, field: int) -> list[Bytes]:
        if not all(isinstance(each, Bytes) for each in self.get(field, [])):
            raise FormatError(f"its metadata is corrupt: field {field} is a number")
        return self.get(field, [])

    def data(self, field: int) -> Bytes:
        return [_EMPTY, *self.repeated(field)][-1]
