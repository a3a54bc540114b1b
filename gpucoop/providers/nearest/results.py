"""The epilogue: takes a work tile's minima to the results, or through the merge of splits."""

from itertools import compress
from typing import NamedTuple, Protocol

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_grid, this_warp
from gpucoop.builder.dtypes import int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import accesses as tile
from gpucoop.builder.tiles.arithmetic import Minima, minima
from gpucoop.builder.tiles.arithmetic import map as elementwise
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.tile.layouts import WARP_ROWS
from gpucoop.providers.matrices.base import ArgminOutputs, first_of_the_least, reported
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.base import Problem
from gpucoop.providers.nearest.exact import allocate_workspace
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.redo_list import CheckedResult
from gpucoop.providers.nearest.scheduler import TileScheduler, WorkTile
from gpucoop.providers.nearest.workspace import Workspace
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE, WGMMA_ROWS

_MERGING_WARPS = 8


class RowResult(NamedTuple):
    """What a search knows of one row. A field that it has no need of is None."""

    score: Value
    column: Value
    runner_up: Value | None
    """The least score of the other centroids."""
    square: Value | None
    """The row's squared norm."""
    max_bias: Value | None
    """The greatest bias of any centroid, and at least 0."""


class Checker(Protocol):
    def check(self, batch: Integer, row: Integer, found: RowResult) -> CheckedResult:
        """Tells whether a row's label and distance are accurate enough to stand."""


def _fields_of(plan: Plan) -> list[str]:
    """The fields of `RowResult` that a search has."""
    are_present = True, True, plan.has_runner_up, plan.has_squares, plan.has_max_bias
    return list(compress(RowResult._fields, are_present))


def _as_bits(column: Value, dtype: dtypes.DType) -> Value:
    """A column as the bits of a float, so that it can lie among the scores."""
    return column.astype(dtypes.integer(dtype.bits, signed=True)).view(dtype)


def _from_bits(bits: Value) -> Value:
    return bits.view(dtypes.integer(bits.dtype.bits, signed=True))


class Results(NamedTuple):
    plan: Plan
    outputs: ArgminOutputs
    partial: Array
    """The fields of what each split has found, if there are several: (field, batch, row, split)."""
    checker: Checker | None
    """What tells whether a result can stand, or None if all do."""
    workspace: Workspace | None

    @func
    def write(self, work: WorkTile, row: Integer, found: RowResult) -> None:
        if work.split is not None and self.partial.shape[-1] > 0:
            bits = _as_bits(found.column, self.partial.dtype)
            for place, field in enumerate(_fields_of(self.plan)):
                number = bits if field == "column" else getattr(found, field)
                self.partial[place, work.batch, row, work.split] = number
        else:
            self.finalize(work.batch, row, found)

    def read_split(self, batch: Integer, row: Integer, split: Integer) -> RowResult:
        places = {field: place for place, field in enumerate(_fields_of(self.plan))}
        fields = (
            self.partial[places[each], batch, row, split] if each in places else None
            for each in RowResult._fields
        )
        found = RowResult(*fields)  # type: ignore[arg-type]
        return found._replace(column=_from_bits(found.column))

    def finalize(self, batch: Integer, row: Integer, found: RowResult) -> None:
        how, label = self.plan.numerics, select(math.isfinite(found.score), found.column, -1)
        if self.checker is not None and self.workspace is not None:
            checked = self.checker.check(batch, row, found)
            self.workspace.redo_list.write(self.outputs, batch, row, label, checked)
        elif found.square is None:
            self.outputs.write(batch, row, label, None)
        else:
            distance = numerics.distance_of(how, found.score, found.square)
            self.outputs.write(batch, row, label, reported(how.metric, distance))

    @func
    def merge(self, scheduler: TileScheduler) -> None:
        if scheduler.splits > 1:
            blocks = ceil_divide(scheduler.size.batches * scheduler.size.rows, _MERGING_WARPS)
            host.launch(merge, blocks, _MERGING_WARPS * WARP_SIZE, self, scheduler.split_size)


