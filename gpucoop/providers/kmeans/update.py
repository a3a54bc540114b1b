"""Moves each centroid to the mean of its rows.

The rows are sorted by label. A thread takes one vector of features from a run of sorted rows, and
sums it in registers, so there is one atomic for each run and feature, however skewed the clusters.
"""

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.dtypes import float32, float64, int32, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.builder.vectors import reinterpret
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.providers.kmeans.refilling import RefillState, refill
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE

_IN_FLIGHT = 8
_SHORTEST_RUN, _LONGEST_RUN = 32, 256
_THREADS_PER_PROCESSOR = 4096
_MOST_COPIES, _ENOUGH_SUMS = 32, 2**14


def new_sums(centroids: Array) -> Array:
    """Allocates zeroed sums. Atomics on one address serialize, so few sums get several copies."""
    batches, k, features = centroids.shape
    count = math.maximum(batches * k * (features + 1), 1)
    copies = math.minimum(ceil_divide(_ENOUGH_SUMS, count), _MOST_COPIES)
    shape = [int64(each) for each in (copies, batches, k, features + 1)]
    host.clear(sums := host.allocate(shape, float64))
    return sums


def add_rows(
    points: Points, labels: Array, order: Array, ends: Array, sums: Array, first: Value
) -> None:
    piece = slice(first, first + order.shape[1])
    points, labels = points.cut(piece), labels[:, piece]
    batches, rows, features = points.x.shape
    width = batches * (features // points.vector)
    per_thread = width * rows // (host.processors() * _THREADS_PER_PROCESSOR)
    run = math.clamp(per_thread, _SHORTEST_RUN, _LONGEST_RUN) // _IN_FLIGHT * _IN_FLIGHT
    blocks = ceil_divide(width * ceil_divide(rows, run), THREADS)
    host.launch(sum_runs, blocks, THREADS, points, labels, ends, order, sums, run)


@func
def sum_runs(
    points: Points, labels: Array, ends: Array, order: Array, sums: Array, run: Value
) -> None:
    batches, rows, features = points.x.shape
    thread, columns, runs = this_grid().rank(), features // points.vector, ceil_divide(rows, run)
    number, feature = thread // columns, thread % columns * points.vector
    batch, start, copy = number // runs, int32(number % runs * run), number % sums.shape[0]
    if batch >= batches:
        return
    stop = min(start + int32(run), int32(ends[batch, ends.shape[1] - 1]))
    while start < stop:
        label = labels[batch, order[batch, start]]
        end = min(stop, int32(ends[batch, label]))
        totals, weight = _sum_of(points, batch, feature, order[batch], start, end)
        for offset, total in enumerate(totals):
            atomic.add(sums, (copy, batch, label, feature + offset), total)
        if feature == 0:
            atomic.add(sums, (copy, batch, label, features), weight)
        start = end


@func
def _sum_of(
    points: Points, batch: Integer, feature: Integer, order: Array, start: Integer, end: Integer
) -> tuple[list[Value], Value]:
    # Float32 has bits to spare only for a run of 16-bit numbers, and lacks the range for weights.
    sum_type = float32 if points.x.dtype.bits == 16 and points.weights is None else float64
    totals, weight = [sum_type(0)] * points.vector, sum_type(0)

    def fetch(place: Integer) -> tuple[Value, list[Value]]:
        """Loads a row, with the factor 0 past the end: a branch would keep the loads apart."""
        row = int32(order[min(place, end - 1)])
        words = _words(list(points.x.load((batch, row, feature), points.vector)))
        factor = sum_type(points.weight(batch, row)) * sum_type(points.scale(batch, row))
        return factor if place < end else sum_type(0), words

    # Each round adds what the last one fetched, or ptxas would load the rows one by one.
    fetched = [(sum_type(0), _words([points.x.dtype(0)] * points.vector))] * _IN_FLIGHT
    while start < end + _IN_FLIGHT:
        for factor, words in fetched:
            items = reinterpret(words, points.x.dtype)
            totals = [a + factor * sum_type(b) for a, b in zip(totals, items, strict=True)]
            weight += factor
        fetched = [fetch(start + offset) for offset in unroll(_IN_FLIGHT)]
        start += _IN_FLIGHT
    return totals, weight


def _words(items: list[Value]) -> list[Value]:
    """Packs 16-bit items into words, since taking them apart would have to wait for the load."""
    return reinterpret(items, int32 if len(items) > 1 else items[0].dtype)


def move_centroids(
    sums: Array,
    centroids: Array,
    moves: Array,
    spherical: bool = False,
    points: Points | None = None,
    labels: Array | None = None,
) -> None:
    state = RefillState.allocate(*moves.shape) if points else None
    blocks, empty = ceil_divide(moves.size, THREADS // WARP_SIZE), state and state.counts
    host.launch(take_means, blocks, THREADS, sums, centroids, moves, spherical, empty)
    if points and state and labels is not None:
        refill(points, labels, centroids, moves, state)


@func
def take_means(
    sums: Array, centroids: Array, moves: Array, is_spherical: bool, empty: Array | None
) -> None:
    """Moves each centroid to its mean. `empty` counts each batch's clusters that have none."""
    warp, (batches, k, features) = this_warp(), centroids.shape
    batch, label = this_grid().rank("warp") // k, this_grid().rank("warp") % k
    if batch >= batches:
        return
    own, centroid = range(warp.rank(), features, WARP_SIZE), centroids[batch, label]

    def total(feature: Integer) -> Value:
        result: Value = float64(0)
        for part in sums[:, batch, label, feature]:
            result += part
        return result

    divisor = total(features)
    if is_spherical:
        squares = float64(0)
        for feature in own:
            squares += (total(feature) / divisor) ** 2  # A weighted sum's square may overflow.
        divisor *= math.sqrt(reduce.sum(warp, squares))
    move = float64(0 if divisor > 0 else math.nan)
    if divisor > 0:
        for feature in own:
            mean = centroids.dtype(total(feature) / divisor)
            move += (float64(mean) - centroid[feature]) ** 2
            centroid[feature] = mean
    move = reduce.sum(warp, move)
    if warp.rank() == 0:
        moves[batch, label] = move
        if empty is not None and math.isnan(move):
            atomic.add(empty, batch, 1)
