"""Adds up the rows of each cluster, in an order that depends on the labels alone.

The rows are sorted by label and cut into equal runs, however skewed the clusters. A thread sums one
vector of features over a run. What it has of a cluster that began in an earlier run is a carry, and
a second kernel adds those.
"""

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block, this_grid
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import float32, float64, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.builder.vectors import reinterpret
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.rounding import ceil_divide

_IN_FLIGHT = 8
_SHORTEST_RUN, _LONGEST_RUN = 32, 256
_THREADS_PER_PROCESSOR = 2048
_MOST_CARRIES = 512
"""About as many as a thread adds, if one cluster has all rows."""


def add_rows(
    points: Points, labels: Array, order: Array, ends: Array, sums: Array, first: Value
) -> None:
    piece = slice(first, first + order.shape[1])
    points, labels = points.cut(piece), labels[:, piece]
    batches, rows, features = points.x.shape
    width = batches * (features // points.vector)
    per_thread = width * rows // (host.processors() * _THREADS_PER_PROCESSOR)
    run = math.clamp(per_thread, _SHORTEST_RUN, _LONGEST_RUN) // _IN_FLIGHT * _IN_FLIGHT
    runs = ceil_divide(rows, run)
    carries = host.allocate((batches, runs - 1, features + 1), float64)
    arguments = ends, run, sums, carries
    host.launch(
        sum_runs, ceil_divide(width * runs, THREADS), THREADS, points, labels, order, *arguments
    )
    per_block = math.clamp(THREADS * _MOST_CARRIES // runs, 1, THREADS)
    host.launch(add_carries, ceil_divide(sums.size, per_block), THREADS, *arguments, per_block)


@func
def _start_of(ends: Array, batch: Integer, label: Integer) -> Integer:
    return ends[batch, label - 1] if label > 0 else 0


@func
def sum_runs(
    points: Points,
    labels: Array,
    order: Array,
    ends: Array,
    run: Value,
    sums: Array,
    carries: Array,
) -> None:
    batches, rows, features = points.x.shape
    number, column = divmod(this_grid().rank(), features // points.vector)
    (batch, own_run), feature = divmod(number, ceil_divide(rows, run)), column * points.vector
    if batch >= batches:
        return
    start = int32(own_run * run)
    stop = min(start + int32(run), int32(ends[batch, ends.shape[1] - 1]))
    while start < stop:
        label = labels[batch, order[batch, start]]
        end, is_carry = min(stop, int32(ends[batch, label])), _start_of(ends, batch, label) < start
        totals, weight = _sum_of(points, batch, feature, order[batch], start, end)
        places = [feature + offset for offset in unroll(points.vector)]
        for place, total in [*zip(places, totals, strict=True), (features, weight)]:
            if place < features or feature == 0:
                if is_carry:
                    carries[batch, own_run - 1, place] = total
                else:  # No other thread adds to it. An atomic spares the wait for a load.
                    atomic.add(sums, (batch, label, place), total)
        start = end


@func
def add_carries(ends: Array, run: Value, sums: Array, carries: Array, per_block: Value) -> None:
    """A block takes `per_block` sums, and its threads share out the carries of each."""
    block, width, parts = this_block(), int32(per_block), shared_array(THREADS, float64)
    (lane, place), lanes, own = divmod(block.rank(), width), THREADS // width, float64(0)
    cluster, feature = divmod(block_idx.x * per_block + place, sums.shape[2])
    batch, label = divmod(cluster, sums.shape[1])
    if batch < len(sums) and lane < lanes:
        bounds = _start_of(ends, batch, label), ends[batch, label] - 1
        first, end = [int32(each) // int32(run) for each in bounds]
        for start in range(first + lane, end, lanes * _IN_FLIGHT):
            numbers = [start + n * lanes for n in unroll(_IN_FLIGHT)]
            loaded = [carries[batch, min(each, end - 1), feature] for each in numbers]
            own += sum(a if n < end else 0 for a, n in zip(loaded, numbers, strict=True))
    parts[block.rank()] = own
    block.sync()
    if batch < len(sums) and lane == 0:
        for other in range(place + width, THREADS, width):
            own += parts[other]
        if own != 0:
            atomic.add(sums, (batch, label, feature), own)


@func
def _sum_of(
    points: Points, batch: Integer, feature: Integer, order: Array, start: Integer, end: Integer
) -> tuple[list[Value], Value]:
    # Float32 has bits to spare only for a run of narrow numbers, and lacks the range for weights.
    sum_type = float32 if points.x.dtype.bits <= 16 and points.weights is None else float64
    totals, weight = [sum_type(0)] * points.vector, sum_type(0)

    def fetch(place: Integer) -> tuple[Value, Value, list[Value]]:
        """Loads a row, with the weight 0 past the end: a branch would keep the loads apart."""
        row = int32(order[min(place, end - 1)])
        words = _words(list(points.x.load((batch, row, feature), points.vector)))
        own, scale = sum_type(points.weight(batch, row)), sum_type(points.scale(batch, row))
        return own if place < end else sum_type(0), scale, words

    # Each round adds what the last one fetched, or ptxas would load the rows one by one.
    fetched = [(sum_type(0), sum_type(1), _words([points.x.dtype(0)] * points.vector))] * _IN_FLIGHT
    while start < end + _IN_FLIGHT:
        for own, scale, words in fetched:
            items, factor = reinterpret(words, points.x.dtype), own * scale
            totals = [a + factor * sum_type(b) for a, b in zip(totals, items, strict=True)]
            weight += own if scale > 0 else 0
        fetched = [fetch(start + offset) for offset in unroll(_IN_FLIGHT)]
        start += _IN_FLIGHT
    return totals, weight


def _words(items: list[Value]) -> list[Value]:
    """Packs narrow items into words, since taking them apart would have to wait for the load."""
    return reinterpret(items, int32 if len(items) > 1 else items[0].dtype)
