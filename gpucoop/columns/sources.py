"""Where the rows of a column come from. Sources stack, as the layouts of a file do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gpucoop.columns.batches import Batch, cut
from gpucoop.columns.ranges import Ranges
from gpucoop.formats import forms
from gpucoop.formats.alike import Numbers, starts_of, with_equal
from gpucoop.formats.forms import Form
from gpucoop.runtime.device import Device


class Placement(NamedTuple):
    """Where chunks are wanted."""

    device: Device | None
    """None stands for the host."""
    memory: list[Any]
    """Gets the arrays that are worked out for them."""


class Read(NamedTuple):
    """Chunks that must be loaded: some segments of a file, or some built from buffers."""

    source: Any
    numbers: Numbers


class Source(ABC):
    is_computed = False
    """Whether a device has worked out some of its arrays, so that it cannot be had on the host."""

    @abstractmethod
    def reads(self, ranges: Ranges) -> Iterator[Read]: ...

    @abstractmethod
    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        """The rows in the ranges, numbered from 0. What they read has been loaded."""

    def field(self, number: int) -> "Source":
        """Of a struct: which rows are there for 0, and else the field before that number."""
        return Mapped(self, itemgetter(number))

    def values(self, ranges: Ranges) -> Iterator[tuple["Source", Ranges]]:
        """Rows that have all the values in the ranges, and that are fewer if that is cheap."""
        yield self, ranges


class Mapped(Source):
    def __init__(self, source: Source, change: Callable[[Form], Form]) -> None:
        self._source, self._change, self.is_computed = source, change, source.is_computed

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return self._source.reads(ranges)

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        found = self._source.batches(ranges, placement)
        return [Batch(self._change(form), rows) for form, rows in found]


class Present(Source):
    """Runs of rows that are all there."""

    def __init__(self, rows: Numbers, lengths: Numbers) -> None:
        self._batch = Batch(forms.all_present(lengths), rows)

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return iter(())

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        return cut([self._batch], ranges)


class Fields(Source):
    """A struct whose fields have sources of their own. Only those are ever read."""

    def __init__(self, source_of: Callable[[int], Source]) -> None:
        self._source_of, self._known = source_of, dict[int, Source]()

    def field(self, number: int) -> Source:
        return self._known.get(number) or self._known.setdefault(number, self._source_of(number))

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        raise AssertionError("a struct is read field by field")

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        raise AssertionError("a struct is read field by field")


class Interleaved(Source):
    """Sources that each have some of the rows."""

    def __init__(self, parts: Sequence[Source]) -> None:
        self._parts = parts

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return chain.from_iterable(part.reads(ranges) for part in self._parts)

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        return chain.from_iterable(part.batches(ranges, placement) for part in self._parts)

    def field(self, number: int) -> Source:
        return Interleaved([part.field(number) for part in self._parts])

    def values(self, ranges: Ranges) -> Iterator[tuple[Source, Ranges]]:
        return chain.from_iterable(part.values(ranges) for part in self._parts)


class Masked(Source):
    """Null also where a source of booleans is false, though the two are cut at different rows."""

    def __init__(self, data: Source, valid: Source) -> None:
        self._data, self._valid = data, valid

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return chain(self._data.reads(ranges), self._valid.reads(ranges))

    def batches(self, ranges: Ranges, placement: Placement) -> Iterator[Batch]:
        data = list(self._data.batches(ranges, placement))
        for flags in self._valid.batches(ranges, placement):
            order = flags.rows.argsort()
            covered = Ranges(flags.rows[order], flags.lengths[order])
            for batch in data:
                chunks, which, offsets, lengths, _ = covered.overlaps(batch.rows, batch.lengths)
                if len(rows := batch.rows[chunks] + offsets):
                    valid = flags.parts(order[which], rows - covered.starts[which], lengths)
                    form = forms.masked(batch.parts(chunks, offsets, lengths), valid)
                    yield Batch(forms.within_limits(form), rows)

    def field(self, number: int) -> Source:
        return Masked(self._data.field(number), self._valid)

    def values(self, ranges: Ranges) -> Iterator[tuple[Source, Ranges]]:
        return self._data.values(ranges)


class Joined(Source):
    """Rows of some sources, one after the other."""

    def __init__(self, parts: Sequence[tuple[Source, Ranges]]) -> None:
        self._parts, self.is_computed = parts, any(source.is_computed for source, _ in parts)

    @cached_property
    def _places(self) -> tuple[Numbers, Numbers]:
        lengths = np.array([ranges.length for _, ranges in self._parts], np.int64)
        return starts_of(lengths), lengths

    def _split(self, ranges: Ranges) -> Iterator[tuple[Source, Ranges, int]]:
        """Each source that has some of the rows, its own ranges, and where those start."""
        found = ranges.overlaps(*self._places)
        for pieces in with_equal(found.chunks) if len(found.rows) else ():
            source, own = self._parts[found.chunks[pieces[0]]]
            inner = Ranges(found.offsets[pieces], found.lengths[pieces])
            yield source, own.within(inner), found.rows[pieces[0]]

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return (read for source, own, _ in self._split(ranges) for read in source.reads(own))

    def batches(self, ranges: Ranges, placement: Placement) -> Iterator[Batch]:
        for source, own, first in self._split(ranges):
            yield from (Batch(form, rows + first) for form, rows in source.batches(own, placement))

    def field(self, number: int) -> Source:
        return Joined([(source.field(number), ranges) for source, ranges in self._parts])

    def values(self, ranges: Ranges) -> Iterator[tuple[Source, Ranges]]:
        return (each for source, own, _ in self._split(ranges) for each in source.values(own))
