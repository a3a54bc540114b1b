"""A Vortex file: its footer, and the bytes of its segments when they are asked for."""

import struct

from gpucoop.errors import FormatError
from gpucoop.formats.blobs import Blob
from gpucoop.formats.flatbuffers import Table, entry
from gpucoop.formats.reader import Reader

_MAGIC = b"VTXF"
_ENDING = struct.Struct("<HH4s")


class File:
    def __init__(self, path: str | bytes) -> None:
        self._reader = Reader(path)
        self._size = self._reader.size
        postscript = self._postscript()
        self.type, self.layout, footer = (self._part(postscript.table(n)) for n in (0, 1, 3))
        self._encodings, self._layouts = (
            [each.text(0) for each in footer.tables(n)] for n in (0, 1)
        )
        self._segments = footer.structs(2, "QIBBH")
        if sum(size for _, size, *_ in self._segments) > self._size:
            raise FormatError("it is corrupt: its segments are larger than it is")
        self._blobs: dict[int, Blob] = {}

    def _read(self, offset: int, size: int) -> bytes:
        if (
            0 <= offset <= self._size - size
            and len(data := self._reader.read(offset, size)) == size
        ):
            return data
        raise FormatError(f"it is truncated or corrupt: it has no {size} bytes at {offset}")

    def _postscript(self) -> Table:
        if self._size < len(_MAGIC) + _ENDING.size or self._read(0, len(_MAGIC)) != _MAGIC:
            raise FormatError("it is no Vortex file")
        end = self._size - _ENDING.size
        version, size, magic = _ENDING.unpack(self._read(end, _ENDING.size))
        if magic != _MAGIC:
            raise FormatError("it is truncated: it does not end as a Vortex file does")
        if version != 1:
            raise FormatError(f"only version 1 of the format is supported; got {version}")
        return Table(memoryview(self._read(end - size, size)))

    def _part(self, place: Table) -> Table:
        return Table(memoryview(self._read(place.number(0, "Q"), place.number(1, "I"))))

    def kind_of(self, layout: Table) -> str:
        name: str = entry(self._layouts, layout.number(0, "H"), "the layout")
        return name

    def blob(self, number: int) -> Blob:
        """The array in a segment. It stays, for other words of its values and other devices."""
        if number not in self._blobs:
            offset, size, _, *coding = entry(self._segments, number, "the segment")
            if any(coding):
                raise FormatError("compressed and encrypted segments are not supported")
            self._blobs.setdefault(number, Blob(self._read(offset, size), self._encodings))
        return self._blobs[number]
