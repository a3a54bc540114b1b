"""Adds up the rows of each cluster, which `gp.algorithms` first sorts by label."""

from typing import TYPE_CHECKING

import gpucoop as gp
from gpucoop.builder.dtypes import uint8, uint16, uint32
from gpucoop.builder.lazy import func, host

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer

SORT_BYTES_PER_ROW = 28
"""At most: its place in the order, two copies of its label and number, and some status."""
_MOST_ROWS = 2**29
"""Of one piece. Its rows are numbered in 32 bits, and the sort's statuses have as many."""


@func
def add_rows(
    points: dict[str, "Array"], labels: "Array", k: "Integer", sums: "Array", workspace: "Integer"
) -> None:
    """Add each row to the sums of its label, sorting as many at a time as the workspace holds."""
    batches, rows = labels.shape
    step = min(max(workspace // (batches * SORT_BYTES_PER_ROW), 1), _MOST_ROWS)
    if host.guard(rows <= step):
        _add_piece(points, labels, k, sums, 0, rows)
    else:  # The last piece is apart, so that the sort knows each one's length when it is traced.
        last = (rows - 1) // step * step
        for first in range(0, last, step):
            _add_piece(points, labels, k, sums, first, step)
        _add_piece(points, labels, k, sums, last, rows - last)


def _add_piece(
    points: dict[str, "Array"],
    labels: "Array",
    k: "Integer",
    sums: "Array",
    first: "Integer",
    count: "Integer",
) -> None:
    strides = host.strides_of(labels)
    some = host.view(labels, (labels.shape[0], count), strides, first * strides[1])
    # Each byte of a key takes a sweep. In all of these types, the label -1 comes last.
    key = next((each for each in (uint8, uint16) if host.guard(k <= each.highest)), uint32)
    order = gp.algorithms.argsort(some, map=key)
    ends = gp.algorithms.scan(gp.algorithms.histogram(some, k))
    host.op("kmeans.sum", **points, labels=labels, order=order, ends=ends, sums=sums, first=first)
