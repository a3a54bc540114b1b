"""The list, kept on the device, of the rows whose results a fast search cannot vouch for.

A row whose label is in doubt gets the label `NEEDS_REDO`, and is listed for `exact.py`. One whose
label is right and whose distance may not be gets the distance NaN, for `distances.py`.
"""

from typing import NamedTuple

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.matrices.base import ArgminOutputs, ProblemShape

NEEDS_REDO = -2
LABELS, DISTANCES = FLAGS = range(2)

_ROWS_PER_ENTRY, _FEWEST_ROWS = 2, 64
"""The list has room for one row in so many. Beyond that, little is lost by searching them all."""


class CheckedResult(NamedTuple):
    distance: Value
    """The distance as it is reported."""
    label_is_right: Value
    distance_is_right: Value


class RedoList(NamedTuple):
    flags: Array
    """Whether any label is in doubt, at `LABELS`, and whether any distance is, at `DISTANCES`."""
    counts: Array
    """The number of listed rows in each batch. The last count serves all further batches."""
    rows: Array
    """The rows to redo: (batch, place). A batch that overflows it has only its labels to go by."""

    @staticmethod
    def allocate_rows(size: ProblemShape, room: Integer) -> Array:
        """Allocates `rows` in `room` bytes, which are none unless each batch has its own count."""
        wanted = math.minimum(size.rows, size.rows // _ROWS_PER_ENTRY + _FEWEST_ROWS)
        places = math.clamp(room // (size.batches * int64.itemsize), 0, wanted)
        return host.allocate((size.batches, places), int64)

    def _own_count(self, batch: Integer) -> Value:
        return math.minimum(batch, self.counts.shape[0] - 1)

    def count_of(self, batch: Integer) -> Value:
        count: Value = self.counts[self._own_count(batch)]
        return count

    @func
    def write(
        self,
        outputs: ArgminOutputs,
        batch: Integer,
        row: Integer,
        label: Value,
        found: CheckedResult,
    ) -> None:
        distance = select(found.distance_is_right, found.distance, math.nan)
        outputs.write(batch, row, select(found.label_is_right, label, NEEDS_REDO), distance)
        if not found.label_is_right:
            place = atomic.add(self.counts, self._own_count(batch), 1)
            if place == 0:
                self.flags[LABELS] = 1
            if place < self.rows.shape[1]:
                self.rows[batch, place] = row
        elif outputs.distances is not None and (label >= 0) & ~found.distance_is_right:
            self.flags[DISTANCES] = 1
