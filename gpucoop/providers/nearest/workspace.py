"""Shares out a search's workspace between the redo list and the exact search."""

from typing import NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import float64, int64
from gpucoop.builder.values import Integer
from gpucoop.providers.matrices.base import ProblemShape
from gpucoop.providers.matrices.sums import BLOCK_TILE
from gpucoop.providers.nearest.redo_list import FLAGS, RedoList

_CANDIDATE_FIELDS = 3
_BLOCK_BYTES = BLOCK_TILE * _CANDIDATE_FIELDS * float64.itemsize + int64.itemsize
LEAST_BYTES = (len(FLAGS) + 1) * int64.itemsize


class Workspace(NamedTuple):
    """The arrays of the exact search. They take at least `LEAST_BYTES`; more makes it faster."""

    counters: Array
    """The arrivals, then the redo list's flags and counts. They are cleared before the search."""
    partial: Array
    """What each block of the exact search found in its split: (block, row, field)."""
    rows: Array | None
    """The rows of the redo list, or None if every row is searched exactly."""
    blocks: Integer

    @classmethod
    def allocate(
        cls, size: ProblemShape, blocks: Integer, room: Integer, *, has_redo_list: bool
    ) -> "Workspace":
        tiles = size.count_tiles(BLOCK_TILE)
        blocks = math.minimum(blocks, tiles)
        counts = (
            math.clamp(room // int64.itemsize - len(FLAGS), 1, size.batches) if has_redo_list else 0
        )
        room -= (counts + len(FLAGS)) * int64.itemsize
        can_split = (room >= 2 * blocks * _BLOCK_BYTES) & (size.columns > BLOCK_TILE)
        slots = select(can_split, blocks, 0)
        return cls(
            host.allocate((slots + len(FLAGS) + counts,), int64),
            host.allocate((slots, BLOCK_TILE, _CANDIDATE_FIELDS), float64),
            RedoList.allocate_rows(size, room - slots * _BLOCK_BYTES) if has_redo_list else None,
            blocks,
        )

    @property
    def arrivals(self) -> Array:
        """How many of the blocks that share a tile of rows are done, at the first of them."""
        return self.counters[: self.partial.shape[0]]  # type: ignore[no-any-return]

    @property
    def redo_list(self) -> RedoList:
        assert self.rows is not None
        rest = self.counters[self.partial.shape[0] :]
        return RedoList(rest[: len(FLAGS)], rest[len(FLAGS) :], self.rows)
