"""Some rows of a column, given by their numbers. They stay compressed until they are decoded."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import gpucoop as gp
from gpucoop.columns.batches import Batch, cut
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Rows, Whole
from gpucoop.columns.sources import Placement, Read, Source
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.jit.routine import Routine
from gpucoop.ops.column.picking import Picker, part_from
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
            parts = np.split(places.reshape(-1, 2), np.cumsum([len(b.rows) for b in batches[:-1]]))
            picker, found = Picker(call, placement.memory), []
            for (form, rows), (firsts, stops) in zip(
                batches, map(np.transpose, parts), strict=True
            ):
                own = part_from(self._numbers, firsts, stops - firsts, rows)
                found.append(Batch(picker.picked(form, own), firsts))
        return cut(found, ranges)


@Routine
def _places(numbers: Any, rows: Any) -> Any:
    return gp.algorithms.searchsorted(numbers, rows)
