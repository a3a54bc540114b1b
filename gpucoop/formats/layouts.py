"""Finds the segments of each column of a file, without reading any."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

from gpucoop.encodings.base import Column
from gpucoop.encodings.lookups import Dictionary
from gpucoop.encodings.nodes import MOST_LEVELS, bits_type
from gpucoop.errors import FormatError
from gpucoop.formats import stored
from gpucoop.formats.arrays import read_chunks
from gpucoop.formats.files import File
from gpucoop.formats.flatbuffers import Table, entry
from gpucoop.formats.nodes import BOOL, with_validity
from gpucoop.formats.protobuf import Message
from gpucoop.formats.stored import Segment, Stored
from gpucoop.formats.types import STRUCT, ColumnType, NotNumericError, primitive, read_type
from gpucoop.trees import MOST_ROWS

Part = TypeVar("Part")

_WITH_STATISTICS = ("vortex.zoned", "vortex.stats")


class Contents(NamedTuple):
    length: int
    columns: dict[str, Callable[[], Stored]]


def contents_of(file: File) -> Contents:
    """A file that holds one array, and no table, has the one column "values"."""
    if (length := _rows(file.layout)) > MOST_ROWS:
        raise FormatError(f"a file has at most 2^48 rows; got {length}")
    if file.type.number(0, "B") != STRUCT:
        return Contents(length, {"values": partial(_column, file, file.type, None)})
    table = file.type.table(1)
    names, types = table.texts(0), table.tables(1)
    if len(names) != len(types) or len(set(names)) != len(names):
        raise FormatError("its columns must each have a type, and a name of their own")
    loaders = (
        partial(_column, file, type_, _Field(number, len(names), bool(table.number(2, "B"))))
        for number, type_ in enumerate(types)
    )
    return Contents(length, dict(zip(names, loaders, strict=True)))


class _Field(NamedTuple):
    number: int
    among: int
    has_validity: bool


def _rows(layout: Table) -> int:
    return layout.number(1, "Q")


def _column(file: File, union: Table, field: _Field | None) -> Stored:
    try:
        type_ = read_type(union.afresh())
    except NotNumericError as error:
        blobs = map(file.blob, _Walk(file).first_segment(file.layout.afresh(), field))
        raise error.explained([blob.encoding_of(blob.root) for blob in blobs]) from None
    return Stored(type_, _Walk(file).segments(file.layout.afresh(), type_, field))


class _Walk:
    def __init__(self, file: File) -> None:
        self._file = file
        self._claimed: set[int] = set()

    def _open(self, layout: Table, depth: int) -> tuple[str, list[Table]]:
        if depth > MOST_LEVELS:
            raise FormatError(f"a layout has at most {MOST_LEVELS} levels")
        return self._file.kind_of(layout), layout.tables(3)

    def _claim(self, flat: Table) -> int:
        (number,) = entry(flat.structs(4, "I"), 0, "the segment")
        if number in self._claimed:
            raise FormatError(f"it is corrupt: two layouts have the segment {number}")
        self._claimed.add(number)
        return int(number)

    def first_segment(self, layout: Table, field: _Field | None, depth: int = 0) -> list[int]:
        """The segment of the column's first values, if there is one."""
        kind, children = self._open(layout, depth)
        if kind == "vortex.struct" and field:
            column = entry(children, field.number + field.has_validity, "the column")
            return self.first_segment(column, None, depth + 1)
        if kind == "vortex.struct" or not children:
            return [self._claim(layout)] if kind == "vortex.flat" and not field else []
        return self.first_segment(children[0], field, depth + 1)

    def segments(
        self, layout: Table, type_: ColumnType, field: _Field | None = None, depth: int = 0
    ) -> list[Segment]:
        """The segments of a layout; with a field, those of that column of a table."""
        kind, children = self._open(layout, depth)
        below = partial(self.segments, depth=depth + 1)
        if kind in _WITH_STATISTICS:
            found = below(entry(children, 0, "the data"), type_, field)
        elif kind == "vortex.chunked":
            found = [segment for child in children for segment in below(child, type_, field)]
        elif (
            kind == "vortex.struct" and field and len(children) == field.among + field.has_validity
        ):
            found = below(children[field.number + field.has_validity], type_)
            if field.has_validity:
                found = _under_validity(found, below(children[0], BOOL))
        elif kind == "vortex.dict" and not field and len(children) == 2:
            codes = primitive(Message(bytes(layout.bytes(2)), range(1, 4)).number(1))
            found = _looked_up(below(children[1], codes), below(children[0], type_), type_)
        elif kind == "vortex.flat" and not field:
            found = [
                Segment(
                    _rows(layout), partial(self._read, self._claim(layout), type_, _rows(layout))
                )
            ]
        else:
            raise FormatError(f"the layout {kind} is not supported here")
        if (total := sum(segment.length for segment in found)) != _rows(layout):
            raise FormatError(
                f"it is corrupt: {kind} has {_rows(layout)} rows, and its parts {total}"
            )
        return found

    def _read(self, segment: int, type_: ColumnType, length: int, word: int) -> list[Column]:
        return read_chunks(self._file.blob(segment), type_, length, word)


def _looked_up(
    codes: Sequence[Segment], values: Sequence[Segment], type_: ColumnType
) -> list[Segment]:
    @cache
    def dictionary(word: int) -> Column:
        parts = [chunk for segment in values for chunk in segment.read(word)]
        return stored.joined(parts, bits_type(type_.dtype))

    def read(segment: Segment, word: int) -> list[Column]:
        found = (
            Dictionary(dictionary(word).dtype, each, dictionary(word)) for each in segment.read(0)
        )
        return [stored.within_limits(stored.looked_up(each)) for each in found]

    return [Segment(segment.length, partial(read, segment)) for segment in codes]


def _rows_of(chunk: Column) -> int:
    return int(chunk.num_rows)


def _under_validity(data: Sequence[Segment], validity: Sequence[Segment]) -> list[Segment]:
    """The data's segments with the validity applied, though the two are cut at different rows."""
    rows_of = attrgetter("length")

    @cache
    def chunks_of(segment: Segment) -> list[Column]:
        return list(segment.read(0))

    def flags(start: int, stop: int) -> Iterator[Column]:
        for first, segment in _placed(validity, rows_of):
            if first < stop and start < first + segment.length:
                for row, chunk in _placed(chunks_of(segment), _rows_of, first):
                    if (low := max(start, row)) < (high := min(stop, row + chunk.num_rows)):
                        yield stored.part_of(chunk, low - row, high - low)

    def read(segment: Segment, first: int, word: int) -> Iterator[Column]:
        for start, chunk in _placed(segment.read(word), _rows_of, first):
            for row, valid in _placed(flags(start, start + chunk.num_rows), _rows_of):
                part = stored.part_of(chunk, row, valid.num_rows)
                yield stored.within_limits(with_validity(part, valid))

    if sum(map(rows_of, data)) != sum(map(rows_of, validity)):
        raise FormatError("it is corrupt: the table's validity has another length")
    return [Segment(each.length, partial(read, each, row)) for row, each in _placed(data, rows_of)]


def _placed(
    parts: Iterable[Part], length: Callable[[Part], int], first: int = 0
) -> Iterator[tuple[int, Part]]:
    for part in parts:
        yield first, part
        first += length(part)
