"""The two ways in which centroids reach the groups that multiply.

The loaders `fill` each tile of features and then `fill_weights`. A group does likewise with `take`
and `release`, and with `take_weights` and `release_weights`.
"""

from typing import Any

from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.rings import Ring
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.tiles import accesses as tile
from gpucoop.builder.tiles.values import Tile
from gpucoop.providers.matrices.base import batch_index
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.plan import Plan


class Prepared:
    """The operands and the weights lie ready in global memory."""

    def __init__(self, centroids: Centroids, plan: Plan) -> None:
        self._centroids, dtype = centroids, plan.numerics.dtype
        stage = [((plan.columns, plan.width), dtype)] * len(centroids.parts)
        self._ring = Ring(
            plan.centroid_stages, *stage, swizzled=True, copier=plan.centroid_copier, warp=1
        )
        row = (1, plan.columns), sum_dtype(dtype)
        self._weights = Ring(plan.weight_stages, row, copier=plan.centroid_copier, warp=2)

    def fill(self, batch: Any, first: Any, feature: Any) -> None:
        parts = self._centroids.parts
        self._ring.fill(*(each.tile(*batch_index(each, batch), first, feature) for each in parts))

    def fill_weights(self, batch: Any, first: Any) -> None:
        weights: Any = self._centroids.weights
        self._weights.fill(weights.tile(*batch_index(weights, batch, 1), first))

    def take(self, role: Group, centre: Tile | None) -> tuple[list[Array], Any]:
        """The right operands, and what these features add to the centroids' squared norms."""
        stage = self._ring.take(role)
        return list(stage) if isinstance(stage, tuple) else [stage], 0

    def release(self, role: Group) -> None:
        self._ring.release(role)

    def take_weights(self, role: Group, squares: Any, present: Any) -> Array:
        weights: Array = self._weights.take(role)
        return weights

    def release_weights(self, role: Group) -> None:
        self._weights.release(role)


class Raw:
    """Each centroid is read once, as it is. The one group makes its operands and its weight."""

    def __init__(self, centroids: Centroids, plan: Plan) -> None:
        (self._source,), self._plan = centroids.parts, plan
        shape, dtype = (plan.columns, plan.width), plan.numerics.dtype
        self._ring = Ring(
            plan.centroid_stages, (shape, dtype), swizzled=True, copier=plan.centroid_copier, warp=1
        )
        count = plan.numerics.parts if plan.numerics.changes_inputs else 0
        self._operands = [shared_array(shape, dtype, swizzled=True) for _ in range(count)]
        self._weights = shared_array(plan.columns, sum_dtype(dtype))

    def fill(self, batch: Any, first: Any, feature: Any) -> None:
        self._ring.fill(self._source.tile(*batch_index(self._source, batch), first, feature))

    def fill_weights(self, batch: Any, first: Any) -> None:
        pass

    def take(self, role: Group, centre: Tile | None) -> tuple[list[Array], Any]:
        stage, plan = self._ring.take(role), self._plan
        items = tile.load(role, stage, (plan.columns, plan.depth))
        parts = numerics.operands(plan.numerics, items, centre)
        if self._operands:
            _share(role, self._operands, parts)
        return self._operands or [stage], numerics.squares_of(plan.numerics, parts)

    def release(self, role: Group) -> None:
        self._ring.release(role)

    def take_weights(self, role: Group, squares: Any, present: Any) -> Array:
        weights = numerics.weights_of(self._plan.numerics.metric, squares, present)
        _share(role, [self._weights], [weights])
        return self._weights

    def release_weights(self, role: Group) -> None:
        pass


def _share(group: Group, arrays: list[Array], tiles: list[Tile]) -> None:
    group.sync()  # No warp still reads what was there before.
    for array, each in zip(arrays, tiles, strict=True):
        tile.store(array, each)
    group.sync()
