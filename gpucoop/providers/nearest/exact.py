"""The search without tensor cores, of all rows or of those that a fast search has left in doubt.

The host does not know how many those are, so the grid is fixed and the blocks share out the work.
Where they outnumber the tiles of rows, they split the centroids, and the last to finish merges.
"""

from typing import Any, NamedTuple

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_block, this_warp
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import float64, int32, int64, sum_dtype
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices import ranges, sums
from gpucoop.providers.matrices.base import (
    ArgminOutputs,
    ProblemShape,
    first_of_the_least,
    part_of,
    reported,
)
from gpucoop.providers.matrices.ranges import LARGE, NORMAL, SMALL
from gpucoop.providers.matrices.sums import (
    BLOCK_TILE,
    EACH,
    THREAD_TILE,
    THREADS,
    THREADS_ACROSS,
    Arithmetic,
    Sums,
    Vectors,
)
from gpucoop.providers.matrices.vectors import are_equal
from gpucoop.providers.nearest.base import Problem
from gpucoop.providers.nearest.redo_list import LABELS, NEEDS_REDO
from gpucoop.providers.nearest.workspace import Workspace
from gpucoop.rounding import ceil_divide

_OCCUPANCY = 2
_LANES = THREADS // BLOCK_TILE
"""The threads that share a row, once the sums are scanned."""


def _arithmetic(problem: Problem) -> Arithmetic:
    """How to sum. Products cancel and normalizing rounds, so those metrics need float64."""
    inputs = problem.dtype
    dtype = float64 if problem.metric in (COSINE, INNER_PRODUCT) else sum_dtype(inputs)
    return Arithmetic(
        problem.metric, inputs, dtype, problem.most_features, has_nan_for_infinity=True
    )


def allocate_workspace(problem: Problem, room: Integer, *, has_redo_list: bool = True) -> Workspace:
    blocks = host.processors() * _OCCUPANCY
    return Workspace.allocate(problem.size, blocks, room, has_redo_list=has_redo_list)


def launch_exact_search(problem: Problem, workspace: Workspace) -> None:
    how = _arithmetic(problem)
    search = _Search(how, problem.x, problem.centroids, problem.outputs, problem.size, workspace)
    host.launch(search_exactly, workspace.blocks, THREADS, search, occupancy=_OCCUPANCY)


class _Candidate(NamedTuple):
    """A row's best centroid among some. These compare as tuples, whatever their levels."""

    order: Value
    """The level of the score, counted from 1, with the score's sign."""
    score: Value
    column: Value

    @classmethod
    def of(cls, level: Integer, score: Value, column: Value) -> "_Candidate":
        order = float64(level - SMALL + 1) * select(score < 0, float64(-1), float64(1))
        return cls(select(column < 0, float64(math.inf), order), float64(score), float64(column))

    @property
    def level(self) -> Value:
        level: Value = int32(abs(self.order)) + (SMALL - 1)
        return level


class _Rows(NamedTuple):
    """The rows of one batch that are to be searched."""

    batch: Integer
    length: Integer
    list: Array | None
    is_listed: Condition

    @func
    def number(self, place: Integer) -> Integer:
        """The row at a place in the list. The last one stands in for any further."""
        place = int64(min(place, self.length - 1))
        row: Integer = self.list[place] if self.list is not None and self.is_listed else place
        return row


class _Search(NamedTuple):
    how: Arithmetic
    x: Array
    centroids: Array
    outputs: ArgminOutputs
    size: ProblemShape
    workspace: Workspace

    def rows_of(self, batch: Integer) -> _Rows:
        if self.workspace.rows is None:
            return _Rows(batch, self.size.rows, None, False)
        redo_list = self.workspace.redo_list
        is_listed = (count := redo_list.count_of(batch)) <= redo_list.rows.shape[1]
        length = select(is_listed, count, self.size.rows)
        return _Rows(batch, length, redo_list.rows[batch], is_listed)


