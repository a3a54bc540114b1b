"""What is measured of every row: its length, its distance to its centroid, and its label."""

from typing import Any, TypeAlias

import numpy as np

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import Range
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_block, this_grid, this_warp
from gpucoop.builder.dtypes import float64, int64, uint64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.metrics import HEAVIEST_WEIGHT, WEIGHT_RULE
from gpucoop.providers.kmeans.hashing import hashed
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.rounding import ceil_divide

Assignment: TypeAlias = tuple[Array, Array]
"""The centroids, and the label of each row."""
_LANES = 8
"""The threads that share a row."""
_BLOCKS_PER_PROCESSOR = 8


def check_weights(weights: Array) -> None:
    host.launch(require_weights, ceil_divide(weights.size, THREADS), THREADS, weights)


def find_scales(x: Array, scales: Array) -> None:
    host.launch(write_scales, _blocks(scales.size * _LANES), THREADS, x, scales)


def normalize_rows(centroids: Array) -> None:
    blocks = _blocks(centroids.shape[0] * centroids.shape[1] * _LANES)
    host.launch(divide_by_lengths, blocks, THREADS, centroids)


def find_distances(x: Array, assignment: Assignment | None, distances: Array) -> None:
    """Writes each row's squared distance to its centroid, or infinity if there are none yet.

    A row that is not finite gets -1. The kernels' names call such a distance a gap.
    """
    host.launch(write_gaps, _blocks(distances.size * _LANES), THREADS, x, assignment, distances)


def add_inertia(points: Points, centroids: Array, labels: Array, total: Array) -> None:
    host.launch(
        sum_gaps, _blocks(labels.size * _LANES), THREADS, points, (centroids, labels), total
    )


def add_fingerprint(labels: Array, first: Value, total: Array) -> None:
    host.launch(sum_hashes, _blocks(labels.size), THREADS, labels, first, total)


def count_moved(moves: Array, bound: Value, total: Array) -> None:
    host.launch(count_above, _blocks(moves.size), THREADS, moves, bound, total)


def _blocks(threads: Integer) -> Value:
    return math.minimum(ceil_divide(threads, THREADS), host.processors() * _BLOCKS_PER_PROCESSOR)


def _own_rows(x: Array) -> Any:
    grid = this_grid()
    return Range(grid.rank() // _LANES, x.shape[0] * x.shape[1], grid.count() // _LANES)


@func
def _row_distance(
    x: Array, assignment: Assignment | None, index: Integer
) -> tuple[tuple[Integer, Integer], Value]:
    """A row's place, and its squared distance to its centroid, or else to the origin.

    In float64, no square of a narrower type overflows or underflows.
    """
    lanes = this_warp().group_by(_LANES)
    batch, row, distance = index // x.shape[1], index % x.shape[1], float64(0)
    label = None if assignment is None else max(assignment[1][batch, row], 0)
    for feature in range(lanes.rank(), x.shape[2], _LANES):
        centre = 0 if assignment is None else assignment[0][batch, label, feature]
        distance += (float64(x[batch, row, feature]) - centre) ** 2
    return (batch, row), reduce.sum(lanes, distance)


@func
def write_scales(x: Array, scales: Array) -> None:
    largest = float64(np.finfo(scales.dtype.dtype).max)
    for index in _own_rows(x):
        place, distance = _row_distance(x, None, index)
        scales[place] = min(1 / math.sqrt(distance), largest) if distance > 0 else 0


@func
def divide_by_lengths(x: Array) -> None:
    for index in _own_rows(x):
        (batch, row), distance = _row_distance(x, None, index)
        if 0 < distance < math.inf:
            for feature in range(this_grid().rank() % _LANES, x.shape[2], _LANES):
                x[batch, row, feature] /= math.sqrt(distance)


@func
def write_gaps(x: Array, assignment: Assignment | None, distances: Array) -> None:
    for index in _own_rows(x):
        place, distance = _row_distance(x, assignment, index)
        distances[place] = (
            (math.inf if assignment is None else distance) if math.isfinite(distance) else -1
        )


@func
def sum_gaps(points: Points, assignment: Assignment, total: Array) -> None:
    own = float64(0)
    for index in _own_rows(points.x):
        place, distance = _row_distance(points.x, assignment, index)
        own += distance * points.weight(*place)
    _add_up(total, own / _LANES)  # Each lane of a row has counted it.


@func
def sum_hashes(labels: Array, first_row: Value, total: Array) -> None:
    grid, rows, own = this_grid(), labels.shape[1], uint64(0)
    for index in range(grid.rank(), labels.size, grid.count()):
        batch, row = index // rows, index % rows
        own += hashed(0, batch, first_row + row, labels[batch, row])
    _add_up(total, own)


@func
def count_above(moves: Array, bound: Value, total: Array) -> None:
    grid, k, own = this_grid(), moves.shape[1], int64(0)
    for index in range(grid.rank(), moves.size, grid.count()):
        own += moves[index // k, index % k] > bound
    _add_up(total, own)


@func
def require_weights(weights: Array) -> None:
    """Checks the weights. The error is recorded here and raised later, to spare the host a wait."""
    index, rows = this_grid().rank(), weights.shape[1]
    if index < weights.size:
        weight = float64(weights[index // rows, index % rows])
        assert 0 <= weight <= HEAVIEST_WEIGHT, (
            f"the weights of kmeans {WEIGHT_RULE}; got {weight} for row {index % rows}"
        )


@func
def _add_up(total: Array, own: Value) -> None:
    part = reduce.sum(this_block(), own, broadcast=False)
    if this_block().rank() == 0:
        atomic.add(total, 0, part)
