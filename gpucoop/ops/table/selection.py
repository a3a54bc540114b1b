"""Some rows of a column, given by their numbers. They stay compressed, and decode one by one."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import gpucoop as gp
from gpucoop.builder.dtypes import uint64
from gpucoop.columns.batches import Batch, cut
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Rows, Whole
from gpucoop.columns.sources import Placement, Read, Source
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.encodings.base import Slice
from gpucoop.encodings.lookups import Take
from gpucoop.encodings.mappings import Frame
from gpucoop.encodings.sources import Plain
from gpucoop.formats import forms
from gpucoop.formats.stored import Arrays
from gpucoop.jit.routine import Routine
from gpucoop.runtime.views import ArrayView


def rows_at(rows: Rows, numbers: ArrayView) -> Rows:
    """The numbers are on a device, and ascend."""
    source = _Selection(rows.whole.source(), rows.ranges, numbers)
    whole = Whole(numbers.shape[0], rows.whole.type, lambda: source, [numbers], rows.whole)
    return whole.rows()._replace(kept=rows.kept)


class _Selection(Source):
    is_computed = True

    def __init__(self, source: Source, ranges: Ranges, numbers: ArrayView) -> None:
        self._source, self._ranges, self._numbers = source, ranges, numbers

    def field(self, number: int) -> Source:
        return _Selection(self._source.field(number), self._ranges, self._numbers)

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return self._source.reads(self._ranges)

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        assert placement.device
        if not (batches := list(self._source.batches(self._ranges, placement))):
            return []
        edges = np.concatenate([np.stack([b.rows, b.rows + b.lengths], 1) for b in batches])
        with preparing(placement.device) as call:
            places = call.read(_places.run(call, self._numbers, uploaded(edges.ravel(), call)))
        parts = np.split(places.reshape(-1, 2), np.cumsum([len(each.rows) for each in batches]))
        return cut(map(self._picked, batches, parts), ranges)

    def _picked(self, batch: Batch, places: Any) -> Batch:
        """`places` has the range of the numbers that lie in each chunk."""
        firsts, counts = places[:, 0], places[:, 1] - places[:, 0]
        numbers = Plain(uint64, Arrays(self._numbers.pointer, self._numbers.shape[0], uint64))
        own = Frame(uint64, Slice(uint64, numbers, firsts, counts), -batch.rows)
        return Batch(forms.through(lambda tree: Take(tree.dtype, own, tree), batch.form), firsts)


@Routine
def _places(numbers: Any, rows: Any) -> Any:
    return gp.algorithms.searchsorted(numbers, rows)
