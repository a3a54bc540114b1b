"""Picks the first centroids: distinct rows at random, or by greedy k-means++.

Both pass over rows that have no weight, are not finite, or are zero where directions count.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_block, this_grid, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import DType, common_float, float16, float64, int32, int64, sum_dtype
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.providers.kmeans.hashing import exponential, hashed, shuffled
from gpucoop.providers.kmeans.measures import start_distances
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.providers.matrices import ranges
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE

_Read: TypeAlias = Callable[[Integer], Iterable[Value]]
_TRIALS = 8
"""The candidates for each centroid. They share one pass over the rows."""
_LEAST_DISTANCE = 1e-200
"""A floor on distances, so that a row can be picked again once all lie on centroids."""


def pick_seeds(points: Points, seeds: Array, key: Value, greedy: bool = False) -> None:
    if not greedy:
        return _pick_at_random(points, seeds, key)
    start_distances(points.x, distances := host.allocate(points.x.shape[:2], float64))
    _pick_greedily(points, distances, seeds, key)


def _pick_at_random(points: Points, seeds: Array, key: Value) -> None:
    """Takes rows in the order of one random permutation, and no place in that twice."""
    places, warps = host.allocate(seeds.shape[:2], int64), THREADS // WARP_SIZE
    arguments = points, seeds, key, places
    host.launch(take_shuffled_rows, ceil_divide(places.size, warps), THREADS, *arguments)
    host.launch(take_spare_rows, seeds.shape[0], WARP_SIZE, *arguments)


@func
def take_shuffled_rows(points: Points, seeds: Array, key: Value, places: Array) -> None:
    """Gives each centroid the first fit row of every k-th place, and notes that place, or -1."""
    batches, k = places.shape
    batch, label = this_grid().rank("warp") // k, this_grid().rank("warp") % k
    if batch >= batches:
        return
    for place in range(label, points.x.shape[1], k):
        if _try_place(points, key, batch, place, seeds[batch, label]):
            places[batch, label] = place
            return
    places[batch, label] = -1


@func
def take_spare_rows(points: Points, seeds: Array, key: Value, places: Array) -> None:
    """Gives centroids without a row the places that others did not need, or at last a repeat."""
    warp, batch, k, rows = this_warp(), block_idx.x, places.shape[1], points.x.shape[1]
    least, last = int64(0), int64(-1)
    for taken in places[batch, warp.rank() :: WARP_SIZE]:
        least, last = min(least, taken), max(last, taken)
    least, last = reduce.reduce(warp, least, "min"), reduce.reduce(warp, last, "max")
    if least == 0 or last < 0:  # Every centroid has a row, or no row is fit.
        return
    place = int64(0)
    for label in range(k):
        is_found = places[batch, label] >= 0
        while not is_found:
            is_spare = place >= rows or 0 <= places[batch, place % k] < place
            tried = place if place < rows else last
            is_found = is_spare and _try_place(points, key, batch, tried, seeds[batch, label])
            place += 1


@func
def _try_place(
    points: Points, key: Value, batch: Integer, place: Integer, seed: Array
) -> Condition:
    """Copies the row at a place with the warp, and tells whether it is fit to be a seed."""
    warp, row = this_warp(), shuffled(hashed(key, batch), place, points.x.shape[1])
    points.copy_row(warp, batch, row, seed)
    is_unfit = points.seed_weight(batch, row) == 0
    for value in seed[warp.rank() :: WARP_SIZE]:
        is_unfit |= not math.isfinite(value)
    unfit_lanes: Value = reduce.sum(warp, int32(is_unfit))
    return unfit_lanes == 0


@func
def _pick_greedily(points: Points, distances: Array, seeds: Array, key: Value) -> None:
    """Picks seeds by greedy k-means++. A chunk is the rows of one block. Its odds and costs are
    stored, and then summed in a fixed order, so that every run gives the same centroids."""
    batches, rows, features = points.x.shape
    chunks = ceil_divide(rows, THREADS)
    odds = host.allocate((batches, chunks), float64)
    costs = host.allocate((batches * chunks, _TRIALS), float64)
    candidates = host.allocate((batches * features, _TRIALS), sum_dtype(points.x.dtype))
    for label in range(seeds.shape[1]):
        host.launch(narrow_gaps, odds.size, THREADS, points, distances, seeds, label, odds)
        draws = points, distances, odds, key, label, candidates
        host.launch(draw_candidates, batches * _TRIALS, THREADS, *draws)
        host.launch(try_candidates, odds.size, THREADS, points, distances, candidates, costs)
        host.launch(keep_cheapest, batches, THREADS, costs, chunks, candidates, seeds, label)


@func
def narrow_gaps(points: Points, distances: Array, seeds: Array, label: Value, odds: Array) -> None:
    """Take the previous centroid into account, and sum the odds of each chunk."""
    batch, chunk, row = _own_row(points)
    own = float64(0)
    if row < distances.shape[1]:
        if label > 0:
            (distance,) = _distances_to(
                points, batch, row, lambda each: [seeds[batch, label - 1, each]], 1
            )
            distances[batch, row] = math.fmin(distances[batch, row], distance)
        own = _odds(points, batch, row, distances[batch, row])
    total = reduce.sum(this_block(), own, broadcast=False)
    if this_block().rank() == 0:
        odds[batch, chunk] = total


@func
def draw_candidates(
    points: Points, distances: Array, odds: Array, key: Value, label: Value, candidates: Array
) -> None:
    """Draws a candidate in each block: a chunk by its odds, and then a row of that chunk."""
    batch, trial = block_idx.x // _TRIALS, block_idx.x % _TRIALS
    _, rows, features = points.x.shape
    chunk = _draw(hashed(key, batch, label, trial, 0), 0, odds.shape[1], lambda n: odds[batch, n])
    row = _draw(
        hashed(key, batch, label, trial, 1),
        chunk * THREADS,
        min((chunk + 1) * THREADS, rows),
        lambda n: _odds(points, batch, n, distances[batch, n]),
    )
    for feature in range(this_block().rank(), features, THREADS):
        value = points.x[batch, row, feature] * points.scale(batch, row)
        candidates[batch * features + feature, trial] = value


@func
def try_candidates(points: Points, distances: Array, candidates: Array, costs: Array) -> None:
    """Writes the inertia that each chunk would have with each candidate."""
    batch, _, row = _own_row(points)
    own, first = [float64(0)] * _TRIALS, batch * points.x.shape[2]

    def read(feature: Integer) -> Iterable[Value]:
        return candidates.load((first + feature, 0), _TRIALS)

    if row < distances.shape[1]:
        new = _distances_to(points, batch, row, read, _TRIALS)
        own = [_odds(points, batch, row, math.fmin(distances[batch, row], each)) for each in new]
    totals = reduce.sum(this_block(), tuple(own), broadcast=False)
    if this_block().rank() == 0:
        costs.store((block_idx.x, 0), totals)


@func
def keep_cheapest(
    costs: Array, chunks: Value, candidates: Array, seeds: Array, label: Value
) -> None:
    block, batch, features = this_block(), block_idx.x, seeds.shape[2]
    trial, own = block.rank() % _TRIALS, float64(0)
    for chunk in range(block.rank() // _TRIALS, chunks, THREADS // _TRIALS):
        own += costs[batch * chunks + chunk, trial]
    partials = shared_array((THREADS // _TRIALS, _TRIALS), float64)
    partials[block.rank() // _TRIALS, trial] = own
    block.sync()
    cost = float64(0)
    for partial in partials[:, trial]:
        cost += partial
    best = _best(-cost, trial)
    for feature in range(block.rank(), features, THREADS):
        seeds[batch, label, feature] = candidates[batch * features + feature, best]


def _own_row(points: Points) -> tuple[Value, Value, Value]:
    chunks = ceil_divide(points.x.shape[1], THREADS)
    chunk = block_idx.x % chunks
    return block_idx.x // chunks, chunk, chunk * THREADS + this_block().rank()


@func
def _distances_to(
    points: Points, batch: Integer, row: Integer, read: _Read, count: int
) -> list[Value]:
    """A row's squared distances to `count` points, of which `read` gives one feature."""
    dtype = sum_dtype(points.x.dtype)
    distances = _distances_in(dtype, points, batch, row, read, count)
    is_in_range = [ranges.level_of(distance) == ranges.NORMAL for distance in distances]
    if common_float(points.x.dtype) is float16 or dtype is float64 or all(is_in_range):
        return [float64(distance) for distance in distances]
    return _distances_in(float64, points, batch, row, read, count)


