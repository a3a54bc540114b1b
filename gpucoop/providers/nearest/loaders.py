"""The two loaders of centroids, which bring them to the groups that multiply.

The loader role calls `fill` for each k-tile, and then `fill_biases`. A group does likewise with
`take` and `release`, and with `take_biases` and `release_biases`.
"""

from typing import TypeAlias

from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.rings import Ring
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.tiles import accesses as tile
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer
from gpucoop.providers.matrices.base import batch_index
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.plan import Plan

Norms: TypeAlias = Tile | None
"""The centroids' squared norms so far. Only `RawLoader` sums them."""


class PreparedLoader:
    """Loads operands and biases that `prepare` has left in global memory."""

    def __init__(self, centroids: Centroids, plan: Plan) -> None:
        self._centroids, dtype = centroids, plan.numerics.dtype
        stage = [((plan.tile_n, plan.stage_columns), dtype)] * len(centroids.parts)
        self._ring = Ring(
            plan.centroid_stages, *stage, swizzled=True, copier=plan.centroid_copier, warp=1
        )
        row = (1, plan.tile_n), sum_dtype(dtype)
        self._biases = Ring(plan.bias_stages, row, copier=plan.centroid_copier, warp=2)

    def fill(self, batch: Integer, first: Integer, feature: Integer) -> None:
        parts = self._centroids.parts
        self._ring.fill(*(each.tile(*batch_index(each, batch), first, feature) for each in parts))

    def fill_biases(self, batch: Integer, first: Integer) -> None:
        biases = self._centroids.biases
        assert biases is not None
        self._biases.fill(biases.tile(*batch_index(biases, batch, 1), first))

    def take(
        self, role: Group, batch: Integer, feature: Integer, squares: Norms
    ) -> tuple[list[Array], Norms]:
        """The right operands, and the centroids' squared norms with these features added."""
        stage = self._ring.take(role)
        return list(stage) if isinstance(stage, tuple) else [stage], squares

    def release(self, role: Group) -> None:
        self._ring.release(role)

    def take_biases(self, role: Group, batch: Integer, first: Integer, squares: Norms) -> Array:
        biases: Array = self._biases.take(role)[0]
        return biases

    def release_biases(self, role: Group) -> None:
        self._biases.release(role)


class RawLoader:
    """Loads each centroid once, as it is. The one group makes its operands and its bias."""

    def __init__(self, centroids: Centroids, plan: Plan) -> None:
        (self._source,), self._centroids, self._plan = centroids.parts, centroids, plan
        shape, dtype = (plan.tile_n, plan.stage_columns), plan.numerics.dtype
        stage = (plan.tile_n, plan.columns_of(plan.centroid_type)), plan.centroid_type
        self._ring = Ring(
            plan.centroid_stages, stage, swizzled=True, copier=plan.centroid_copier, warp=1
        )
        count = plan.numerics.parts if plan.changes_centroids else 0
        self._operands = [shared_array(shape, dtype, swizzled=True) for _ in range(count)]
        self._biases = shared_array(plan.tile_n, sum_dtype(dtype))

    def fill(self, batch: Integer, first: Integer, feature: Integer) -> None:
        self._ring.fill(self._source.tile(*batch_index(self._source, batch), first, feature))

    def fill_biases(self, batch: Integer, first: Integer) -> None:
        pass

    def take(
        self, role: Group, batch: Integer, feature: Integer, squares: Norms
    ) -> tuple[list[Array], Norms]:
        """Makes the operands, in the steps of `prepare`, so that the biases have the same bits."""
        assert squares is not None
        stage, plan, how = self._ring.take(role), self._plan, self._plan.numerics
        if self._operands:
            role.sync()  # No warp still reads what was there before.
        for first in range(0, plan.stage_columns, plan.norm_tile_k):
            centre = numerics.load_centre(
                role, self._centroids.centre, batch, feature + first, plan.norm_tile_k
            )
            shape = plan.tile_n, plan.norm_tile_k
            items = tile.load(role, stage.tile(0, first), shape, like=how.dtype)
            items = numerics.centred(how, items, centre)
            squares = squares + numerics.squares_of(how, items)
            for array, part in zip(self._operands, numerics.operands(how, items), strict=False):
                tile.store(array.tile(0, first), part)
        if self._operands:
            role.sync()
        return self._operands or [stage], squares

    def release(self, role: Group) -> None:
        self._ring.release(role)

    def take_biases(self, role: Group, batch: Integer, first: Integer, squares: Norms) -> Array:
        assert squares is not None
        takes_part = self._centroids.taking_part(batch, first, self._source.shape[-2])
        biases = numerics.biases_of(self._plan.numerics, squares, takes_part)
        role.sync()  # No warp still reads what was there before.
        tile.store(self._biases, biases)
        role.sync()
        return self._biases

    def release_biases(self, role: Group) -> None:
        pass
