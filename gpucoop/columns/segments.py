"""The sources of a column of a file, and which of its segments are on a device."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gpucoop.columns.batches import Batch, cut, in_order, selected
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.sources import Fields, Interleaved, Masked, Placement, Present, Read, Source
from gpucoop.errors import FormatError
from gpucoop.formats import forms, layouts
from gpucoop.formats.alike import Numbers, starts_of
from gpucoop.formats.files import Segments
from gpucoop.formats.forms import Form
from gpucoop.formats.layouts import Layouts
from gpucoop.formats.nodes import BOOL
from gpucoop.formats.types import ColumnType
from gpucoop.locks import fork_safe_lock, holding_off_forks
from gpucoop.runtime.device import Device

_lock = fork_safe_lock()
_identities = itertools.count(1)


@dataclass(eq=False)
class Loaded:
    """Segments that were loaded together. They stay for as long as a column keeps this."""

    batches: list[tuple[Batch, Numbers]] = field(default_factory=list)
    """With each, the number of the segment of each chunk."""
    memory: list[Any] = field(default_factory=list)
    expanded: set[str] = field(default_factory=set)
    """The encodings that the host has undone."""
    identity: int = field(default_factory=partial(next, _identities))


class Flat(Source):
    """Segments that each hold an array."""

    def __init__(
        self, segments: Segments, type_: ColumnType, rows: Numbers, lengths: Numbers
    ) -> None:
        self.segments, self.type, self.rows, self.lengths = segments, type_, rows, lengths
        self._owners: dict[Any, Numbers] = defaultdict(partial(np.zeros_like, rows))
        """For each device, the identity of what has each segment there."""
        self._loaded = WeakValueDictionary[int, Loaded]()

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        yield Read(self, ranges.touched(self.rows, self.lengths))

    def keep_loaded(self, numbers: Numbers, device: Device | None, kept: set[Any]) -> Numbers:
        """Have a set keep those of the segments that are on the device, and give the others."""
        with holding_off_forks(), _lock:
            return self._keep_loaded(numbers, device, kept)

    def add(self, new: Loaded, numbers: Numbers, device: Device | None, kept: set[Any]) -> None:
        """Segments that another thread has loaded meanwhile stay with that thread's copy."""
        with holding_off_forks(), _lock:
            self._owners[device][self._keep_loaded(numbers, device, kept)] = new.identity
            self._loaded[new.identity] = new
            kept.add(new)

    def _keep_loaded(self, numbers: Numbers, device: Device | None, kept: set[Any]) -> Numbers:
        owners = self._owners[device][numbers]
        for loaded in filter(None, map(self._loaded.get, set(owners.tolist()))):
            kept.add(loaded)
            owners[owners == loaded.identity] = -1
        return numbers[owners >= 0]

    def batches(self, ranges: Ranges, placement: Placement) -> Iterator[Batch]:
        owners = self._owners[placement.device]
        for identity in sorted(set(owners[ranges.touched(self.rows, self.lengths)].tolist())):
            for batch, numbers in self._loaded[identity].batches:
                # Another thread may have loaded some of them first.
                if not (is_own := owners[numbers] == identity).all():
                    batch = Batch(selected(batch.form, is_own), batch.rows[is_own])
                yield from cut([batch], ranges)


