"""The two ways in which the rows of x reach their groups. Each group has stages of its own."""

from typing import NamedTuple, TypeAlias

from gpucoop.builder import dtypes, host
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.rings import Ring
from gpucoop.builder.coop.scratch import even_if_unwritten
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.accesses import indices, load
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.matrices.base import batch_index
from gpucoop.providers.nearest.plan import Plan
from gpucoop.target import WIDEST_ACCESS_BYTES


class TiledPoints(NamedTuple):
    """Loads the rows as swizzled tiles."""

    x: Array

    def ring(self, plan: Plan) -> Ring:
        stage = (plan.group_rows, plan.columns_of(self.x.dtype)), self.x.dtype
        stages = plan.groups * plan.point_stages
        return Ring(stages, stage, swizzled=True, copier=plan.point_copier)

    @func
    def fill(self, ring: Ring, plan: Plan, batch: Integer, row: Integer, feature: Integer) -> None:
        for offset in range(0, plan.block_rows, plan.group_rows):
            ring.fill(self.x.tile(*batch_index(self.x, batch), row + offset, feature))

    def load(self, plan: Plan, group: Group, stage: Array, batch: Integer, m_tile: int) -> Tile:
        shape = plan.tile_m, plan.tile_k
        return load(group, stage.tile(m_tile * plan.tile_m, 0), shape, like=plan.numerics.dtype)


class DensePoints(NamedTuple):
    """Loads short rows that follow each other without gaps, wherever they start.

    TMA takes no tiles of them. So it loads a group's rows as one run of memory, widened
    to multiples of 16 bytes, and each thread picks its own elements out of that.
    """

    x: Array
    memory: Array
    first: Value
    batch_stride: Integer

    @classmethod
    def of(cls, x: Array) -> "DensePoints":
        return cls(x, *host.span(x), host.strides_of(x)[0] if x.ndim > 2 else 0)

    @property
    def _unit(self) -> int:
        return WIDEST_ACCESS_BYTES // self.x.dtype.itemsize

    def _start(self, batch: Integer) -> Integer:
        return self.first + sum(batch_index(self.x, batch)) * self.batch_stride

    def ring(self, plan: Plan) -> Ring:
        length = plan.point_stage_bytes // self.x.dtype.itemsize
        return Ring(plan.groups * plan.point_stages, (length, self.memory.dtype))

    @func
    def fill(self, ring: Ring, plan: Plan, batch: Integer, row: Integer, feature: Integer) -> None:
        features = self.x.shape[-1]
        rest = self.memory[self._start(batch) + row * features & -self._unit :]
        length = plan.group_rows * min(dtypes.uint32(features), plan.tile_k)
        for group in range(plan.groups):
            ring.fill(rest[group * length :][: length + self._unit])

    def load(self, plan: Plan, group: Group, stage: Array, batch: Integer, m_tile: int) -> Tile:
        def element(row: Value, column: Value) -> Value:
            bits = even_if_unwritten(lambda: stage[skew + row * features + column])
            return select(column < features, bits, 0).view(self.x.dtype)

        # Every group's rows start equally far into their 16 bytes.
        features = dtypes.int32(self.x.shape[-1])
        skew = dtypes.int32(self._start(batch) % self._unit) + m_tile * plan.tile_m * features
        places = indices(group, (plan.tile_m, plan.tile_k), like=plan.numerics.dtype)
        gathered: Tile = tile.map(element, *places)
        return gathered


Points: TypeAlias = TiledPoints | DensePoints
