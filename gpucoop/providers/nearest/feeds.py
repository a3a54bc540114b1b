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

    def take(self, role: Group, batch: Any, feature: Any, squares: Any) -> tuple[list[Array], Any]:
        """The right operands, and the centroids' squared norms with these features added."""
        stage = self._ring.take(role)
        return list(stage) if isinstance(stage, tuple) else [stage], squares

    def release(self, role: Group) -> None:
        self._ring.release(role)

    def take_weights(self, role: Group, first: Any, squares: Any) -> Array:
        weights: Array = self._weights.take(role)
        return weights[0]  # type: ignore[no-any-return]

    def release_weights(self, role: Group) -> None:
        self._weights.release(role)


class Raw:
    """Each centroid is read once, as it is. The one group makes its operands and its weight."""

    def __init__(self, centroids: Centroids, plan: Plan) -> None:
        (self._source,), self._centre, self._plan = centroids.parts, centroids.centre, plan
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

    def take(self, role: Group, batch: Any, feature: Any, squares: Any) -> tuple[list[Array], Any]:
        """It goes piece by piece as `prepare` does, so that the weights have the same bits."""
        stage, plan, how = self._ring.take(role), self._plan, self._plan.numerics
        if self._operands:
            role.sync()  # No warp still reads what was there before.
        for first in range(0, plan.width, plan.piece):
            centre = numerics.load_centre(role, self._centre, batch, feature + first, plan.piece)
            items = tile.load(role, stage.tile(0, first), (plan.columns, plan.piece))
            items = numerics.centred(items, centre)
            squares = squares + numerics.squares_of(how, items)
            for array, part in zip(self._operands, numerics.operands(how, items), strict=False):
                tile.store(array.tile(0, first), part)
        if self._operands:
            role.sync()
        return self._operands or [stage], squares

    def release(self, role: Group) -> None:
        self._ring.release(role)

    def take_weights(self, role: Group, first: Any, squares: Any) -> Array:
        present = self._source.shape[-2] - first
        weights = numerics.weights_of(self._plan.numerics, squares, present)
        role.sync()  # No warp still reads what was there before.
        tile.store(self._weights, weights)
        role.sync()
        return self._weights

    def release_weights(self, role: Group) -> None:
        pass