class Dictionaries(Source):
    """Runs of rows that each have codes, and values of their own."""

    def __init__(self, layout: layouts.Dictionaries, type_: ColumnType) -> None:
        self._codes = source_of(layout.codes, layout.code_type)
        self._values = source_of(layout.values, type_)
        self._layout, self._type = layout, type_

    def _needed(self, ranges: Ranges) -> tuple[Ranges, Numbers, Numbers]:
        """The values of the rows; where each run of rows starts, and which of those it has."""
        codes, _, values = self._layout
        found = ranges.overlaps(codes.rows, codes.lengths)
        used, which = np.unique(found.chunks, return_inverse=True)
        return Ranges(values.rows[used], values.lengths[used]), found.rows, which

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return itertools.chain(
            self._values.reads(self._needed(ranges)[0]), self._codes.reads(ranges)
        )

    def values(self, ranges: Ranges) -> Iterator[tuple[Source, Ranges]]:
        return self._values.values(self._needed(ranges)[0])

    def batches(self, ranges: Ranges, placement: Placement) -> Iterator[Batch]:
        needed, rows, which = self._needed(ranges)
        codes = list(self._codes.batches(ranges, placement))
        for values, numbers in self._each_in_one(needed, placement):
            places = np.full(len(needed.starts), -1)
            places[numbers] = np.arange(len(numbers))
            for batch in codes:
                own = places[which[rows.searchsorted(batch.rows, "right") - 1]]
                if len(chunks := np.flatnonzero(own >= 0)):
                    tree = batch.form if len(chunks) == len(own) else selected(batch.form, chunks)
                    form = forms.looked_up(tree, selected(values, own[chunks]))
                    yield Batch(forms.within_limits(form), batch.rows[chunks])

    def _each_in_one(self, needed: Ranges, placement: Placement) -> Iterator[tuple[Form, Numbers]]:
        """Forms whose chunks are whole dictionaries, and the numbers of those."""
        batches = list(self._values.batches(needed, placement))
        starts, is_left = starts_of(needed.lengths), np.ones(len(needed.starts), bool)
        for batch in batches:
            numbers = starts.searchsorted(batch.rows, "right") - 1
            is_whole = batch.lengths == needed.lengths[numbers]
            is_left[numbers[is_whole]] = False
            yield selected(batch.form, is_whole), numbers[is_whole]
        for number in np.flatnonzero(is_left):
            parts = list(cut(batches, Ranges.of(starts[number], needed.lengths[number])))
            yield forms.joined(in_order(parts), self._type), np.array([number])


def source_of(
    layout: Layouts, type_: ColumnType, zoned: list[layouts.Zoned] | None = None
) -> Source:
    """Layouts with zone maps are added to the list."""
    parts: list[Source] = []
    for part in layouts.parts_of(layout):
        if isinstance(part, layouts.Flat):
            parts.append(Flat(part.segments, type_, part.layouts.rows, part.layouts.lengths))
        elif isinstance(part, layouts.Dictionaries) and type_.kind != "struct":
            parts.append(Dictionaries(part, type_))
        elif isinstance(part, layouts.Structs) and type_.kind == "struct":
            parts.append(_struct(part, type_))
        elif not isinstance(part, layouts.Zoned):
            raise FormatError(f"it is corrupt: it has a layout that is not for {type_}")
        elif zoned is not None:
            zoned.append(part)
    return parts[0] if len(parts) == 1 else Interleaved(parts)


def _struct(structs: layouts.Structs, type_: ColumnType) -> Source:
    def field_source(number: int) -> Source:
        if not number:
            return Present(structs.layouts.rows, structs.layouts.lengths)
        return source_of(structs.field(number - 1, count), type_.fields[number - 1][1])

    fields, mask = Fields(field_source), under_validity(structs, count := len(type_.fields))
    return mask(fields) if mask else fields


def under_validity(structs: layouts.Structs, fields: int) -> Callable[[Source], Source] | None:
    """What makes a source null where the structs are; None if they never are."""
    layout = structs.validity(fields)
    return layout and partial(Masked, valid=source_of(layout, BOOL))


def stored_bytes(reads: Iterable[Read]) -> int:
    """The size of the segments. One that is read several times counts once."""
    numbers: dict[Flat, list[Numbers]] = defaultdict(list)
    for source, own in reads:
        if isinstance(source, Flat):
            numbers[source].append(own)
    sizes = (each.segments.sizes[reduce(np.union1d, own)] for each, own in numbers.items())
    return sum(int(each.sum()) for each in sizes)
