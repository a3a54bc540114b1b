"""Cuts a search into jobs for the blocks."""

from typing import Any, NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import int32, int64, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.providers.matrices.base import Box
from gpucoop.providers.nearest.plan import Plan

_LONGEST_SPAN = 2**30
"""A thread counts a job's centroids in 32 bits."""
_MOST_JOBS = 2**31
_WAVES, _FEWEST_STEPS = 8, 4


class Job(NamedTuple):
    batch: Any
    row: Any
    split: Any
    """None if the centroids are too few ever to be split."""
    first: Any
    """Its first centroid."""
    steps: Any


class Jobs(NamedTuple):
    """A job is a block's worth of rows against a span of the centroids, which is often all."""

    size: Box
    row_tiles: Any
    splits: Any
    span: Any
    count: Any

    @classmethod
    def of(cls, size: Box, plan: Plan, blocks: Any, room: Any) -> "Jobs":
        """There is room for the results of so many pairs of a row and a split."""
        row_tiles = ceil_divide(size.row, plan.block_rows)
        tiles, steps = size.batch * row_tiles, ceil_divide(size.column, plan.columns)
        splits = _splits(tiles, steps, blocks, room // (size.batch * size.row))
        span = (
            math.minimum(ceil_divide(steps, splits), _LONGEST_SPAN // plan.columns) * plan.columns
        )
        splits = ceil_divide(size.column, span)
        message = f"a fused search has fewer than {_MOST_JOBS} jobs, so use unfused; got "
        host.require(tiles * splits < _MOST_JOBS, message, tiles * splits)
        return cls(size, uint32(row_tiles), uint32(splits), uint32(span), uint32(tiles * splits))

    def of_this_block(self) -> Any:
        """How many there are. Block `b` has the numbers `b`, `b + grid_dim.x` and so on."""
        blocks = uint32(grid_dim.x)
        return int32(ceil_divide(self.count - block_idx.x, blocks))

    @func
    def job(self, turn: Any, plan: Plan) -> Job:
        """Neighbours differ in their rows, and so find each other's centroids in the cache."""
        row_tile, batch, split = uint32(turn * grid_dim.x + block_idx.x), uint32(0), uint32(0)
        if row_tile >= self.row_tiles:  # Most searches are spared the divisions.
            rest, row_tile = divmod(row_tile, self.row_tiles)
            batch, split = divmod(rest, self.splits)
        row, first = int64(row_tile) * plan.block_rows, int64(split) * self.span
        steps = ceil_divide(int32(min(self.size.column - first, self.span)), plan.columns)
        if plan.has_one_step:
            return Job(int64(batch), row, None, 0, 1)
        return Job(int64(batch), row, int64(split), first, steps)


@func
def _splits(tiles: Any, steps: Any, blocks: Any, most: Any) -> Any:
    """Enough to give every block a job; and if jobs stay long, to even out the last wave."""
    to_fill = min(blocks // tiles, steps // _FEWEST_STEPS)
    to_even_out = min(_WAVES * blocks // tiles, _WAVES, steps // (_WAVES * _FEWEST_STEPS))
    return max(min(max(to_fill, to_even_out), most), 1)
