"""A serialized Vortex array: buffers, and a tree of nodes that name their encodings."""

from typing import Any

import numpy as np

from gpucoop.builder.dtypes import DType
from gpucoop.errors import FormatError
from gpucoop.formats.flatbuffers import Table, entry
from gpucoop.formats.stored import Buffer

_LARGEST_SCALAR_BYTES = 64


class Blob:
    def __init__(self, data: bytes, encodings: list[str]) -> None:
        end = len(data) - 4
        start = end - int.from_bytes(data[-4:], "little")
        if not 0 <= start <= end:
            raise FormatError("an array is corrupt: its description lies outside it")
        description, self._encodings = Table(memoryview(data)[start:end]), encodings
        self.root = description.table(0)
        self._bytes: list[np.ndarray[Any, Any]] = []
        self._buffers: dict[tuple[int, DType, int, int], Buffer] = {}
        position = 0
        for padding, _, compression, size in description.structs(1, "HBBI"):
            position += padding + size
            if compression or position > start:
                raise FormatError("an array has a buffer that is compressed, or lies outside it")
            self._bytes.append(np.frombuffer(data, np.uint8, size, position - size))

    def encoding_of(self, node: Table) -> str:
        name: str = entry(self._encodings, node.number(0, "H"), "the encoding")
        return name

    def _number_of(self, node: Table) -> int:
        (number,) = entry(node.structs(3, "H"), 0, "the buffer")
        entry(self._bytes, number, "the buffer")
        return int(number)

    def bytes_of(self, node: Table) -> bytes:
        """The bytes of a node's scalar."""
        if len(data := self._bytes[self._number_of(node)]) > _LARGEST_SCALAR_BYTES:
            raise FormatError(f"an array is corrupt: it has a number of {len(data)} bytes")
        return data.tobytes()

    def buffer_of(self, node: Table, dtype: DType, first: int = 0, step: int = 1) -> Buffer:
        """Every so many elements of the node's buffer."""
        key = number, *_ = self._number_of(node), dtype, first, step
        if key not in self._buffers:
            data = self._bytes[number]
            if len(data) % (dtype.itemsize * step):
                raise FormatError(f"a buffer of {len(data)} bytes holds no whole {dtype} values")
            self._buffers[key] = Buffer(data.view(dtype.dtype)[first::step], dtype)
        return self._buffers[key]
