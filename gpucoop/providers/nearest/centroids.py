"""The small kernels that get the centroids ready for a fused search."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.dtypes import DType, sum_dtype
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import accesses as tile
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.tile.layouts import WARP_ROWS
from gpucoop.providers.matrices.base import batches_of, part_of
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.plan import Plan
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE

_THREADS = 128
_SAMPLES = 9


class Centroids(NamedTuple):
    parts: list[Array]
    """The centroids themselves, or the operands that were made of them."""
    biases: Array | None
    """Each centroid's bias, or None if the search kernel has to work them out."""
    centre: Array | None
    mask: Array | None = None
    """Which of them take part, if not all do."""

    @staticmethod
    def batches(centroids: Array, mask: Array | None) -> Integer:
        """How many sets of them are prepared."""
        own = batches_of(centroids)
        return own if mask is None else math.maximum(own, mask.shape[0])

    @classmethod
    def allocate(
        cls, centroids: Array, plan: Plan, mask: Array | None = None
    ) -> tuple["Centroids", Integer]:
        """Allocates what the plan prepares, and gives the bytes that this takes."""
        (count, features), dtype = centroids.shape[-2:], plan.numerics.dtype
        batches = cls.batches(centroids, mask)
        stored: list[Array] = []

        def allocate(*shape: Integer, dtype: DType = dtype) -> Array:
            stored.append(host.allocate((batches, *shape), dtype))
            return stored[-1]

        centre, biases, copies = allocate(features) if plan.numerics.is_centred else None, None, []
        if plan.copies_centroids:
            padded = ceil_divide(math.maximum(features, 1), plan.norm_tile_k) * plan.norm_tile_k
            copies = [allocate(count, padded) for _ in range(plan.numerics.parts)]
        if not plan.is_raw:
            biases = allocate(ceil_divide(count, plan.tile_n) * plan.tile_n, dtype=sum_dtype(dtype))
        stored_bytes = sum(each.size * each.dtype.itemsize for each in stored)
        return cls(copies or [centroids], biases, centre, mask), stored_bytes

    def taking_part(
        self, batch: Integer, first: Integer, count: Integer
    ) -> Callable[[Value], Value]:
        """Tells of each centroid from `first` on whether it exists, and the mask leaves it in."""
        present = count - first
        if self.mask is None:
            return lambda row: row < present
        mask = part_of(self.mask, batch, 1)
        return lambda row: (row < present) & mask[math.minimum(first + row, count - 1)]

    def make_ready(self, x: Array, centroids: Array, plan: Plan, counters: Array | None) -> None:
        """Launches the kernels that fill these arrays. They also clear the counters."""
        if (centre := self.centre) is not None:
            # A guaranteed result owes nothing to the other rows, not even its rounding.
            rows = centroids if plan.numerics.is_guaranteed else x
            blocks = ceil_divide(centre.size, _THREADS)
            host.launch(find_centre, blocks, _THREADS, rows, centroids, centre)
        if self.biases is not None:
            blocks = ceil_divide(self.biases.size // WARP_ROWS, _THREADS // WARP_SIZE)
            host.launch(prepare, blocks, _THREADS, plan, centroids, self, counters)
        elif counters is not None:
            host.clear(counters)


@func
def find_centre(x: Array, centroids: Array, centre: Array) -> None:
    """Finds a point near the rows and the centroids, feature by feature, from a few of each.

    Short vectors round less, and leave fewer rows in doubt. It is the centroid's value, or 0, that
    is nearest to the rows' median. So stray rows or centroids cannot drag it away; and as it is a
    value of the data, whole numbers stay whole.
    """
    place = this_grid().rank()
    if place >= centre.size:
        return
    batch, feature = divmod(place, max(centre.shape[1], 1))
    rows, others = [_samples(part_of(n, batch), feature, centre.dtype) for n in (x, centroids)]

    def deviation(value: Value) -> Any:
        return sum(select(math.isfinite(row), abs(value - row), 0) for row in rows)

    median = _least_by(deviation, rows)
    has_sample = any(math.isfinite(each) for each in others)
    choices = [select(has_sample, centre.dtype(0), median), *others]
    centre[batch, feature] = _least_by(lambda value: abs(value - median), choices)


def _samples(matrix: Array, feature: Integer, dtype: DType) -> list[Value]:
    return [dtype(matrix[n * matrix.shape[0] // _SAMPLES, feature]) for n in range(_SAMPLES)]


def _least_by(cost: Callable[[Value], Value], values: list[Value]) -> Value:
    """The first finite value of the least cost; 0 if there is none."""
    found, least = values[0].dtype(0), values[0].dtype(math.inf)
    for value in values:
        is_better = math.isfinite(value) & ((own := cost(value)) < least)
        found, least = select(is_better, value, found), select(is_better, own, least)
    return found  # type: ignore[no-any-return]


@func
def prepare(plan: Plan, centroids: Array, ready: Centroids, counters: Array | None) -> None:
    """Writes the centroids' biases, and their operands if need be. A warp takes 16 centroids."""
    grid, warp, how, biases = this_grid(), this_warp(), plan.numerics, ready.biases
    assert biases is not None
    if counters is not None:
        for place in range(grid.rank(), len(counters), grid.count()):
            counters[place] = 0
    batch, first = divmod(grid.rank("warp") * WARP_ROWS, biases.shape[1])
    if batch >= len(biases):
        return
    matrix, squares = part_of(centroids, batch), tile.full(warp, (WARP_ROWS, 1), 0, biases.dtype)
    for feature in range(0, max(matrix.shape[1], 1), plan.norm_tile_k):
        centre = numerics.load_centre(warp, ready.centre, batch, feature, plan.norm_tile_k)
        shape = WARP_ROWS, plan.norm_tile_k
        items = tile.load(warp, matrix.tile(first, feature), shape, like=how.dtype)
        items = numerics.centred(how, items, centre)
        squares += numerics.squares_of(how, items)
        if plan.copies_centroids:
            for copy, part in zip(ready.parts, numerics.operands(how, items), strict=True):
                tile.store(copy.tile(batch, first, feature), part)
    own = numerics.biases_of(how, squares, ready.taking_part(batch, first, len(matrix)))
    tile.store(biases[batch].tile(first), own)