def set_up(
    problem: Problem, plan: Plan, blocks: Integer, room: Integer, checker: Checker | None
) -> tuple[TileScheduler, Results]:
    """Schedules a search and allocates for it. Splits may take half of `room`, redoing the rest."""
    size, dtype, fields = problem.size, plan.numerics.sums, len(_fields_of(plan))
    scheduler = TileScheduler.of(size, plan, blocks, room // (2 * fields * dtype.itemsize))
    splits = select(scheduler.splits > 1, scheduler.splits, 0)
    partial = host.allocate((fields, *size[:2], splits), dtype)
    room -= partial.size * dtype.itemsize
    workspace = None if checker is None else allocate_workspace(problem, room)
    return scheduler, Results(plan, problem.outputs, partial, checker, workspace)


class Epilogue:
    """Writes a work tile's results, a row for each lane, by way of shared memory.

    In a tile, four lanes hold each row, and would all do the same work on it. The squares are put
    aside as soon as they are known. The other fields take turns in one table, since the stages
    leave little room.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, shape, dtype = plan, plan.block_rows, plan.numerics.sums
        self._table = shared_array(shape, dtype)
        self._squares = shared_array(shape, dtype) if plan.has_squares else None

    def _places(self, rank: Value) -> list[Value]:
        """This lane's rows. Where a warp has too few, the last lanes repeat the first."""
        lane, first_of_warp = this_warp().rank(), rank % WARPGROUP_SIZE // WARP_SIZE * WARP_ROWS
        own = lane // WARP_ROWS * WGMMA_ROWS + first_of_warp + lane % WARP_ROWS
        rows = self._plan.group_rows
        return [
            self._plan.first_row(rank, 0) + (own + n) % rows for n in range(0, rows, WARPGROUP_SIZE)
        ]

    def put_squares(self, place: Integer, squares: Tile) -> None:
        assert self._squares is not None
        tile.store(self._squares.tile(place), squares)

    def _redistribute(self, rank: Value, tiles: tuple[Tile, ...]) -> list[Value]:
        for m_tile, each in enumerate(tiles):
            tile.store(self._table.tile(self._plan.first_row(rank, m_tile)), each)
        this_warp().sync()
        own = [self._table[place] for place in self._places(rank)]
        this_warp().sync()
        return own

    def _found(self, rank: Value, bests: list[Minima], max_bias: Value | None) -> list[RowResult]:
        scores, columns, *others = zip(*(each.argmin() for each in bests), strict=True)
        dtype, places = self._table.dtype, self._places(rank)
        bits = tuple(elementwise(lambda each: _as_bits(each, dtype), m_tile) for m_tile in columns)
        own_scores, own_bits = self._redistribute(rank, scores), self._redistribute(rank, bits)
        runners_up = self._redistribute(rank, others[0]) if others else [None] * len(places)
        squares = [None if self._squares is None else self._squares[each] for each in places]
        this_warp().sync()
        each_row = zip(own_scores, map(_from_bits, own_bits), runners_up, squares, strict=True)
        return [RowResult(*fields, max_bias) for fields in each_row]

    @func
    def write(
        self,
        rank: Value,
        bests: list[Minima],
        max_bias: Value | None,
        results: Results,
        work: WorkTile,
        rows: Integer,
    ) -> None:
        own_rows = self._plan.group_rows // WGMMA_ROWS * WARP_ROWS
        each_row = zip(self._places(rank), self._found(rank, bests, max_bias), strict=True)
        for round_, (place, found) in enumerate(each_row):
            if (round_ * WARP_SIZE + this_warp().rank() < own_rows) & (work.row + place < rows):
                results.write(work, work.row + place, found)


class ArgminScanner:
    """The `Scanner` of `tile.nearest`. Its state is an m-tile's minima."""

    def __init__(self, results: Results, rows: Integer) -> None:
        self._results, self._rows, self._plan = results, rows, results.plan
        self._epilogue = Epilogue(results.plan)

    def start(self, group: Group) -> Minima:
        plan = self._plan
        return minima(
            group, plan.tile_m, plan.numerics.sums, keep=plan.keep, runner_up=plan.has_runner_up
        )

    def with_squares(self, state: Minima, work: WorkTile, place: Integer, squares: Tile) -> Minima:
        self._epilogue.put_squares(place, squares)
        return state

    def scan(
        self,
        state: Minima,
        work: WorkTile,
        place: Integer,
        column: Integer,
        products: Tile,
        biases: Tile,
    ) -> Minima:
        return state.scan(numerics.scores_of(self._plan.numerics, products, biases), column)

    def finish(
        self, states: list[Minima], work: WorkTile, rank: Value, max_bias: Value | None
    ) -> None:
        self._epilogue.write(rank, states, max_bias, self._results, work, self._rows)


def _best_of_both(a: tuple[Value, ...], b: tuple[Value, ...]) -> tuple[Value, ...]:
    """Merges two tuples of a score, its column, the runner-up, and the greatest bias."""
    runner_up = math.fmin(math.fmax(a[0], b[0]), math.fmin(a[2], b[2]))
    return *first_of_the_least(a[:2], b[:2]), runner_up, math.fmax(a[3], b[3])


@func
def merge(results: Results, split_size: Value) -> None:
    """Merges the results of the splits, with a warp for each row."""
    warp, (_, batches, rows, splits) = this_warp(), results.partial.shape
    batch, row = divmod(this_grid().rank("warp"), rows)
    if batch >= batches:
        return
    none, zero = results.partial.dtype(math.inf), results.partial.dtype(0)
    best: tuple[Value, ...] = none, int64(-1), none, zero
    for split in range(warp.rank(), splits, WARP_SIZE):
        own = results.read_split(batch, row, split)
        runner_up = none if own.runner_up is None else own.runner_up
        max_bias = zero if own.max_bias is None else own.max_bias
        column = int64(split) * split_size + own.column
        best = _best_of_both(best, (own.score, column, runner_up, max_bias))
    score, column, runner_up, max_bias = reduce.reduce(warp, best, _best_of_both, broadcast=False)
    if warp.rank() == 0:
        square = results.read_split(batch, row, 0).square
        found = RowResult(score, column, runner_up, square, max_bias)
        results.finalize(
            batch, row, found if results.plan.has_max_bias else found._replace(max_bias=None)
        )
