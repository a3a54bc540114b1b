"""How a fast search hands on the rows that it cannot vouch for, without a word to the host.

A row whose label is in doubt gets the label `NEEDS_REDO`, and is listed for `exact.py`. One whose
label is right and whose distance may not be gets the distance NaN, for `distances.py`.
"""

from typing import Any, NamedTuple

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import int64
from gpucoop.builder.syntax.functions import func
from gpucoop.providers.matrices.base import ArgminOutputs, ProblemShape

NEEDS_REDO = -2
LABELS, DISTANCES = FLAGS = range(2)

_ROWS_PER_ENTRY, _FEWEST_ROWS = 2, 64
"""The list has room for one row in so many. Beyond that, little is lost by searching them all."""


class CheckedResult(NamedTuple):
    distance: Any
    """As it is reported."""
    label_is_right: Any
    distance_is_right: Any


class RedoList(NamedTuple):
    flags: Array
    """At `LABELS` and `DISTANCES`, whether any of those is in doubt."""
    counts: Array
    """Of each batch's doubtful rows. If there are too few, the last serves all further batches."""
    rows: Array
    """(batch, place). A batch whose rows do not all fit has only their labels to go by."""

    @staticmethod
    def allocate_rows(size: ProblemShape, room: Any) -> Array:
        """`room` is in bytes, and is none unless each batch has a count of its own."""
        wanted = math.minimum(size.rows, size.rows // _ROWS_PER_ENTRY + _FEWEST_ROWS)
        places = math.clamp(room // (size.batches * int64.itemsize), 0, wanted)
        return host.allocate((size.batches, places), int64)

    def _own_count(self, batch: Any) -> Any:
        return math.minimum(batch, self.counts.shape[0] - 1)

    def count(self, batch: Any) -> Any:
        return self.counts[self._own_count(batch)]

    @func
    def write(
        self, outputs: ArgminOutputs, batch: Any, row: Any, label: Any, checked: CheckedResult
    ) -> None:
        distance = select(checked.distance_is_right, checked.distance, math.nan)
        outputs.write(batch, row, select(checked.label_is_right, label, NEEDS_REDO), distance)
        if not checked.label_is_right:
            place = atomic.add(self.counts, self._own_count(batch), 1)
            if place == 0:
                self.flags[LABELS] = 1
            if place < self.rows.shape[1]:
                self.rows[batch, place] = row
        elif outputs.distances is not None and (label >= 0) & ~checked.distance_is_right:
            self.flags[DISTANCES] = 1
