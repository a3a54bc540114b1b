"""Moves each centroid to the mean of its rows."""

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.dtypes import float64
from gpucoop.builder.syntax.functions import func
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.providers.kmeans.refilling import RefillState, refill
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE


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
    totals = sums[batch, label]
    divisor = totals[features]
    if is_spherical:
        squares = float64(0)
        for feature in own:
            squares += (totals[feature] / divisor) ** 2  # A weighted sum's square may overflow.
        divisor *= math.sqrt(reduce.sum(warp, squares))
    move = float64(0 if divisor > 0 else math.nan)
    if divisor > 0:
        for feature in own:
            mean = centroids.dtype(totals[feature] / divisor)
            move += (float64(mean) - centroid[feature]) ** 2
            centroid[feature] = mean
    move = reduce.sum(warp, move)
    if warp.rank() == 0:
        moves[batch, label] = move
        if empty is not None and math.isnan(move):
            atomic.add(empty, batch, 1)
