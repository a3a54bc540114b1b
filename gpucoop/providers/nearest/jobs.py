"""Cuts a search into jobs for the blocks, and puts their results together."""

from typing import Any, NamedTuple

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arithmetic import ceil_divide, select
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import int32, int64, sum_dtype, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import accesses
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Value
from gpucoop.providers.matrices.base import Box, Winners, first_of_the_least, part_of, reported
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.plan import Plan
from gpucoop.target import WARP_SIZE

_LONGEST_SPAN = 2**30
"""A thread counts a job's centroids in 32 bits."""
_MOST_JOBS = 2**31
_WAVES, _FEWEST_STEPS = 8, 4
_MERGING_WARPS = 8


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
        """`room` is the bytes that the results of splits may take."""
        row_tiles = ceil_divide(size.row, plan.block_rows)
        tiles, steps = size.batch * row_tiles, ceil_divide(size.column, plan.columns)
        row_bytes = len(Found._fields) * sum_dtype(plan.numerics.dtype).itemsize
        splits = _splits(tiles, steps, blocks, room // (size.batch * size.row * row_bytes))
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
        return int32(ceil_divide(uint32(self.count - block_idx.x), blocks))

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


class Found(NamedTuple):
    """A job's best for each of some rows, and their squared norms if distances are wanted."""

    scores: Tile
    columns: Tile
    squares: Tile | None

    @classmethod
    def of(cls, minima: tile.Minima, squares: Tile | None) -> "Found":
        scores, columns = minima.argmin()
        return cls(scores, columns, squares)


class Results(NamedTuple):
    winners: Winners
    partial: Array
    """With several splits, the fields of what each has found: (field, batch, row, split)."""

    @classmethod
    def allocate(cls, winners: Winners, jobs: Jobs, dtype: dtypes.DType) -> "Results":
        shape = len(Found._fields), *jobs.size[:2], select(jobs.splits > 1, jobs.splits, 0)
        return cls(winners, host.allocate(shape, sum_dtype(dtype)))

    @property
    def _integer(self) -> dtypes.DType:
        """Columns are kept as the bits of such an integer."""
        return dtypes.integer(self.partial.dtype.bits, signed=True)

    @func
    def write(self, job: Job, row: Any, bands: list[Found]) -> None:
        rows = [row + band * bands[0].scores.shape[0] for band in unroll(len(bands))]
        if job.split is not None and self.partial.shape[-1] > 0:
            for first, found in zip(rows, bands, strict=True):
                self._write_split(job, first, found)
        else:
            for first, found in zip(rows, bands, strict=True):
                self._write_winners(job, first, found)

    def _write_split(self, job: Job, row: Any, found: Found) -> None:
        bits = tile.map(lambda each: self._integer(each).view(self.partial.dtype), found.columns)
        for field, each in enumerate(found._replace(columns=bits)):
            if each is not None:
                accesses.store(self.partial[field, job.batch, :, job.split].tile(row), each)

    def read_split(self, batch: Any, row: Any, split: Any) -> tuple[Value, Value, Any]:
        score, bits, square = (self.partial[field, batch, row, split] for field in range(3))
        return score, bits.view(self._integer), square

    def _write_winners(self, job: Job, row: Any, found: Found) -> None:
        labels, distances = self.winners[:2]
        accesses.store(part_of(labels, job.batch, 1).tile(row), tile.map(_label, *found[:2]))
        if distances is not None:
            winning = tile.map(self._distance, found.scores, found.squares)
            accesses.store(part_of(distances, job.batch, 1).tile(row), winning)

    def _distance(self, score: Value, square: Value) -> Value:
        distance = reported(self.winners.metric, numerics.distance_of(self.winners, score, square))
        return select(math.isfinite(score), distance, math.nan)

    @func
    def merge(self, jobs: Jobs) -> None:
        if jobs.splits > 1:
            blocks = ceil_divide(jobs.size.batch * jobs.size.row, _MERGING_WARPS)
            host.launch(merge, blocks, _MERGING_WARPS * WARP_SIZE, self, jobs.span)


def _label(score: Value, column: Value) -> Value:
    return select(math.isfinite(score), column, -1)


@func
def merge(results: Results, span: Value) -> None:
    """A warp takes a row."""
    warp, (_, batches, rows, splits) = this_warp(), results.partial.shape
    batch, row = divmod(this_grid().rank("warp"), rows)
    if batch >= batches:
        return
    best = results.partial.dtype(math.inf), int64(-1)
    for split in range(warp.rank(), splits, WARP_SIZE):
        score, column, _ = results.read_split(batch, row, split)
        best = first_of_the_least(best, (score, int64(split) * span + column))
    score, column = reduce.reduce(warp, best, first_of_the_least, broadcast=False)
    if warp.rank() == 0:
        square = results.read_split(batch, row, 0)[2]
        distance = numerics.distance_of(results.winners, score, square)
        results.winners.write(batch, row, _label(score, column), distance)
