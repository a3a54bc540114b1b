"""What is measured of every row: its length, its distance to its centroid, and its label."""

from typing import Any

import numpy as np

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import Range
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_block, this_grid, this_warp
from gpucoop.builder.dtypes import float64, uint64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.jit.programs import program
from gpucoop.ops.kmeans.buffers import THREADS
from gpucoop.ops.kmeans.hashing import hashed
from gpucoop.ops.kmeans.points import Points

_LANES = 8
"""So many threads share a row."""
_BLOCKS_PER_PROCESSOR = 8


@program
def find_scales(x: Array, scales: Array) -> None:
    """One over the length of each row, and 0 for a row of zeros."""
    host.launch(write_scales, _blocks(scales.size * _LANES), THREADS, x, scales)


@program
def normalize_rows(x: Array) -> None:
    """Give each row the length 1, unless it is zero or not finite."""
    blocks = _blocks(x.shape[0] * x.shape[1] * _LANES)
    host.launch(divide_by_lengths, blocks, THREADS, x)


@program
def find_gaps(x: Array, assignment: tuple[Array, Array] | None, gaps: Array) -> None:
    """Each row's squared distance to its centroid, or infinity if there are none yet.

    An assignment is the centroids and the labels. A row that is not finite gets -1.
    """
    host.launch(write_gaps, _blocks(gaps.size * _LANES), THREADS, x, assignment, gaps)


@program
def add_inertia(points: Points, assignment: tuple[Array, Array], total: Array) -> None:
    blocks = _blocks(assignment[1].size * _LANES)
    host.launch(sum_gaps, blocks, THREADS, points, assignment, total)


@program
def add_fingerprint(labels: Array, first_row: Value, total: Array) -> None:
    """A sum that tells whether any label has changed, without a copy of the earlier ones."""
    host.launch(sum_hashes, _blocks(labels.size), THREADS, labels, first_row, total)


def _blocks(threads: Any) -> Any:
    return math.minimum(ceil_divide(threads, THREADS), host.processors() * _BLOCKS_PER_PROCESSOR)


def _own_rows(x: Array) -> Any:
    grid = this_grid()
    return Range(grid.rank() // _LANES, x.shape[0] * x.shape[1], grid.count() // _LANES)


@func
def _gap(x: Array, assignment: Any, index: Any) -> Any:
    """A row's place, and its squared distance to its centroid, or else to the origin.

    In float64, no square of a narrower type overflows or underflows.
    """
    lanes = this_warp().group_by(_LANES)
    batch, row, gap = index // x.shape[1], index % x.shape[1], float64(0)
    label = None if assignment is None else max(assignment[1][batch, row], 0)
    for feature in range(lanes.rank(), x.shape[2], _LANES):
        centre = 0 if assignment is None else assignment[0][batch, label, feature]
        gap += (float64(x[batch, row, feature]) - centre) ** 2
    return (batch, row), reduce.sum(lanes, gap)


@func
def write_scales(x: Array, scales: Array) -> None:
    largest = float64(np.finfo(scales.dtype.dtype).max)
    for index in _own_rows(x):
        place, gap = _gap(x, None, index)
        scales[place] = min(1 / math.sqrt(gap), largest) if gap > 0 else 0


@func
def divide_by_lengths(x: Array) -> None:
    for index in _own_rows(x):
        (batch, row), gap = _gap(x, None, index)
        if 0 < gap < math.inf:
            for feature in range(this_grid().rank() % _LANES, x.shape[2], _LANES):
                x[batch, row, feature] /= math.sqrt(gap)


@func
def write_gaps(x: Array, assignment: Any, gaps: Array) -> None:
    for index in _own_rows(x):
        place, gap = _gap(x, assignment, index)
        gaps[place] = (math.inf if assignment is None else gap) if math.isfinite(gap) else -1


@func
def sum_gaps(points: Points, assignment: Any, total: Array) -> None:
    own = float64(0)
    for index in _own_rows(points.x):
        place, gap = _gap(points.x, assignment, index)
        own += gap * points.weight(*place)
    _add_up(total, own / _LANES)  # Each lane of a row has counted it.


@func
def sum_hashes(labels: Array, first_row: Value, total: Array) -> None:
    grid, rows, own = this_grid(), labels.shape[1], uint64(0)
    for index in range(grid.rank(), labels.size, grid.count()):
        batch, row = index // rows, index % rows
        own += hashed(0, batch, first_row + row, labels[batch, row])
    _add_up(total, own)


@func
def _add_up(total: Array, own: Value) -> None:
    part = reduce.sum(this_block(), own, broadcast=False)
    if this_block().rank() == 0:
        atomic.add(total, 0, part)
