"""The chunks of a column, which are read when their rows are first wanted."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

from gpucoop.encodings import records
from gpucoop.encodings.base import Column
from gpucoop.formats.stored import Stored
from gpucoop.formats.types import ColumnType
from gpucoop.runtime.views import ArrayView

_templates: dict[Column, Column] = {}


def interned(template: Column) -> Column:
    """Equal templates become one object, so that thousands of chunks are grouped by identity."""
    return _templates.setdefault(template, template)


class Chunk:
    """A stored tree, as its template and its leaves."""

    __slots__ = ("leaves", "length", "records", "template")

    def __init__(self, template: Column, leaves: Sequence[Any], length: int) -> None:
        self.template, self.leaves, self.length = template, leaves, length
        self.records: dict[Any, Any] = {}
        """Where the chunk's parts are, on each device that it has been put on."""

    @classmethod
    def of(cls, tree: Column) -> "Chunk":
        """A slice of all rows gives the template the offsets that any other slice will need."""
        length = tree.num_rows
        template, leaves = records.taken_apart(tree.sliced(0, length))
        return cls(interned(template), leaves, length)

    def tree(self) -> Column:
        return records.Apart(self.template, self.leaves).joined()


class Span(NamedTuple):
    chunk: Chunk
    start: int
    length: int


class Part(NamedTuple):
    length: int
    spans: Callable[[int], Iterable[Span]]
    """Gives the spans for one word of the column's values."""


class Source:
    """A whole column, which its slices share."""

    def __init__(
        self,
        length: int,
        load: Callable[[], tuple[ColumnType, Sequence[Part]]],
        borrowed: Iterable[ArrayView] = (),
    ) -> None:
        self.length = length
        self.borrowed = list(borrowed)
        """The device arrays that it is made of."""
        self._load = cache(load)
        self._spans: dict[tuple[int, int], tuple[list[int], list[Span]]] = {}

    @classmethod
    def of(
        cls, length: int, load: Callable[[], Stored], borrowed: Iterable[ArrayView] = ()
    ) -> "Source":
        def parts() -> tuple[ColumnType, list[Part]]:
            type_, segments = load()
            return type_, [Part(rows, partial(_whole_chunks, read)) for rows, read in segments]

        return cls(length, parts, borrowed)

    @classmethod
    def joining(cls, type_: ColumnType, columns: Sequence["Rows"]) -> "Source":
        parts = [Part(each.length, each.spans) for each in columns]
        borrowed = (view for each in columns for view in each.source.borrowed)
        return cls(sum(part.length for part in parts), lambda: (type_, parts), borrowed)

    @property
    def type(self) -> ColumnType:
        return self._load()[0]

    @cached_property
    def _edges(self) -> list[int]:
        return _edges(self._load()[1])

    def rows(self) -> "Rows":
        return Rows(self, 0, self.length)

    def spans(self, word: int, start: int, stop: int) -> Iterator[Span]:
        for number, low, high in _covering(self._edges, start, stop):
            if (number, word) not in self._spans:
                spans = list(self._load()[1][number].spans(word))
                # If two threads have read them, both go on with those of the first.
                self._spans.setdefault((number, word), (_edges(spans), spans))
            edges, spans = self._spans[number, word]
            for each, first, last in _covering(edges, low, high):
                yield Span(spans[each].chunk, spans[each].start + first, last - first)


class Rows(NamedTuple):
    source: Source
    start: int
    length: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the decoded values."""
        words = self.source.type.words
        return (self.length,) if words == 1 else (self.length, words)

    def part(self, start: int, length: int) -> "Rows":
        return Rows(self.source, self.start + start, length)

    def has_nulls(self) -> bool:
        """Whether the encodings allow any."""
        templates = {id(span.chunk.template): span.chunk.template for span in self.spans(0)}
        return any(template.has_nulls for template in templates.values())

    def spans(self, word: int) -> list[Span]:
        return list(self.source.spans(word, self.start, self.start + self.length))


def _whole_chunks(read: Callable[[int], Iterable[Column]], word: int) -> list[Span]:
    return [Span(chunk, 0, chunk.length) for chunk in map(Chunk.of, read(word))]


def _edges(parts: Sequence[Part | Span]) -> list[int]:
    return list(accumulate((part.length for part in parts), initial=0))


def _covering(edges: list[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The number of each part that has some of the rows, and the range of those within it."""
    for number in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        low, high = max(start, edges[number]), min(stop, edges[number + 1])
        if low < high:
            yield number, low - edges[number], high - edges[number]
