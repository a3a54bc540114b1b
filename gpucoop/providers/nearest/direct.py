"""Euclidean searches in a few dimensions, such as on a map, by sums of squared differences.

So few features give the tensor cores little to gain, and their rounding would leave many rows in
doubt.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.dtypes import DType
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.accesses import indices, load
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.matrices import ranges
from gpucoop.providers.matrices.base import part_of, reported
from gpucoop.providers.nearest.base import Inputs, NearestProvider, Problem
from gpucoop.providers.nearest.exact import launch_exact_search
from gpucoop.providers.nearest.plan import Numerics, Plan
from gpucoop.providers.nearest.redo_list import CheckedResult
from gpucoop.providers.nearest.results import Epilogue, Results, RowResult, set_up
from gpucoop.providers.nearest.scheduler import TileScheduler, WorkTile
from gpucoop.target import WARPGROUP_SIZE, WGMMA_ROWS, Target

MOST_FEATURES = 8
BLOCKS_PER_PROCESSOR = 12


def why_unsupported(problem: Inputs) -> str | None:
    if Numerics.of(problem).is_centred and (problem.most_features or math.inf) <= MOST_FEATURES:
        return None
    return f"it is for Euclidean distances in up to {MOST_FEATURES} features of 32 or 64 bits"


def make_plan(problem: Inputs) -> Plan:
    rows = 4 * WGMMA_ROWS if problem.dtype.bits == 32 else 2 * WGMMA_ROWS
    return Plan.of(problem, None, problem.most_features or 0, 16)._replace(tile_m=rows)


class Direct(NearestProvider):
    name = "direct"

    def why_unsupported(self, op: NearestOp, target: Target) -> str | None:
        return why_unsupported(Problem(op))

    def why_slow(self, op: NearestOp) -> str | None:
        return None if op.tf32 is None else "the tensor cores are faster where TF32 is enough"

    def launch(self, problem: Problem, target: Target) -> None:
        plan, blocks = make_plan(problem), host.processors() * BLOCKS_PER_PROCESSOR
        checker = _RangeCheck(plan.numerics, problem.x, problem.centroids)
        scheduler, results = set_up(problem, plan, blocks, problem.workspace_limit, checker)
        assert results.workspace is not None
        host.clear(results.workspace.counters)
        arguments = problem.x, problem.centroids, results, scheduler, plan
        shape = scheduler.total_tiles, WARPGROUP_SIZE
        host.launch(nearest_by_differences, *shape, *arguments, occupancy=2)
        results.merge(scheduler)
        launch_exact_search(problem, results.workspace)


class _RangeCheck(NamedTuple):
    """The `Checker` of a direct search. It hardly rounds, so only the range of a sum matters."""

    how: Numerics
    x: Array
    centroids: Array

    @func
    def check(self, batch: Integer, row: Integer, found: RowResult) -> CheckedResult:
        is_right = ranges.level_of(found.score) == ranges.NORMAL
        if not is_right:
            is_right = self._needs_no_search(batch, row, found)
        distance = reported(self.how.metric, abs(found.score))
        return CheckedResult(distance, is_right, is_right)

    @func
    def _needs_no_search(self, batch: Integer, row: Integer, found: RowResult) -> Condition:
        """Whether the row is not finite or equals its centroid, the two common cases."""
        own = part_of(self.x, batch)[row]
        winner = part_of(self.centroids, batch)[max(found.column, 0)]
        is_finite: Condition = True
        is_equal = (found.score == 0) & (self.how.sign > 0)
        for feature in range(len(own)):
            is_finite &= math.isfinite(own[feature])
            is_equal &= own[feature] == winner[feature]
        return is_equal | ~is_finite


@func
def nearest_by_differences(
    x: Array, centroids: Array, results: Results, scheduler: TileScheduler, plan: Plan
) -> None:
    block, work = this_block(), scheduler.work_tile(0, plan)
    none = tile.minima(block, plan.tile_m, plan.numerics.dtype)
    best = scan_differences(x, centroids, work, plan, none, tile.Minima.scan)
    Epilogue(plan).write(block.rank(), [best], None, results, work, scheduler.size.rows)


@func
def scan_differences(
    x: Array, centroids: Array, work: WorkTile, plan: Plan, state: Any, scan: Callable[..., Any]
) -> Any:
    """Gives each n-tile's scores and its first column to `scan`, which takes and gives a state."""
    block, sign, dtype = this_block(), plan.numerics.sign, plan.numerics.dtype
    rows, others = part_of(x, work.batch), part_of(centroids, work.batch)[work.first_centroid :]
    own = [load(block, rows.tile(work.row, n), (plan.tile_m, 1)) for n in unroll(plan.tile_k)]
    own = [each.astype(dtype) for each in own]
    _, columns = indices(block, (1, plan.tile_n))
    for n_tile in range(work.n_tiles):
        first = n_tile * plan.tile_n
        theirs = [
            tile.map(_feature_of(others, first, n, dtype), columns) for n in unroll(plan.tile_k)
        ]
        state = scan(state, tile.map(lambda *items: _score(sign, items), *own, *theirs), first)
    return state


def _feature_of(
    centroids: Array, first: Integer, feature: int, dtype: DType
) -> Callable[[Value], Value | float]:
    """A reader of one feature by column. It gives 0 past the features, NaN past the centroids."""

    @func
    def read(column: Value) -> Value | float:
        if first + column >= len(centroids):
            return math.nan
        return dtype(centroids[first + column, feature]) if feature < centroids.shape[1] else 0

    return read


def _score(sign: int, items: tuple[Value, ...]) -> Value:
    first, *others = (a - b for a, b in zip(items, items[len(items) // 2 :], strict=False))
    square = sum((each * each for each in others), first * first)
    return square if sign > 0 else -square
