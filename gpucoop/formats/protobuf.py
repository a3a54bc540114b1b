"""Reads the few small Protocol Buffers messages that hold an encoding's parameters."""

from collections.abc import Container, Iterator

from gpucoop.errors import FormatError

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value % 2**64, position + count + 1
    raise FormatError("its metadata is corrupt: a number does not end")


def varints(data: bytes) -> Iterator[int]:
    position = 0
    while position < len(data):
        value, position = _varint(data, position)
        yield value


class Message(dict[int, int | bytes]):
    """A message, as a dict from field numbers to contents. An absent field is 0, or empty."""

    def __init__(self, data: bytes, known: Container[int]) -> None:
        """An unknown field might change what the others mean, so it is refused."""
        position = 0
        while position < len(data):
            tag, position = _varint(data, position)
            field, wire = divmod(tag, 8)
            if field not in known or wire not in (_VARINT, _SIZED, *_FIXED_BYTES):
                raise FormatError(
                    f"its metadata has the unknown field {field}, of wire type {wire}"
                )
            if wire == _VARINT:
                self[field], position = _varint(data, position)
                continue
            size, start = (
                _varint(data, position) if wire == _SIZED else (_FIXED_BYTES[wire], position)
            )
            self[field], position = data[start : start + size], start + size
        if position > len(data):
            raise FormatError("its metadata is corrupt: a field does not end")

    def number(self, field: int) -> int:
        if not isinstance(value := self.get(field, 0), int):
            raise FormatError(f"its metadata is corrupt: field {field} is no number")
        return value

    def data(self, field: int) -> bytes:
        if isinstance(value := self.get(field, b""), int):
            raise FormatError(f"its metadata is corrupt: field {field} is a number")
        return value
