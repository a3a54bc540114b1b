"""Euclidean searches in a few dimensions, such as on a map, by sums of squared differences.

So few features give the tensor cores little to gain, and their rounding would leave many rows in
doubt.
"""

from typing import Any, NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.accesses import indices, load
from gpucoop.builder.values import Value
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.matrices import ranges
from gpucoop.providers.matrices.base import part_of, reported
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.providers.nearest.doubts import Verdict
from gpucoop.providers.nearest.exact import launch_exact_search
from gpucoop.providers.nearest.jobs import Jobs
from gpucoop.providers.nearest.plan import Numerics, Plan
from gpucoop.providers.nearest.results import Found, Handover, Results, set_up
from gpucoop.target import WARPGROUP_SIZE, WGMMA_ROWS, Target

_MOST_FEATURES = 8
_BLOCKS_PER_PROCESSOR = 12


class Direct(NearestProvider):
    name = "direct"

    def why_unsupported(self, op: NearestOp, target: Target) -> str | None:
        problem = Problem(op)
        if (
            not Numerics.of(problem).is_centred
            or (problem.most_features or math.inf) > _MOST_FEATURES
        ):
            return (
                f"it is for Euclidean distances in up to {_MOST_FEATURES} features of 32 or 64 bits"
            )
        return None

    def why_slow(self, op: NearestOp) -> str | None:
        return None if op.tf32 is None else "the tensor cores are faster where TF32 is enough"

    def launch(self, problem: Problem, target: Target) -> None:
        rows = 4 * WGMMA_ROWS if problem.x.dtype.bits == 32 else 2 * WGMMA_ROWS
        plan = Plan(Numerics.of(problem), None, problem.most_features or 0, 16, band_rows=rows)
        blocks = host.processors() * _BLOCKS_PER_PROCESSOR
        judge = _Judge(plan.numerics, problem.x, problem.centroids)
        jobs, results = set_up(problem, plan, blocks, problem.workspace_limit, judge)
        assert results.workspace is not None
        host.clear(results.workspace.counters)
        arguments = problem.x, problem.centroids, results, jobs, plan
        host.launch(nearest_by_differences, jobs.count, WARPGROUP_SIZE, *arguments, occupancy=2)
        results.merge(jobs)
        launch_exact_search(problem, results.workspace)


class _Judge(NamedTuple):
    """So few differences hardly round, so only a sum that is out of range is in doubt."""

    how: Numerics
    x: Array
    centroids: Array

    @func
    def verdict(self, batch: Any, row: Any, found: Found) -> Verdict:
        is_right = ranges.level_of(found.score) == ranges.NORMAL
        if not is_right:
            is_right = self._needs_no_search(batch, row, found)
        distance = reported(self.how.metric, abs(found.score))
        return Verdict(distance, is_right, is_right)

    @func
    def _needs_no_search(self, batch: Any, row: Any, found: Found) -> Any:
        """The two common cases: a row that is not finite, and one that equals its centroid."""
        own = part_of(self.x, batch)[row]
        winner = part_of(self.centroids, batch)[max(found.column, 0)]
        is_finite: Any = True
        is_equal = (found.score == 0) & (self.how.sign > 0)
        for feature in range(len(own)):
            is_finite &= math.isfinite(own[feature])
            is_equal &= own[feature] == winner[feature]
        return is_equal | ~is_finite


@func
def nearest_by_differences(
    x: Array, centroids: Array, results: Results, jobs: Jobs, plan: Plan
) -> None:
    block, job, sign = this_block(), jobs.job(0, plan), results.winners.sign
    rows, others = part_of(x, job.batch), part_of(centroids, job.batch)[job.first :]
    own = [load(block, rows.tile(job.row, n), (plan.band_rows, 1)) for n in unroll(plan.depth)]
    _, columns = indices(block, (1, plan.columns))
    best = tile.minima(block, plan.band_rows, x.dtype)
    for step in range(job.steps):
        first = step * plan.columns
        theirs = [tile.map(_feature_of(others, first, n), columns) for n in unroll(plan.depth)]
        best = best.scan(tile.map(lambda *items: _score(sign, items), *own, *theirs), first)
    Handover(plan).write(block.rank(), [best], None, results, job, jobs.size.row)


def _feature_of(centroids: Array, first: Any, feature: int) -> Any:
    """A feature that is missing counts as zero, and a centroid that is missing as NaN."""

    @func
    def read(column: Value) -> Any:
        if first + column >= len(centroids):
            return math.nan
        return centroids[first + column, feature] if feature < centroids.shape[1] else 0

    return read


def _score(sign: int, items: tuple[Value, ...]) -> Value:
    first, *others = (a - b for a, b in zip(items, items[len(items) // 2 :], strict=False))
    square = sum((each * each for each in others), first * first)
    return square if sign > 0 else -square
