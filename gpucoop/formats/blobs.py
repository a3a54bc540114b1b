"""Serialized Vortex arrays: buffers, and a tree of nodes that name their encodings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import DType
from gpucoop.errors import FormatError
from gpucoop.formats.alike import Bytes, Numbers, Octets, numbers_at, same
from gpucoop.formats.flatbuffers import Table, entry
from gpucoop.formats.stored import Arrays

_DESCRIPTOR = np.dtype([("padding", "u2"), ("alignment", "u1"), ("coding", "u1"), ("size", "u4")])


class Buffers(NamedTuple):
    """A buffer of each chunk, as a range of the bytes that they all lie in."""

    data: Octets
    address: int
    starts: Numbers
    sizes: Numbers

    @classmethod
    def within(cls, data: Octets, starts: Numbers, sizes: Numbers) -> "Buffers":
        return cls(data, data.ctypes.data, starts, sizes)

    def at(self, starts: Numbers, sizes: Numbers) -> "Buffers":
        return Buffers(self.data, self.address, starts, sizes)

    def of(self, dtype: DType) -> Arrays:
        lengths, rest = np.divmod(self.sizes, dtype.itemsize)
        if np.count_nonzero(rest):
            size = self.sizes[rest.argmax()]
            raise FormatError(f"a buffer of {size} bytes holds no whole {dtype} values")
        return Arrays(self.address + self.starts, lengths, dtype)

    def contents(self) -> Bytes:
        return Bytes.at(self.data, self.starts, same(self.sizes))

    def in_chunk(self, number: int) -> Octets:
        return self.data[self.starts[number] :][: self.sizes[number]]


class Blobs:
    """The arrays of chunks that are described alike."""

    def __init__(self, whole: Buffers, encodings: Sequence[str]) -> None:
        data, _, starts, sizes = self._whole = whole
        length = same(numbers_at(data, "I", starts + sizes - 4)) if sizes.min() >= 4 else None
        if length is None or length + 4 > sizes.min():
            raise FormatError("an array is corrupt: its description lies outside it")
        description = Table(Bytes.at(data, starts + sizes - 4 - length, length))
        self.root, self.count, self._encodings = description.table(0), len(starts), encodings
        places = description.bytes(1, _DESCRIPTOR.itemsize).records(_DESCRIPTOR)
        self._sizes = places["size"].astype(np.int64)
        ends = (self._sizes + places["padding"]).cumsum(axis=1)
        if places["coding"].any() or (ends[:, -1:] > sizes[:, None] - 4 - length).any():
            raise FormatError("an array has a buffer that is compressed, or lies outside it")
        self._starts = starts[:, None] + ends - self._sizes
        self.made: list[np.ndarray[Any, Any]] = []
        """The arrays that the trees have besides the buffers."""
        self.expansions: list[Callable[[], None]] = []
        """What fills some of those. It is left until the chunks are known to be alike."""
        self.expanded: set[str] = set()
        """The encodings that those functions undo."""

    def encoding_of(self, node: Table) -> str:
        name: str = entry(self._encodings, node.number(0, "H"), "the encoding")
        return name

    def buffer(self, number: int) -> Buffers:
        entry(self._sizes[0], number, "the buffer")
        return self._whole.at(self._starts[:, number], self._sizes[:, number])

    def holding(self, rows: np.ndarray[Any, Any], dtype: DType) -> Arrays:
        """A matrix as an array for each chunk, or a row as one for all."""
        self.made.append(matrix := np.atleast_2d(np.ascontiguousarray(rows, dtype.dtype)))
        starts = np.arange(len(matrix)) * matrix[0].nbytes if len(matrix) > 1 else 0
        return Arrays(matrix.ctypes.data + starts, matrix.shape[1], dtype)
