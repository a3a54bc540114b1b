"""Chunks that Python has made one by one, from buffers or from a pickle."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.columns.batches import Batch, cut, form_of, taken_apart
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.sources import Placement, Read, Source
from gpucoop.formats import forms
from gpucoop.formats.alike import Numbers, starts_of
from gpucoop.formats.forms import Form

_templates: dict[Form, Form] = {}


def interned(template: Form) -> Form:
    """Equal templates become one object, so that thousands of chunks are grouped by identity."""
    return _templates.setdefault(template, template)


class Chunk:
    """A form whose arrays are buffers."""

    __slots__ = ("form", "leaves", "length", "records", "template")

    def __init__(self, form: Form) -> None:
        template, self.leaves = taken_apart(form)
        self.form, self.template, self.length = form, interned(template), forms.length_of(form)
        self.records: dict[Any, Record] = {}
        """Where the chunk's parts are, on each device that it has been put on."""


class Record(NamedTuple):
    template: Form
    """The chunk's template, with indexes."""
    entries: Numbers
    memory: Any
    """Keeps what the entries point to."""


class Built(Source):
    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks = chunks
        self._lengths = np.array([chunk.length for chunk in chunks], np.int64)
        self._rows = starts_of(self._lengths)

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        yield Read(self, ranges.touched(self._rows, self._lengths))

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        ((_, numbers),), device = self.reads(ranges), placement.device
        if device is None:
            return cut((Batch(self.chunks[n].form, self._rows[n : n + 1]) for n in numbers), ranges)
        alike: dict[int, list[int]] = defaultdict(list)
        for number in numbers.tolist():
            alike[id(self.chunks[number].records[device].template)].append(number)
        return cut((self._batch(each, device) for each in alike.values()), ranges)

    def _batch(self, numbers: list[int], device: Any) -> Batch:
        records = [self.chunks[number].records[device] for number in numbers]
        matrix = np.array([record.entries for record in records])
        return Batch(form_of(records[0].template, matrix), self._rows[numbers])
