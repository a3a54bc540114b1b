"""The tile scheduler, which cuts a search into work tiles for the blocks."""

from typing import NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import int32, int64, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.matrices.base import ProblemShape
from gpucoop.providers.nearest.plan import Plan
from gpucoop.rounding import ceil_divide

_LARGEST_SPLIT = 2**30
"""The most centroids in a work tile, since a thread counts them in 32 bits."""
_MOST_WORK_TILES = 2**31
_WAVES, _FEWEST_N_TILES = 8, 4


class WorkTile(NamedTuple):
    batch: Value
    row: Value
    split: Value | None
    """Which split of the centroids it covers. None if they are too few ever to be split."""
    first_centroid: Integer
    n_tiles: Integer
    """How many tiles of `tile_n` centroids it covers."""


class TileScheduler(NamedTuple):
    """Deals out work tiles: a block's rows against one split of the centroids, often all."""

    size: ProblemShape
    row_tiles: Value
    splits: Value
    split_size: Value
    total_tiles: Value

    @classmethod
    def of(
        cls, size: ProblemShape, plan: Plan, blocks: Integer, room: Integer | None
    ) -> "TileScheduler":
        """Splits the centroids as far as `room` allows, which counts pairs of a row and a split.

        It is None if splits leave nothing to merge.
        """
        row_tiles = ceil_divide(size.rows, plan.block_rows)
        tiles, n_tiles = size.batches * row_tiles, ceil_divide(size.columns, plan.tile_n)
        most = None if room is None else room // (size.batches * size.rows)
        splits = _splits(tiles, n_tiles, blocks, most)
        split_size = (
            math.minimum(ceil_divide(n_tiles, splits), _LARGEST_SPLIT // plan.tile_n) * plan.tile_n
        )
        splits = ceil_divide(size.columns, split_size)
        message = (
            f"a fused search has fewer than {_MOST_WORK_TILES} work tiles, so use unfused; got "
        )
        host.require(tiles * splits < _MOST_WORK_TILES, message, tiles * splits)
        return cls(
            size, uint32(row_tiles), uint32(splits), uint32(split_size), uint32(tiles * splits)
        )

    def count_in_this_block(self) -> Value:
        """How many work tiles this block has. Block `b` takes `b`, `b + grid_dim.x` and so on."""
        blocks = uint32(grid_dim.x)
        count: Value = int32(ceil_divide(self.total_tiles - block_idx.x, blocks))
        return count

    @func
    def work_tile(self, work_index: Integer, plan: Plan) -> WorkTile:
        """One of this block's work tiles. Neighbouring blocks share centroids, for the cache."""
        row_tile, batch, split = uint32(work_index * grid_dim.x + block_idx.x), uint32(0), uint32(0)
        if row_tile >= self.row_tiles:  # Most searches are spared the divisions.
            rest, row_tile = divmod(row_tile, self.row_tiles)
            batch, split = divmod(rest, self.splits)
        row, first = int64(row_tile) * plan.block_rows, int64(split) * self.split_size
        n_tiles = ceil_divide(int32(min(self.size.columns - first, self.split_size)), plan.tile_n)
        if plan.has_one_n_tile:
            return WorkTile(int64(batch), row, None, 0, 1)
        return WorkTile(int64(batch), row, int64(split), first, n_tiles)


@func
def _splits(tiles: Integer, n_tiles: Integer, blocks: Integer, most: Integer | None) -> Integer:
    """The splits that fill the GPU and, if work tiles stay long, even out the last wave."""
    to_fill = min(blocks // tiles, n_tiles // _FEWEST_N_TILES)
    to_even_out = min(_WAVES * blocks // tiles, n_tiles // (_WAVES * _FEWEST_N_TILES))
    if most is None:  # One wave will do if it leaves at most a 16th of the blocks idle.
        return max(to_fill, to_even_out if tiles * to_fill * 16 < blocks * 15 else 1, 1)
    return max(min(max(to_fill, min(to_even_out, _WAVES)), most), 1)
