"""Finds the segments of a column, without reading any. It takes all layouts of a level at once."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from gpucoop.encodings.nodes import MOST_LEVELS
from gpucoop.errors import FormatError
from gpucoop.formats import stored
from gpucoop.formats.alike import Bytes, Numbers, in_groups, numbers_at, same, starts_of, with_equal
from gpucoop.formats.files import File, Segments
from gpucoop.formats.flatbuffers import Tables, entry
from gpucoop.formats.protobuf import Message
from gpucoop.formats.types import ColumnType, primitive
from gpucoop.trees import MOST_ROWS

_KIND, _ROWS, _METADATA, _CHILDREN, _SEGMENTS = range(5)


class Layouts(NamedTuple):
    """Layouts of one column, in the order of their rows, though not always next to each other."""

    file: File
    tables: Tables
    rows: Numbers
    """The row at which each starts."""
    lengths: Numbers
    depth: int
    claimed: set[int]
    """The segments that this walk has met."""

    @classmethod
    def of_file(cls, file: File) -> "Layouts":
        return cls(file, file.layout, np.zeros(1, np.int64), _lengths_of(file.layout), 0, set())

    def afresh(self) -> "Layouts":
        return self._replace(tables=self.tables.afresh(), claimed=set())

    def some(self, which: Numbers) -> "Layouts":
        if len(which) == len(self.rows):
            return self
        rows, lengths = self.rows[which], self.lengths[which]
        return self._replace(tables=self.tables[which], rows=rows, lengths=lengths)

    def child(self, number: int, thing: str) -> "Layouts":
        """A child with the same rows."""
        child = self.lookup(number, thing)
        message = (
            "it is corrupt: a layout has ",
            self.lengths,
            f" rows, and {thing} ",
            child.lengths,
        )
        stored.require(child.lengths == self.lengths, *message)
        return child._replace(rows=self.rows)

    def lookup(self, number: int, thing: str) -> "Layouts":
        """A child with rows of its own, which are numbered through from 0."""
        lengths = _lengths_of(tables := self.tables.child(_CHILDREN, number, thing))
        return self._below(tables, starts_of(lengths), lengths)

    def chunks(self) -> "Layouts":
        tables, parents = self.tables.children(_CHILDREN)
        totals = np.zeros_like(self.lengths)
        np.add.at(totals, parents, lengths := _lengths_of(tables))
        message = "it is corrupt: a layout has ", self.lengths, " rows, and its parts ", totals
        stored.require(totals == self.lengths, *message)
        rows = starts_of(lengths) + (self.rows - starts_of(totals))[parents]
        return self._below(tables, rows, lengths)

    def _below(self, tables: Tables, rows: Numbers, lengths: Numbers) -> "Layouts":
        if self.depth == MOST_LEVELS:
            raise FormatError(f"a layout has at most {MOST_LEVELS} levels")
        return self._replace(tables=tables, rows=rows, lengths=lengths, depth=self.depth + 1)

    def child_counts(self) -> Numbers:
        return self.tables.vectors(_CHILDREN, 4)[1]

    def metadata(self, which: Numbers) -> Bytes:
        starts, sizes = self.tables.vectors(_METADATA, 1)
        return Bytes.at(self.tables.data, starts[which], same(sizes[which]))


def _lengths_of(tables: Tables) -> Numbers:
    lengths = tables.numbers(_ROWS, "q")
    if lengths.view(np.uint64).sum(dtype=float) > MOST_ROWS:
        raise FormatError(f"a file has at most 2^48 rows; got {lengths.view(np.uint64).max()}")
    return lengths


class Flat(NamedTuple):
    layouts: Layouts
    segments: Segments


class Dictionaries(NamedTuple):
    codes: Layouts
    code_type: ColumnType
    values: Layouts


class Structs:
    def __init__(self, layouts: Layouts) -> None:
        self.layouts, self._counts = layouts, set(layouts.child_counts().tolist())

    def validity(self, fields: int) -> Layouts | None:
        return self.field(-1, fields) if self._has_validity(fields) else None

    def field(self, number: int, fields: int) -> Layouts:
        return self.layouts.afresh().child(number + self._has_validity(fields), "a field")

    def _has_validity(self, fields: int) -> bool:
        if self._counts not in ({fields}, {fields + 1}):
            raise FormatError(
                f"it is corrupt: a struct of {fields} fields has {self._counts} parts"
            )
        return fields not in self._counts


class Zoned(NamedTuple):
    """Layouts that have statistics beside their data."""

    layouts: Layouts
    kind: str


Part: TypeAlias = Flat | Dictionaries | Structs | Zoned


def parts_of(layouts: Layouts) -> Iterator[Part]:
    """What the layouts come down to. Besides the zoned ones, each row lies in one part."""
    kinds = layouts.tables.numbers(_KIND, "H")
    for which in with_equal(kinds) if len(kinds) else ():
        own, kind = layouts.some(which), entry(layouts.file.layouts, kinds[which[0]], "the layout")
        if kind in ("vortex.zoned", "vortex.stats"):
            yield Zoned(own, kind)
            yield from parts_of(own.child(0, "its data"))
        elif kind == "vortex.chunked":
            yield from parts_of(own.chunks())
        elif kind == "vortex.dict":
            yield from _dictionaries(own)
        elif kind == "vortex.flat":
            yield _flat(own)
        elif kind == "vortex.struct":
            yield Structs(own)
        else:
            raise FormatError(f"the layout {kind} is not supported")


def _flat(layouts: Layouts) -> Flat:
    tables, expected = layouts.tables, len(layouts.claimed) + len(layouts.rows)
    numbers = numbers_at(tables.data, "I", tables.item(_SEGMENTS, 0, "the segment"))
    layouts.claimed.update(numbers.tolist())
    if len(layouts.claimed) < expected:
        raise FormatError("it is corrupt: two layouts have the same segment")
    return Flat(layouts, layouts.file.segments(numbers))


def _dictionaries(layouts: Layouts) -> Iterator[Dictionaries]:
    def code_type(which: Numbers) -> ColumnType:
        return primitive(Message(layouts.metadata(which), range(1, 4)).shared(1))

    for which, type_ in in_groups(code_type, len(layouts.rows)):
        own = layouts.some(which)
        yield Dictionaries(own.child(1, "its codes"), type_, own.lookup(0, "the values"))
