"""Takes the mean of each cluster's rows, which `gp.algorithms` first sorts by label."""

from typing import TYPE_CHECKING

import gpucoop as gp
from gpucoop.builder.dtypes import float64, uint8, uint16, uint32
from gpucoop.builder.lazy import func, host
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.nearest.arguments import Search

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer

_SORT_BYTES_PER_ROW = 28
"""At most: its place in the order, two copies of its label and number, and some status."""
_MOST_ROWS = 2**29
"""Of one piece. Its rows are numbered in 32 bits, and the sort's statuses have as many."""


def bytes_per_row(features: "Integer") -> "Integer":
    """The workspace of `sum_rows`: the sort's, and a sum for each run of 256 rows."""
    return _SORT_BYTES_PER_ROW + features // 32 + 1


def new_sums(centroids: "Array") -> "Array":
    """Zeros for each cluster's weighted sum of rows, and then for its weight."""
    batches, k, features = centroids.shape
    return host.zeros((batches, k, features + 1), float64)


def move_centroids(
    sums: "Array", centroids: "Array", is_spherical: bool, **refill: "Array | None"
) -> "Array":
    """Move the centroids to their means, and give the squares of how far that is."""
    moves = host.empty(centroids.shape[:2], float64)
    arrays = {"sums": sums, "centroids": centroids, "moves": moves}
    host.op("kmeans.move", **arrays, **refill, spherical=is_spherical)
    return moves


@func
def sum_rows(points: Points, labels: "Array", sums: "Array", search: Search) -> None:
    """Add each row to the sums of its label, as many at a time as a quarter of the limit holds."""
    batches, rows, features = points.x.shape
    step = search.workspace_limit // 4 // (batches * bytes_per_row(features))
    step = min(max(step, 1), _MOST_ROWS)
    if host.guard(rows <= step):
        _sum_piece(points, labels, sums, 0, rows)
    else:  # The last piece is apart, so that the sort knows each one's length when it is traced.
        last = (rows - 1) // step * step
        for first in range(0, last, step):
            _sum_piece(points, labels, sums, first, step)
        _sum_piece(points, labels, sums, last, rows - last)


def _sum_piece(
    points: Points, labels: "Array", sums: "Array", first: "Integer", count: "Integer"
) -> None:
    strides, k = host.strides_of(labels), sums.shape[1]
    some = host.view(labels, (labels.shape[0], count), strides, first * strides[1])
    # Each byte of a key takes a sweep. In all of these types, the label -1 comes last.
    key = next((each for each in (uint8, uint16) if host.guard(k <= each.highest)), uint32)
    order = gp.algorithms.argsort(some, map=key)
    ends = gp.algorithms.scan(gp.algorithms.histogram(some, k))
    points.op("kmeans.sum", labels=labels, order=order, ends=ends, sums=sums, first=first)
