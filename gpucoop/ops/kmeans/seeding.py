"""Picks the first centroids.

k-means++ reads the rows for each centroid in turn. So for more than a few, the rows are cut into
four times as many cells in a few passes, as by k-means||, and `merging.py` then joins those.
"""

from typing import Any

import gpucoop as gp
from gpucoop.builder.dtypes import common_float, sum_dtype
from gpucoop.ops.kmeans.merging import merge_cells
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.nearest.arguments import Search

_MOST_GREEDY_SEEDS = 16
_ROUNDS, _CELLS_PER_SEED = 8, 4
_POWERS = 2.0, 8.0
"""Of the distance in a row's odds. Half of the draws take the second, to find small clusters."""
_THREADS = 256


def seed(points: Points, seeds: gp.Array, key: Any, method: str, search: Search) -> None:
    """Writes the seeds, which are (batch, k, features)."""
    if method == "k-means++":
        has_few = gp.host.guard(seeds.shape[1] <= _MOST_GREEDY_SEEDS)
        why_not = None if has_few else f"it is slow for over {_MOST_GREEDY_SEEDS} clusters"
        method = gp.host.choose_provider("k-means++", None, {"greedy": why_not, "cells": None})
    # Where there are too few distinct rows to make the cells, the random ones stay.
    points.op("kmeans.seed", seeds=seeds, key=key, greedy=method == "greedy")
    if method == "cells":
        draws = gp.ceil_divide(_CELLS_PER_SEED * seeds.shape[1], _ROUNDS)
        search = search if points.is_spherical else search._replace(metric="euclidean")
        cells = _cut_into_cells(points, seeds[:, :draws], key, search)
        merge_cells(points, cells, _ROUNDS * draws, seeds, search)


@gp.func
def _cut_into_cells(points: Points, first: gp.Array, key: Any, search: Search) -> gp.Array:
    """Numbers each row by the nearest drawn row. A round draws by distance from all before it."""
    (batches, rows, _), draws, dtype = points.x.shape, first.shape[1], points.x.dtype
    drawn, races = gp.empty_like(first, common_float(dtype)), gp.zeros((batches, draws), gp.int64)
    best, latest = [
        (gp.empty((batches, rows), gp.int32), gp.empty((batches, rows), sum_dtype(dtype)))
        for _ in gp.unroll(2)
    ]
    drawn[:] = first
    for round_ in range(_ROUNDS):
        search.half().emit(points.x, drawn, *latest)
        blocks = gp.ceil_divide(batches * rows, _THREADS)
        race_rows[blocks, _THREADS](points, best, latest, races, key, round_)
        blocks = gp.ceil_divide(races.size * gp.WARP_SIZE, _THREADS)
        take_winners[blocks, _THREADS](points, races, drawn, key, round_)
    return best[0]


@gp.kernel
def race_rows(
    points: Points, best: Any, latest: Any, races: gp.Array, key: int, round_: int
) -> None:
    """Takes in the latest search, and enters each row in the race for one draw.

    If each has an exponential delay over its odds, the first to arrive is drawn by those odds.
    A row's lead is minus the logarithm of that time, which keeps any odds in range.
    """
    (cells, distances), (batches, draws) = best, races.shape
    index = gp.coop.this_grid().rank()
    batch, row = place = divmod(index, cells.shape[1])
    if batch >= batches:
        return
    label, distance = latest[0][place], latest[1][place]
    if round_ == 0 or distance < distances[place]:
        cells[place], distances[place] = -1 if label < 0 else round_ * draws + label, distance
    distance, weight = distances[place], 1 if points.weights is None else points.weights[place]
    has_direction = not points.is_spherical or points.scales[place] > 0
    if distance > 0 and 0 < weight < gp.math.inf and has_direction:
        stripe = row // draws
        race = (row + _shift(key, round_, stripe)) % draws
        chance = max(gp.random.uniform(key, index * _ROUNDS + round_), gp.float32(2**-25))
        power = _POWERS[0] if (race + round_) % 2 else _POWERS[1]
        power /= 2 if points.is_spherical else 1  # A cosine distance grows as a square.
        lead = gp.float32(power * gp.math.log(distance)) - gp.math.log(-gp.math.log1p(-chance))
        lead += 0 if points.weights is None else gp.float32(gp.math.log(gp.float64(weight)))
        # In fixed point, so that entries are positive integers. No finite lead comes near 2^13.
        entry = ((gp.int64(min(lead, 2**13) * 2**16) + 2**30) << 32) | stripe
        if entry > gp.atomic.load(races, (batch, race)):
            gp.atomic.max(races, (batch, race), entry)


def _shift(key: Any, round_: Any, stripe: Any) -> Any:
    """Each stripe of rows has one in every race. This deals them anew, whatever their order."""
    return gp.int64(gp.random.bits(~key, stripe * _ROUNDS + round_))


@gp.kernel
def take_winners(points: Points, races: gp.Array, drawn: gp.Array, key: int, round_: int) -> None:
    """A warp copies each winner, and clears its race. One that nobody entered gives NaN."""
    warp, (batches, draws) = gp.coop.this_warp(), races.shape
    batch, race = divmod(gp.coop.this_grid().rank("warp"), draws)
    if batch >= batches:
        return
    entry = races[batch, race]
    stripe = entry % 2**32
    row = stripe * draws + (race - _shift(key, round_, stripe)) % draws
    for feature in range(warp.rank(), drawn.shape[2], warp.count()):
        drawn[batch, race, feature] = points.x[batch, row, feature] if entry else gp.math.nan
    warp.sync()
    if warp.rank() == 0:
        races[batch, race] = 0
