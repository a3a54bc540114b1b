"""Joins cells of rows until k are left, by Ward's criterion: the least rise in inertia.

Each round finds every cell's cheapest merge with a heavier neighbour, and makes the cheapest of
those. The arrays keep their sizes, so a cell that is empty, or has been merged, has a mean of NaN.
"""

from typing import Any

import gpucoop as gp
from gpucoop.builder.dtypes import common_float, sum_dtype
from gpucoop.metrics import COSINE
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.summing import move_centroids, new_sums, sum_rows
from gpucoop.ops.nearest.arguments import Search

_ROUNDS, _NEIGHBORS = 10, 16
_PERCENT_LEFT = 60
"""Of the surplus cells, after each round but the last. Costs change as cells merge."""
_THREADS = 256


@gp.func
def merge_cells(
    points: Points, cells: gp.Array, count: Any, seeds: gp.Array, search: Search
) -> None:
    """Writes the means of the merged cells over the seeds, as far as there are any."""
    (batches, k, features), dtype = seeds.shape, common_float(points.x.dtype)
    means = gp.empty((batches, count, features), dtype)
    weights, sums = gp.empty((batches, count), gp.float64), new_sums(means)
    ranks, labels = (gp.empty((batches, count), each) for each in (gp.int64, gp.int32))
    sum_rows(points, cells, sums, search)
    surplus, blocks = count - k, gp.ceil_divide(batches * count, _THREADS)
    for round_ in range(_ROUNDS + 1):
        means[:] = gp.math.nan
        move_centroids(sums, means, points.is_spherical)
        if round_ == _ROUNDS:
            break
        surplus = surplus * _PERCENT_LEFT // 100 if round_ < _ROUNDS - 1 else 0
        partners, costs = _cheapest_merges(means, sums[:, :, features], weights, search)
        rank_costs[blocks * gp.WARP_SIZE, _THREADS](costs, ranks)
        follow_merges[blocks, _THREADS](partners, ranks, count - k - surplus, labels)
        sums[:] = 0
        sum_rows(Points(means, weights), labels, sums, search)
    take_survivors[gp.ceil_divide(means.size, _THREADS), _THREADS](means, ranks, seeds)


def _cheapest_merges(means: gp.Array, totals: gp.Array, weights: gp.Array, search: Search) -> Any:
    """Each cell's partner and cost. It also copies the cells' totals to `weights`."""
    shape = *totals.shape, _NEIGHBORS
    neighbors = gp.empty(shape, gp.int32), gp.empty(shape, sum_dtype(means.dtype))
    search.half().emit_knn(means, means, None, *neighbors)
    merges = gp.empty(totals.shape, gp.int32), gp.empty(totals.shape, gp.float64)
    blocks, is_spherical = gp.ceil_divide(totals.size, _THREADS), search.metric == COSINE
    price_merges[blocks, _THREADS](totals, *neighbors, is_spherical, weights, *merges)
    return merges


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
    """A cost is the root of the rise in inertia; -1 for a cell that is gone, inf for a lone one."""
    batch, cell = place = divmod(gp.coop.this_grid().rank(), totals.shape[1])
    if batch >= len(totals):
        return
    own, partner, least = totals[place], gp.int32(cell), gp.float64(gp.math.inf)
    for number in range(neighbors.shape[2]):
        other, distance = neighbors[batch, cell, number], distances[batch, cell, number]
        theirs = totals[batch, max(other, 0)]
        if other >= 0 and (theirs > own or (theirs == own and other < cell)):
            length = gp.math.sqrt(distance) if is_spherical else distance
            cost = length * gp.math.sqrt(own / (1 + own / theirs))
            if cost < least:
                partner, least = other, cost
    is_gone = neighbors[batch, cell, 0] < 0
    weights[place], partners[place] = own, -1 if is_gone else partner
    costs[place] = -1 if is_gone else least


@gp.kernel
def rank_costs(costs: gp.Array, ranks: gp.Array) -> None:
    """A warp counts the cells before one. Beside the search of all pairs, no sort would gain."""
    warp, (batch, cell) = (
        gp.coop.this_warp(),
        divmod(gp.coop.this_grid().rank("warp"), costs.shape[1]),
    )
    if batch >= len(costs):
        return
    own, count = costs[batch, cell], 0
    for other in range(warp.rank(), costs.shape[1], warp.count()):
        count += (costs[batch, other] < own) | ((costs[batch, other] == own) & (other < cell))
    ranks[batch, cell] = gp.coop.sum(warp, count)


@gp.kernel
def follow_merges(partners: gp.Array, ranks: gp.Array, count: int, labels: gp.Array) -> None:
    """Labels each cell with the one that it ends in, if the cheapest `count` merge."""
    batch, cell = place = divmod(gp.coop.this_grid().rank(), ranks.shape[1])
    if batch >= len(ranks):
        return
    while cell >= 0 and ranks[batch, cell] < count and partners[batch, cell] != cell:
        cell = partners[batch, cell]  # It is heavier, so this ends.
    labels[place] = cell


@gp.kernel
def take_survivors(means: gp.Array, ranks: gp.Array, seeds: gp.Array) -> None:
    """The last in rank comes first, so any cells that are gone leave the last seeds as they are."""
    _, count, features = means.shape
    number, feature = divmod(gp.coop.this_grid().rank(), features)
    batch, cell = divmod(number, count)
    if batch < len(means) and gp.math.isfinite(means[batch, cell, 0]):
        label = count - 1 - ranks[batch, cell]
        if label < seeds.shape[1]:
            seeds[batch, label, feature] = means[batch, cell, feature]