@func
def search_exactly(search: _Search) -> None:
    """The exact search's kernel. Each batch has an equal number of blocks to itself."""
    if search.workspace.rows is not None and search.workspace.redo_list.flags[LABELS] == 0:
        return
    size, can_split = search.size, len(search.workspace.partial) > 0
    blocks: Any = max(grid_dim.x // size.batches, 1)
    n_tiles = ceil_divide(size.columns, BLOCK_TILE)
    for work_index in range(block_idx.x, size.batches * blocks, grid_dim.x):
        rows = search.rows_of(work_index // blocks)
        if rows.length == 0:
            continue
        tiles = ceil_divide(rows.length, BLOCK_TILE)
        split_size = ceil_divide(n_tiles, max(blocks // tiles, 1) if can_split else 1) * BLOCK_TILE
        splits = ceil_divide(size.columns, split_size)
        for work_tile in range(work_index % blocks, tiles * splits, blocks):
            tile, split = divmod(work_tile, splits)
            _search_work_tile(search, rows, tile * BLOCK_TILE, split, splits, split_size)


@func
def _search_work_tile(
    search: _Search,
    rows: _Rows,
    first: Integer,
    split: Integer,
    splits: Integer,
    split_size: Integer,
) -> None:
    place = first + this_block().rank() // _LANES
    row, outputs = rows.number(place), search.outputs
    is_wanted = place < rows.length
    if rows.list is not None:
        is_wanted &= part_of(outputs.labels, rows.batch, 1)[row] == NEEDS_REDO
        if not sums.block_any(is_wanted):
            return
    x, centroids = part_of(search.x, rows.batch), part_of(search.centroids, rows.batch)
    tile = _RowTile(lambda number: x[rows.number(first + number)], rows.length - first, is_wanted)
    centroids = centroids[split * split_size :][:split_size]
    level, score, column = _best_in_range(search, tile, centroids)
    best = _Candidate.of(level, score, select(column < 0, column, column + split * split_size))
    if splits > 1:
        if not _publish_partial(search.workspace, best, split, splits):
            return
        best = _merged(search.workspace.partial[block_idx.x - split :][:splits])
    if is_wanted & (_lanes().rank() == 0):
        unit = float64(ranges.unit_of(best.level, search.how.dtype))
        distance = reported(search.how.metric, 0 + outputs.sign * best.score, unit)
        outputs.write(rows.batch, row, int64(best.column), distance)


class _RowTile(NamedTuple):
    rows: Vectors
    present: Integer
    """How many of the rows exist."""
    is_wanted: Condition
    """Whether the row of this thread's lanes is to be searched."""


def _lanes() -> Group:
    return this_warp().group_by(_LANES)


@func
def _best_in_range(search: _Search, tile: _RowTile, centroids: Array) -> tuple[Value, Value, Value]:
    """A row's best level, score and column. A score that is out of range is summed again."""
    how = search.how
    own, score, column = int32(NORMAL), how.dtype(math.inf), int64(-1)
    for pass_ in how.passes():
        level = how.level(pass_)
        if level == NORMAL or sums.block_any(tile.is_wanted & (own == level)):
            found = _best(search, tile, centroids, level)
            if own == level:
                score, column = found
            if level == NORMAL:
                own = int32(how.level_of(score))
            if SMALL in how.levels and (level == NORMAL) & (score == 0):
                row = tile.rows(this_block().rank() // _LANES)
                is_exact = (search.outputs.sign > 0) & are_equal(_lanes(), row, centroids[column])
                own = select(is_exact, int32(NORMAL), own)
    return select(SMALL in how.levels and (score == 0), int32(SMALL), own), score, column


@func
def _best(search: _Search, tile: _RowTile, centroids: Array, level: Integer) -> tuple[Value, ...]:
    how, (row, column) = search.how, sums.own_place()
    scores, columns = [how.dtype(math.inf)] * THREAD_TILE, [int64(-1)] * THREAD_TILE
    for first in range(0, len(centroids), BLOCK_TILE):
        others = sums.vectors_of(centroids[first:])
        found = sums.own_sums(how, tile.rows, others, level, row < tile.present)
        if how.metric == INNER_PRODUCT and LARGE in how.levels and level == NORMAL:
            found = _without_overflow(how, tile.rows, others, found)
        for j in EACH:
            new = [_score(search, found[i][j]) for i in EACH]
            wins = [new[i] < scores[i] for i in EACH]
            scores = [select(wins[i], new[i], scores[i]) for i in EACH]
            columns = [select(wins[i], first + column + j, columns[i]) for i in EACH]
    return _best_of_row(scores, columns)


@func
def _without_overflow(how: Arithmetic, rows: Vectors, centroids: Vectors, found: Sums) -> Sums:
    """Sums again, scaled, each product that overflowed: its total may still be in range."""
    are_finite = [[math.isfinite(each) for each in row] for row in found]
    if not sums.block_any(not all(all(row) for row in are_finite)):
        return found
    scaled, unit = sums.own_sums(how, rows, centroids, LARGE), ranges.unit_of(LARGE, how.dtype)
    return [
        [select(are_finite[i][j], found[i][j], scaled[i][j] * unit * unit) for j in EACH]
        for i in EACH
    ]


def _score(search: _Search, total: Value) -> Value:
    how = search.how
    if how.metric == COSINE:  # So that a right angle ties with a zero vector.
        total = how.dtype(sum_dtype(how.inputs)(total))
    return total if search.outputs.sign > 0 else -total


@func
def _best_of_row(scores: list[Value], columns: list[Value]) -> tuple[Value, ...]:
    """Reduces the threads' best scores and columns, and gives each row's to its own lanes."""
    block, lanes, (row, column) = this_block(), _lanes(), sums.own_place()
    shape = THREADS_ACROSS, BLOCK_TILE
    tables = [shared_array(shape, each[0].dtype) for each in (scores, columns)]
    for table, own in zip(tables, (scores, columns), strict=True):
        table.store((column // THREAD_TILE, row), own)
    block.sync()
    best: tuple[Value, ...] = scores[0].dtype(math.inf), int64(-1)
    for thread in range(lanes.rank(), THREADS_ACROSS, _LANES):
        other = tuple([table[thread, block.rank() // _LANES] for table in tables])
        best = first_of_the_least(best, other)
    block.sync()
    of_row: tuple[Value, ...] = reduce.reduce(lanes, best, first_of_the_least)
    return of_row


@func
def _publish_partial(
    workspace: Workspace, best: _Candidate, split: Integer, splits: Integer
) -> Condition:
    """Stores this split's best, and tells whether this block is its tile's last to arrive."""
    block = this_block()
    is_last: Condition = False
    if _lanes().rank() == 0:
        workspace.partial.store((block_idx.x, block.rank() // _LANES, 0), list(best))
    atomic.fence()
    block.sync()
    if block.rank() == 0:
        is_last = atomic.add(workspace.arrivals, block_idx.x - split, 1) == splits - 1
        atomic.fence()
    return sums.block_any(is_last)


@func
def _merged(partial: Array) -> _Candidate:
    lanes, row = _lanes(), this_block().rank() // _LANES
    best: tuple[Value, ...] = float64(math.inf), float64(math.inf), float64(-1)
    for split in range(lanes.rank(), len(partial), _LANES):
        best = first_of_the_least(best, tuple(partial.load((split, row, 0), len(best))))
    return _Candidate(*reduce.reduce(lanes, best, first_of_the_least))
