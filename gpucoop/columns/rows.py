"""The rows of a column: a source, and which of its rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gpucoop.columns.batches import Batch
from gpucoop.columns.built import Built, Chunk
from gpucoop.columns.loading import load
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.segments import stored_bytes
from gpucoop.columns.sources import Joined, Mapped, Placement, Read, Source
from gpucoop.formats import forms
from gpucoop.formats.forms import Form
from gpucoop.formats.nodes import BOOL
from gpucoop.formats.types import ColumnType
from gpucoop.locks import once
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayView

BATCH_ROWS, BATCH_BYTES = 2**26, 2**29


class Whole:
    """A whole column, which its slices share. Its type and source are found at their first use."""

    def __init__(
        self,
        length: int,
        type_: Callable[[], ColumnType],
        source: Callable[[], Source],
        borrowed: Iterable[ArrayView] = (),
        origin: "Whole | None" = None,
    ) -> None:
        self.length, self.type, self.source = length, once(type_), once(source)
        self.borrowed = list(borrowed)
        """The device arrays that it is made of."""
        self.origin = origin
        """The column that its rows are picked from, if any, which numbers its strings."""
        self.strings: Any = None
        """Its distinct strings, once they have been numbered."""
        self._fields: dict[int, Whole] = {}

    def field(self, number: int) -> "Whole":
        """Of a struct: which rows are there for 0, and else the field before that number."""
        if number not in self._fields:
            type_ = self.type().fields[number - 1][1] if number else BOOL
            parts = lambda: type_, lambda: self.source().field(number)
            origin = self.origin and self.origin.field(number)
            self._fields.setdefault(number, Whole(self.length, *parts, self.borrowed, origin))
        return self._fields[number]

    def rows(self) -> "Rows":
        return Rows(self, Ranges.of(0, self.length), set())


class Rows(NamedTuple):
    whole: Whole
    ranges: Ranges
    kept: set[Any]
    """Keeps the memory of what has been loaded for these rows, and for their slices."""

    @classmethod
    def of(
        cls, type_: ColumnType, source: Source, length: int, borrowed: Iterable[ArrayView] = ()
    ) -> "Rows":
        return Whole(length, lambda: type_, lambda: source, borrowed).rows()

    @classmethod
    def built(
        cls, type_: ColumnType, chunks: Iterable[Form], borrowed: Iterable[ArrayView] = ()
    ) -> "Rows":
        source = Built(list(map(Chunk, chunks)))
        return cls.of(type_, source, sum(chunk.length for chunk in source.chunks), borrowed)

    @classmethod
    def joining(cls, parts: Sequence["Rows"]) -> "Rows":
        """Whole columns of built chunks become one list of those, which is quicker."""
        sources: list[Any] = [part.whole.source() for part in parts]
        are_whole = all(part.length == part.whole.length for part in parts)
        if are_whole and all(isinstance(each, Built) for each in sources):
            source: Source = Built([chunk for each in sources for chunk in each.chunks])
        else:
            source = Joined(
                [(each, part.ranges) for each, part in zip(sources, parts, strict=True)]
            )
        borrowed = (view for part in parts for view in part.whole.borrowed)
        return cls.of(parts[0].type, source, sum(part.length for part in parts), borrowed)

    @property
    def length(self) -> int:
        return self.ranges.length

    @property
    def type(self) -> ColumnType:
        return self.whole.type()

    def within(self, ranges: Ranges) -> "Rows":
        return self._replace(ranges=self.ranges.within(ranges))

    def afresh(self) -> "Rows":
        """The same rows. What is loaded for them goes when they do."""
        return self._replace(kept=set())

    def field(self, number: int) -> "Rows":
        return self._replace(whole=self.whole.field(number))

    def fields(self) -> list["Rows"]:
        return list(map(self.field, range(1 + len(self.type.fields))))

    def presence(self) -> "Rows":
        """A column of booleans that has the nulls of these strings, lists or structs."""
        if self.type.kind == "struct":
            return self.field(0)
        source = Mapped(self.whole.source(), forms.presence)
        return self._replace(
            whole=Rows.of(BOOL, source, self.whole.length, self.whole.borrowed).whole
        )

    def reads(self) -> Iterator[Read]:
        if self.type.kind == "struct":
            return (read for each in self.fields() for read in each.reads())
        return self.whole.source().reads(self.ranges)

    def batches(self, device: Device | None) -> tuple[list[Batch], list[Any]]:
        """The chunks of any type but a struct, on a device or on the host.

        Also gives the memory that only these batches need.
        """
        load(self.reads(), self.kept, device)
        placement = Placement(device, [])
        return list(self.whole.source().batches(self.ranges, placement)), placement.memory


def bytes_to_read(columns: Iterable[Rows]) -> int:
    return stored_bytes(read for rows in columns for read in rows.reads())


def in_batches(
    columns: Sequence[Rows], length: int, most_rows: int = BATCH_ROWS, most_bytes: int = BATCH_BYTES
) -> Iterator[Ranges]:
    """Runs of the rows of some equally long columns, each of which takes few enough bytes.

    A chunk is read whole, so if those of one row are too large, a run may take twice that.
    """

    def size(count: int) -> int:
        return bytes_to_read(rows.within(Ranges.of(start, count)) for rows in columns)

    start = 0
    while start < length:
        count = min(most_rows, length - start)
        while (needed := size(count)) > most_bytes and needed > 2 * size(1):
            count = 1 << (count - 1).bit_length() - 1
        yield Ranges.of(start, count)
        start += count
