"""A Vortex file: its footer, which says where its segments lie."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gpucoop.errors import FormatError
from gpucoop.formats.alike import Bytes, Numbers
from gpucoop.formats.flatbuffers import Table, Tables, entry
from gpucoop.formats.reader import Reader

_MAGIC = b"VTXF"
_ENDING = struct.Struct("<HH4s")
_SEGMENT = np.dtype("u8, u4, u1, u1, u2")


class Readable(Protocol):
    def read_into(self, memory: memoryview, offset: int) -> None: ...

    def check(self) -> None:
        """Raise an error if the bytes that were read may not be the original ones."""


class Segments(NamedTuple):
    """Where some serialized arrays lie."""

    reader: Readable
    encodings: Sequence[str]
    offsets: Numbers
    sizes: Numbers


class File:
    def __init__(self, path: str | bytes, *, stays_open: bool = True) -> None:
        self._reader = Reader(path, stays_open=stays_open)
        self.size = self._reader.size
        postscript = self._postscript()
        type_, layout, footer = (self._part(postscript.table(n)) for n in (0, 1, 3))
        self.type, self.layout = Table(Bytes.of(type_)), Tables.root(np.frombuffer(layout, "u1"))
        lists = Table(Bytes.of(footer))
        self._encodings, self.layouts = ([each.text(0) for each in lists.tables(n)] for n in (0, 1))
        self._places = lists.bytes(2, _SEGMENT.itemsize).records(_SEGMENT)[0]
        if self._places["f1"].sum() > self.size:
            raise FormatError("it is corrupt: its segments are larger than it is")

    def _read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset <= self.size - size:
            raise _truncated(offset, size)
        self._reader.read_into(memoryview(data := bytearray(size)), offset)
        self._reader.check()
        return bytes(data)

    def _postscript(self) -> Table:
        if self.size < len(_MAGIC) + _ENDING.size or self._read(0, len(_MAGIC)) != _MAGIC:
            raise FormatError("it is no Vortex file")
        end = self.size - _ENDING.size
        version, size, magic = _ENDING.unpack(self._read(end, _ENDING.size))
        if magic != _MAGIC:
            raise FormatError("it is truncated: it does not end as a Vortex file does")
        if version != 1:
            raise FormatError(f"only version 1 of the format is supported; got {version}")
        return Table(Bytes.of(self._read(end - size, size)))

    def _part(self, place: Table) -> bytes:
        return self._read(place.number(0, "Q"), place.number(1, "I"))

    def segments(self, numbers: Numbers) -> Segments:
        entry(range(len(self._places)), numbers.max(), "the segment")
        offsets, sizes, _, compression, encryption = (
            self._places[f"f{n}"][numbers] for n in range(5)
        )
        if compression.any() or encryption.any():
            raise FormatError("compressed and encrypted segments are not supported")
        if (is_outside := offsets > self.size - sizes.astype(np.uint64)).any():
            raise _truncated(offsets[is_outside][0], sizes[is_outside][0])
        return Segments(self._reader, self._encodings, offsets.astype("i8"), sizes.astype("i8"))


def _truncated(offset: int, size: int) -> FormatError:
    return FormatError(f"it is truncated or corrupt: it has no {size} bytes at {offset}")
