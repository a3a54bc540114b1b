"""What is measured of every row: its weight, its length, and its distance to its centroid."""

from typing import Any

import numpy as np

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import Range
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_block, this_grid, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import float64, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.metrics import COSINE, HEAVIEST_WEIGHT, SQEUCLIDEAN, WEIGHT_RULE
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.providers.matrices.vectors import distance_between
from gpucoop.rounding import ceil_divide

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


def start_distances(x: Array, distances: Array) -> None:
    """Writes infinity, as there are no centroids yet, and -1 for a row that is not finite.

    The kernels' names call a row's squared distance to its centroid a gap.
    """
    host.launch(start_gaps, _blocks(distances.size * _LANES), THREADS, x, distances)


def add_inertia(
    points: Points, centroids: Array, labels: Array, total: Array, spherical: bool = False
) -> None:
    """Two launches add the distances in a fixed order, as atomics would not."""
    blocks = _blocks(labels.size * _LANES)
    parts = host.allocate([blocks], float64)
    metric = COSINE if spherical else SQEUCLIDEAN
    host.launch(sum_gaps, blocks, THREADS, points, centroids, labels, metric, parts)
    host.launch(add_parts, 1, THREADS, parts, total)


def count_moved(moves: Array, bound: Value, total: Array) -> None:
    host.launch(count_above, _blocks(moves.size), THREADS, moves, bound, total)


def _blocks(threads: Integer) -> Value:
    return math.minimum(ceil_divide(threads, THREADS), host.processors() * _BLOCKS_PER_PROCESSOR)


def _own_rows(x: Array) -> Any:
    grid = this_grid()
    return Range(grid.rank() // _LANES, x.shape[0] * x.shape[1], grid.count() // _LANES)


@func
def _squared_length(x: Array, index: Integer) -> tuple[tuple[Integer, Integer], Value]:
    """A row's place, and its squared length. In float64, no narrower square leaves the range."""
    lanes, place, square = this_warp().group_by(_LANES), divmod(index, x.shape[1]), float64(0)
    for item in x[place][lanes.rank() :: _LANES]:
        square += float64(item) ** 2
    return place, reduce.sum(lanes, square)


@func
def write_scales(x: Array, scales: Array) -> None:
    largest = float64(np.finfo(scales.dtype.dtype).max)
    for index in _own_rows(x):
        place, square = _squared_length(x, index)
        scales[place] = min(1 / math.sqrt(square), largest) if square > 0 else 0


@func
def divide_by_lengths(x: Array) -> None:
    for index in _own_rows(x):
        (batch, row), square = _squared_length(x, index)
        if 0 < square < math.inf:
            for feature in range(this_grid().rank() % _LANES, x.shape[2], _LANES):
                x[batch, row, feature] /= math.sqrt(square)


@func
def start_gaps(x: Array, distances: Array) -> None:
    for index in _own_rows(x):
        place, square = _squared_length(x, index)
        distances[place] = math.inf if math.isfinite(square) else -1


@func
def sum_gaps(points: Points, centroids: Array, labels: Array, metric: str, parts: Array) -> None:
    lanes, own = this_warp().group_by(_LANES), float64(0)
    for index in _own_rows(points.x):
        batch, row = divmod(index, labels.shape[1])
        centroid = centroids[batch, max(labels[batch, row], 0)]
        distance = distance_between(lanes, metric, points.x[batch, row], centroid)
        own += distance * points.weight(batch, row) if lanes.rank() == 0 else 0
    part = reduce.sum(this_block(), own, broadcast=False)
    if this_block().rank() == 0:
        parts[block_idx.x] = part


@func
def add_parts(parts: Array, total: Array) -> None:
    own = float64(0)
    for part in parts[this_block().rank() :: THREADS]:
        own += part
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
