"""One node of a Vortex array, and the parts that several encodings have."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from gpucoop.builder import dtypes
from gpucoop.encodings.base import Column, Patches
from gpucoop.encodings.nodes import MOST_LEVELS, Number, bits_type
from gpucoop.encodings.sources import Constant
from gpucoop.errors import FormatError
from gpucoop.formats import forms, scalars, stored
from gpucoop.formats.alike import Bytes, same
from gpucoop.formats.blobs import Blobs, Buffers
from gpucoop.formats.flatbuffers import Table, entry
from gpucoop.formats.forms import Form
from gpucoop.formats.protobuf import Message
from gpucoop.formats.types import ColumnType, primitive

BOOL = ColumnType(dtypes.bool)

Function: TypeAlias = Callable[["Reader"], Form]


class _Encoding(NamedTuple):
    read: Function
    suits: Callable[[ColumnType], object]


_ENCODINGS: dict[str, _Encoding] = {}


def _is_one_number(type_: ColumnType) -> bool:
    return type_.is_flat and type_.words == 1


def is_primitive(type_: ColumnType) -> bool:
    return _is_one_number(type_) and type_.dtype.bits > 1


def of_any_type(type_: ColumnType) -> bool:
    return True


def reads(
    name: str, suits: Callable[[ColumnType], object] = _is_one_number
) -> Callable[[Function], Function]:
    """Makes a function the reader of an encoding, for the types that this suits."""
    return lambda function: _ENCODINGS.setdefault(name, _Encoding(function, suits)).read


class Reader:
    """Hands out a node's children in order. Its type and its length come down from its parent."""

    def __init__(
        self, blobs: Blobs, table: Table, type_: ColumnType, length: Number, depth: int = 0
    ) -> None:
        if depth > 2 * MOST_LEVELS:
            raise FormatError(f"a tree has at most {MOST_LEVELS} levels")
        self.blobs, self.type, self.length = blobs, type_, length
        self.dtype = type_.dtype and bits_type(type_.dtype)
        self.encoding = blobs.encoding_of(table)
        self._table, self._depth, self._children = table, depth, table.tables(2)[::-1]

    def read(self) -> Form:
        if (encoding := _ENCODINGS.get(self.encoding)) is None:
            raise FormatError(f"the encoding {self.encoding} is not supported")
        form = encoding.read(self) if encoding.suits(self.type) else None
        if form is None or (self.type.is_flat and forms.first_tree(form).dtype is not self.dtype):
            raise FormatError(f"{self.encoding} is not for {self.type}")
        if self.remaining:
            raise FormatError(f"{self.encoding} has too many children")
        return form

    @property
    def remaining(self) -> int:
        return len(self._children)

    def next_child(self, type_: ColumnType | None = None, length: Number = None) -> "Reader":
        """By default it has the node's own type and length."""
        if not self._children:
            raise FormatError(f"{self.encoding} has too few children")
        place = type_ or self.type, self.length if length is None else length
        return Reader(self.blobs, self._children.pop(), *place, self._depth + 1)

    def child(self, type_: ColumnType | None = None, length: Number = None) -> Form:
        return self.next_child(type_, length).read()

    def integers(self, metadata: Message, field: int, length: Number = None) -> Column:
        """The next child, whose type is in a field of the metadata."""
        child: Column = self.child(primitive(metadata.shared(field)), length)
        return child

    @property
    def parameters(self) -> Bytes:
        return self._table.bytes(1)

    def metadata(self, fields: int) -> Message:
        return Message(self.parameters, range(1, fields + 1))

    def buffers(self) -> list[Buffers]:
        return list(map(self.blobs.buffer, self._table.numbers(3, "H")))

    def buffer(self, number: int = 0) -> Buffers:
        found: Buffers = entry(self.buffers(), number, "the buffer")
        return found

    def scalar(self, data: Bytes) -> Number:
        """The bits of a number of the node's type, where a null stands for 0."""
        return (scalars.number(self.type, data) or [0])[0]

    def replacements(
        self, message: Message, type_: ColumnType | None = None
    ) -> tuple[Callable[[Column], Patches | None], Form]:
        """What makes patches of a tree of values, and the form of those."""
        rows = self.integers(message, 3, message.number(1))
        values = self.child(type_, message.number(1))
        if 5 in message:  # Their index is optional and unchecked, so we build our own.
            self.next_child()
        return lambda tree: stored.patches(rows, tree, message.number(2)), values

    def patches(self, metadata: Message, field: int, type_: ColumnType | None = None) -> Any:
        if field not in metadata:
            return None
        patches_of, values = self.replacements(patches_in(metadata, field), type_)
        return patches_of(values)

    def validity(self) -> Column | None:
        """Takes the last child, if one is left. None if all rows are valid."""
        valid = self.child(BOOL) if self.remaining else None
        return None if isinstance(valid, Constant) and same(valid.value) else valid

    def under_validity(self, form: Form) -> Form:
        valid = self.validity()
        return form if valid is None else forms.masked(form, valid)


def patches_in(metadata: Message, field: int) -> Message:
    return Message(metadata.data(field), range(1, 7))
