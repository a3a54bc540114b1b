"""Joins cells of rows until k are left, by Ward's criterion: the least rise in inertia.

Each round finds every cell's cheapest merge with a heavier neighbour, and makes the cheapest of
those. The arrays keep their sizes, so a cell that is empty, or has been merged, has a mean of NaN.
"""

from typing import Any

import gpucoop as gp
from gpucoop import coop, math
from gpucoop.builder.dtypes import common_float, sum_dtype
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.summing import move_centroids, new_sums, sum_rows
from gpucoop.ops.nearest.arguments import Search

_ROUNDS, _NEIGHBORS = 10, 16
_PERCENT_LEFT = 60
"""Of the surplus cells, after each round but the last. Costs change as cells merge."""
_THREADS = 256
_LEAST_COST = -1e30


@gp.func
def merge_cells(
    points: Points, cells: gp.Array, count: Any, seeds: gp.Array, search: Search
) -> None:
    """Writes the means of the merged cells over the seeds, as far as there are any."""
    (batches, k, features), dtype = seeds.shape, common_float(points.x.dtype)
    means = gp.empty((batches, count, features), dtype)
    weights, sums = gp.empty((batches, count), gp.float64), new_sums(means)
    order, labels = (gp.empty((batches, count), each) for each in (gp.int64, gp.int32))
    sum_rows(points, cells, sums, search)
    surplus, blocks = count - k, gp.ceil_divide(batches * count, _THREADS)
    for round_ in range(_ROUNDS + 1):
        means[:] = math.nan
        move_centroids(sums, means, points.is_spherical)
        if round_ == _ROUNDS:
            break
        surplus = surplus * _PERCENT_LEFT // 100 if round_ < _ROUNDS - 1 else 0
        merges = _cheapest_merges(means, sums[:, :, features], weights, search)
        gp.algorithms.argsort(merges[1], out=order)
        follow_merges[blocks, _THREADS](*merges, order, count - k - surplus, labels)
        sums[:] = 0
        sum_rows(Points(means, weights), labels, sums, search)
    take_survivors[gp.ceil_divide(seeds.size, _THREADS), _THREADS](means, order, seeds)


def _cheapest_merges(means: gp.Array, totals: gp.Array, weights: gp.Array, search: Search) -> Any:
    """Each cell's partner and cost. It also copies the cells' totals to `weights`."""
    shape = *totals.shape, _NEIGHBORS
    neighbors = gp.empty(shape, gp.int32), gp.empty(shape, sum_dtype(means.dtype))
    search.half().emit_knn(means, means, None, *neighbors)
    merges = gp.empty(totals.shape, gp.int32), gp.empty(totals.shape, gp.float32)
    blocks, is_spherical = gp.ceil_divide(totals.size, _THREADS), search.metric == "cosine"
    price_merges[blocks, _THREADS](totals, *neighbors, is_spherical, weights, *merges)
    return merges


def log_length(distance: Any, is_spherical: bool) -> Any:
    """The logarithm of a distance in space, but for a constant. Logarithms keep any in range."""
    return gp.float32(math.log(distance)) * (0.5 if is_spherical else 1)


@gp.kernel
def price_merges(
    totals: gp.Array,
    neighbors: gp.Array,
    distances: gp.Array,
    is_spherical: gp.Const,
    weights: gp.Array,
    partners: gp.Array,
    costs: gp.Array,
) -> None:
    """Costs are logarithms: -inf for a cell that is gone, and inf for one without a partner."""
    batch, cell = place = divmod(coop.this_grid().rank(), totals.shape[1])
    if batch >= len(totals):
        return
    own, partner, least = totals[place], gp.int32(cell), gp.float32(math.inf)
    for other, distance in zip(neighbors[place], distances[place], strict=True):
        theirs = totals[batch, max(other, 0)]
        if other >= 0 and (theirs > own or (theirs == own and other < cell)):
            share = gp.float32(math.log(own / (1 + own / theirs)))
            cost = max(2 * log_length(distance, is_spherical) + share, gp.float32(_LEAST_COST))
            if cost < least:
                partner, least = other, cost
    is_gone = neighbors[batch, cell, 0] < 0
    weights[place], partners[place] = own, -1 if is_gone else partner
    costs[place] = -math.inf if is_gone else least


@gp.kernel
def follow_merges(
    partners: gp.Array, costs: gp.Array, order: gp.Array, count: int, labels: gp.Array
) -> None:
    """Labels each cell with the one that it ends in, if the first `count` in the order merge."""
    batch, cell = place = divmod(coop.this_grid().rank(), costs.shape[1])
    if batch >= len(costs):
        return
    last = order[batch, count - 1]
    while cell >= 0 and partners[batch, cell] != cell:
        cost, bound = costs[batch, cell], costs[batch, last]
        if cost > bound or (cost == bound and cell > last):
            break
        cell = partners[batch, cell]  # It is heavier, so this ends.
    labels[place] = cell


@gp.kernel
def take_survivors(means: gp.Array, order: gp.Array, seeds: gp.Array) -> None:
    _, k, features = seeds.shape
    number, feature = divmod(coop.this_grid().rank(), features)
    batch, label = divmod(number, k)
    if batch < len(seeds):
        mean = means[batch, order[batch, order.shape[1] - 1 - label]]
        if math.isfinite(mean[0]):
            seeds[batch, label, feature] = mean[feature]
