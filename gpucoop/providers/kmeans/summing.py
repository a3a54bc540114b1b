"""Adds up the rows of each cluster, in an order that depends on the labels alone.

The rows are sorted by label and cut into equal runs, however skewed the clusters. A thread sums one
vector of features over a run. What it has of a cluster that began in an earlier run is a carry.
Those are added in two more kernels: first the sections that lie within one cluster, then the rest.
"""

from typing import NamedTuple

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.dtypes import bfloat16, float32, float64, int32, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.builder.vectors import reinterpret
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.rounding import ceil_divide

_IN_FLIGHT = 8
_SHORTEST_RUN, _LONGEST_RUN = 8, 256
_THREADS_PER_PROCESSOR = 2048


def add_rows(
    points: Points, labels: Array, order: Array, ends: Array, sums: Array, first: Value
) -> None:
    piece = slice(first, first + order.shape[1])
    points, labels = points.cut(piece), labels[:, piece]
    batches, rows, features = points.x.shape
    width = batches * (features // points.vector)
    per_thread = width * rows // (host.processors() * _THREADS_PER_PROCESSOR)
    run = math.clamp(per_thread, _SHORTEST_RUN, _LONGEST_RUN) // _IN_FLIGHT * _IN_FLIGHT
    count = ceil_divide(rows, run) - 1
    section = int64(1) << (int64.bits + 1 - math.clz(int64(count))) // 2  # About its root.
    carries = _Carries(host.allocate((batches, count, features + 1), float64), run, section)
    blocks = ceil_divide(width * (count + 1), THREADS)
    host.launch(sum_runs, blocks, THREADS, points, labels, order, ends, sums, carries)
    blocks = ceil_divide(batches * (count // section) * (features + 1), THREADS)
    host.launch(sum_sections, blocks, THREADS, labels, order, carries)
    host.launch(add_carries, ceil_divide(sums.size, THREADS), THREADS, ends, sums, carries)


class _Carries(NamedTuple):
    sums: Array
    """Of each run but the first: (batch, carry, features + 1)."""
    run: Value
    """The rows in a run."""
    section: Value
    """The carries in a section."""


@func
def _start_of(ends: Array, batch: Integer, label: Integer) -> Integer:
    return ends[batch, label - 1] if label > 0 else 0


@func
def sum_runs(
    points: Points, labels: Array, order: Array, ends: Array, sums: Array, carries: _Carries
) -> None:
    (batches, rows, features), run = points.x.shape, carries.run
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
                    carries.sums[batch, own_run - 1, place] = total
                else:  # No other thread adds to it. An atomic spares the wait for a load.
                    atomic.add(sums, (batch, label, place), total)
        start = end


@func
def sum_sections(labels: Array, order: Array, carries: _Carries) -> None:
    """Sums each section whose carries are all of one cluster, into the first of them."""
    (batches, count, width), section = carries.sums.shape, carries.section
    number, feature = divmod(this_grid().rank(), width)
    batch, own = divmod(number, math.maximum(count // section, 1))
    if batch >= batches:
        return
    first, end = own * section, (own + 1) * section
    places = (first + 1) * carries.run - 1, end * carries.run
    before, last = [labels[batch, order[batch, place]] for place in places]
    if 0 <= before == last:
        column = carries.sums[batch, :, feature]
        column[first] = _total(column, first, end, 1)


@func
def add_carries(ends: Array, sums: Array, carries: _Carries) -> None:
    cluster, feature = divmod(this_grid().rank(), sums.shape[2])
    batch, label = divmod(cluster, sums.shape[1])
    if batch >= len(sums):
        return
    places, section = (_start_of(ends, batch, label), ends[batch, label] - 1), carries.section
    first, end = [int32(place) // int32(carries.run) for place in places]
    if first < end:
        low = min((first + section - 1) & -section, end)
        high, column = max(end & -section, low), carries.sums[batch, :, feature]
        parts = (first, low, 1), (low, high, section), (high, end, 1)
        sums[batch, label, feature] += sum(_total(column, *part) for part in parts)


@func
def _total(column: Array, first: Integer, end: Integer, step: Integer) -> Value:
    """Each round adds what the last one loaded, or ptxas would wait for each load in turn."""
    total, loaded = float64(0), [float64(0)] * _IN_FLIGHT
    for start in range(int32(first), int32(end), int32(step * _IN_FLIGHT)):
        total += sum(loaded)
        places = [start + n * int32(step) for n in unroll(_IN_FLIGHT)]
        loaded = [column[place] if place < int32(end) else float64(0) for place in places]
    whole: Value = total + sum(loaded)
    return whole


@func
def _sum_of(
    points: Points, batch: Integer, feature: Integer, order: Array, start: Integer, end: Integer
) -> tuple[list[Value], Value]:
    # Float32 has bits to spare only for a run of narrow numbers, and lacks the range for weights.
    sum_type = float32 if points.x.dtype.bits <= 16 and points.weights is None else float64
    totals, weight = [sum_type(0)] * points.vector, sum_type(0)
    # A run of bfloat16 could overflow. This factor loses no bit of one, even of a subnormal.
    shrink = _LONGEST_RUN if points.x.dtype is bfloat16 and points.scales is None else 1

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
            items, factor = reinterpret(words, points.x.dtype), own * scale / shrink
            totals = [a + factor * sum_type(b) for a, b in zip(totals, items, strict=True)]
            weight += own if scale > 0 else 0
        fetched = [fetch(start + offset) for offset in unroll(_IN_FLIGHT)]
        start += _IN_FLIGHT
    return [float64(each) * shrink for each in totals], weight


def _words(items: list[Value]) -> list[Value]:
    """Packs narrow items into words, since taking them apart would have to wait for the load."""
    return reinterpret(items, int32 if len(items) > 1 else items[0].dtype)