@func
def _distances_in(
    sum_type: DType, points: Points, batch: Integer, row: Integer, read: _Read, count: int
) -> list[Value]:
    distances, scale = [sum_type(0)] * count, points.scale(batch, row)
    for first in range(0, points.x.shape[2], points.vector):
        for offset, item in enumerate(points.x.load((batch, row, first), points.vector)):
            pairs = zip(distances, read(first + offset), strict=True)
            distances = [old + (sum_type(item) * scale - other) ** 2 for old, other in pairs]
    return distances


@func
def _odds(points: Points, batch: Integer, row: Integer, distance: Value) -> Value | float:
    size = 1 if distance == math.inf else distance + _LEAST_DISTANCE
    return size * points.seed_weight(batch, row) if distance >= 0 else 0


@func
def _draw(
    key: Value, start: Integer, stop: Integer, odds: Callable[[Integer], Value | float]
) -> Value:
    """An index, drawn by its odds: the first to arrive, if each has an exponential delay."""
    speed, winner = float64(0), int64(start)
    for index in range(start + this_block().rank(), stop, THREADS):
        own = odds(index) / exponential(hashed(key, index))
        if own > speed:
            speed, winner = own, index
    return _best(speed, winner)


@func
def _best(score: Value, index: Value) -> Value:
    """The index of the block's first thread with the highest score."""
    best: tuple[Value, Value] = reduce.reduce(
        this_block(), (score, index), lambda a, b: b if b[0] > a[0] else a
    )
    return best[1]
