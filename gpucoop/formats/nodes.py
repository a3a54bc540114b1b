"""One node of a Vortex array, and the parts that several encodings have."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.encodings.base import Column, Patches
from gpucoop.encodings.mappings import Validity
from gpucoop.encodings.nodes import MOST_NODES, bits_type
from gpucoop.encodings.sources import Constant
from gpucoop.errors import FormatError
from gpucoop.formats import stored
from gpucoop.formats.blobs import Blob
from gpucoop.formats.flatbuffers import Table
from gpucoop.formats.protobuf import Message
from gpucoop.formats.stored import Buffer, checked
from gpucoop.formats.types import ColumnType, primitive

BOOL = ColumnType(dtypes.bool)

_ADVICE = {"vortex.pco": "; write the file with the default options, not the compact ones"}
_NULL, _SIGNED, _DECIMAL = 1, 3, 8
_SCALAR_FIELDS = {
    dtypes.bool: (2,),
    dtypes.float16: (10,),
    dtypes.float32: (5,),
    dtypes.float64: (6,),
}
_INTEGER_FIELDS = _SIGNED, 4, _DECIMAL


class Place(NamedTuple):
    """What a node's parent knows of it."""

    type: ColumnType
    length: int
    word: int = 0
    """Which 64 bits of a wide decimal are wanted."""


class Reader:
    """Hands out a node's children in order."""

    def __init__(
        self,
        blob: Blob,
        table: Table,
        place: Place,
        encodings: Mapping[str, Callable[["Reader"], Column]],
        root: "Reader | None" = None,
    ) -> None:
        self.place, self.length, self.dtype = place, place.length, bits_type(place.type.dtype)
        self.encoding = blob.encoding_of(table)
        self._blob, self._table, self._encodings = blob, table, encodings
        self._children = table.tables(2)[::-1]
        self._root, self._nodes_read = root or self, 0

    def as_root(self) -> "Reader":
        """Makes it count its nodes by itself, as a chunk does."""
        self._root = self
        return self

    def read(self) -> Column:
        self._root._nodes_read += 1
        if self._root._nodes_read > MOST_NODES:
            raise FormatError(f"a tree has at most {MOST_NODES} nodes")
        if self.encoding not in self._encodings:
            advice = _ADVICE.get(self.encoding, "")
            raise FormatError(f"the encoding {self.encoding} is not supported{advice}")
        column = self._encodings[self.encoding](self)
        if self.remaining or column.dtype is not self.dtype:
            raise FormatError(
                f"{self.encoding} has too many children, or is not for {self.place.type}"
            )
        return column

    @property
    def remaining(self) -> int:
        return len(self._children)

    def next_child(self, place: Place) -> "Reader":
        if not self._children:
            raise FormatError(f"{self.encoding} has too few children")
        return Reader(self._blob, self._children.pop(), place, self._encodings, self._root)

    def child(self, type_: ColumnType | None = None, length: int | None = None) -> Column:
        """Read the next child, which by default has the node's own type and length."""
        place = self.place if type_ is None else Place(type_, self.length)
        return self.next_child(place if length is None else place._replace(length=length)).read()

    @property
    def parameters(self) -> bytes:
        return bytes(self._table.bytes(1))

    def metadata(self, fields: int) -> Message:
        return Message(self.parameters, range(1, fields + 1))

    def contents(self) -> bytes:
        return self._blob.bytes_of(self._table)

    def buffer(self, dtype: DType, first: int = 0, step: int = 1) -> Buffer:
        return self._blob.buffer_of(self._table, dtype, first, step)

    def scalar(self, data: bytes) -> int | None:
        """The bits of a value of the node's type; None for a null."""
        message = Message(data, (_NULL, *_SCALAR_FIELDS.get(self.dtype, _INTEGER_FIELDS)))
        if len(message) != 1:
            raise FormatError(f"{self.encoding} has a scalar of {len(message)} fields")
        ((field, value),) = message.items()
        if isinstance(value, bytes):
            value = int.from_bytes(value, "little", signed=field == _DECIMAL)
        elif field == _SIGNED:
            value = value >> 1 ^ -(value & 1)
        return None if field == _NULL else (value >> 64 * self.place.word) % 2**self.dtype.bits

    def patches(
        self, metadata: Message, field: int, type_: ColumnType | None = None
    ) -> Patches | None:
        if field not in metadata:
            return None
        message = Message(metadata.data(field), range(1, 7))
        count = message.number(1)
        rows, values = self.child(primitive(message.number(3)), count), self.child(type_, count)
        if 5 in message:  # Their index is optional and unchecked, so we build our own.
            self.next_child(self.place)
        return stored.patches(rows, values, message.number(2))

    def under_validity(self, column: Column) -> Column:
        """Takes the last child, if one is left."""
        return with_validity(column, self.child(BOOL)) if self.remaining else column


def with_validity(column: Column, valid: Column) -> Column:
    is_always = isinstance(valid, Constant) and valid.value
    return column if is_always else checked(Validity(column.dtype, column, valid))
