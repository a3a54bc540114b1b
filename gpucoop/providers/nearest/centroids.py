"""The small kernels that get the centroids ready for a fused search."""

from typing import Any, NamedTuple

from gpucoop.builder import control, host, math
from gpucoop.builder.arithmetic import ceil_divide, select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import accesses as tile
from gpucoop.dialects.tile.layouts import WARP_ROWS
from gpucoop.providers.matrices.base import batches_of, part_of
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.plan import Numerics, Plan
from gpucoop.target import LINE_BYTES, WARP_SIZE

_THREADS = 128
_SAMPLES = 9


class Centroids(NamedTuple):
    parts: list[Array]
    """The centroids themselves, or the operands that were made of them."""
    weights: Array | None
    """None if the kernel has to work them out."""
    centre: Array | None
    stored_bytes: Any


def make_ready(centroids: Array, plan: Plan) -> Centroids:
    batches, (count, features), dtype = batches_of(centroids), centroids.shape[-2:], centroids.dtype
    stored: list[Array] = []

    def allocate(*shape: Any, dtype: Any = dtype) -> Array:
        stored.append(host.allocate((batches, *shape), dtype))
        return stored[-1]

    centre, weights, copies = allocate(features) if plan.numerics.is_centred else None, None, []
    if centre is not None:
        host.launch(find_centre, ceil_divide(centre.size, _THREADS), _THREADS, centroids, centre)
    if not plan.is_raw:
        depth = min(plan.width, LINE_BYTES // dtype.itemsize)
        if plan.copies_centroids:
            padded = ceil_divide(math.maximum(features, 1), depth) * depth
            copies = [allocate(count, padded) for _ in range(plan.numerics.parts)]
        weights = allocate(ceil_divide(count, plan.columns) * plan.columns, dtype=sum_dtype(dtype))
        blocks = ceil_divide(weights.size // WARP_ROWS, _THREADS // WARP_SIZE)
        host.launch(
            prepare, blocks, _THREADS, plan.numerics, depth, centroids, centre, copies, weights
        )
    stored_bytes = sum(each.size * each.dtype.itemsize for each in stored)
    return Centroids(copies or [centroids], weights, centre, stored_bytes)


@func
def find_centre(centroids: Array, centre: Array) -> None:
    """Each feature's median over a few centroids.

    Unlike a mean, it is a value of the data: whole numbers stay whole, and their ties stay ties.
    Nor can a stray centroid drag it away.
    """
    place = this_grid().rank()
    if place >= centre.size:
        return
    batch, feature = divmod(place, centre.shape[1])
    column = part_of(centroids, batch)[:, feature]
    samples = [column[n * len(column) // _SAMPLES] for n in control.unroll(_SAMPLES)]
    median, least = centre.dtype(0), centre.dtype(math.inf)
    for sample in samples:
        spread = sum(select(math.isfinite(other), abs(sample - other), 0) for other in samples)
        if math.isfinite(sample) & (spread < least):
            median, least = sample, spread
    centre[batch, feature] = median


@func
def prepare(
    how: Numerics, depth: int, centroids: Array, centre: Any, copies: list[Array], weights: Array
) -> None:
    """A warp takes 16 centroids."""
    warp = this_warp()
    batch, first = divmod(this_grid().rank("warp") * WARP_ROWS, weights.shape[1])
    if batch >= len(weights):
        return
    matrix, squares = part_of(centroids, batch), tile.full(warp, (WARP_ROWS, 1), 0, weights.dtype)
    for feature in range(0, max(matrix.shape[1], 1), depth):
        items = tile.load(warp, matrix.tile(first, feature), (WARP_ROWS, depth))
        parts = numerics.operands(
            how, items, numerics.load_centre(warp, centre, batch, feature, depth)
        )
        squares += numerics.squares_of(parts)
        for copy, part in zip(copies, parts, strict=False):
            tile.store(copy.tile(batch, first, feature), part)
    present = len(matrix) - first
    tile.store(weights[batch].tile(first), numerics.weights_of(how.metric, squares, present))
