"""Euclidean searches in a few dimensions, such as on a map, by sums of squared differences.

These are as accurate for a row as its distance allows, wherever the rows lie. Products are not,
and so few features give the tensor cores little to gain.
"""

from typing import Any

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.accesses import full, indices, load
from gpucoop.builder.values import Value
from gpucoop.dialects.nvvm.matrices import WGMMA_ROWS
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.matrices.base import part_of
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.providers.nearest.jobs import Found, Jobs, Results
from gpucoop.providers.nearest.plan import Numerics, Plan
from gpucoop.target import WARPGROUP_SIZE, Target

_MOST_FEATURES = 8
_BLOCKS_PER_PROCESSOR = 12


class Direct(NearestProvider):
    name = "direct"

    def refusal(self, op: NearestOp, target: Target) -> str | None:
        problem = Problem(op)
        if (
            not Numerics.of(problem).is_centred
            or (problem.most_features or math.inf) > _MOST_FEATURES
        ):
            return (
                f"it is for Euclidean distances in up to {_MOST_FEATURES} features of 32 or 64 bits"
            )
        return None

    def drawback(self, op: NearestOp) -> str | None:
        return None if op.tf32 is None else "the tensor cores are faster where TF32 is enough"

    def launch(self, problem: Problem, target: Target) -> None:
        rows = 4 * WGMMA_ROWS if problem.x.dtype.bits == 32 else 2 * WGMMA_ROWS
        plan = Plan(Numerics.of(problem), "none", problem.most_features or 0, 16, band_rows=rows)
        blocks = host.processors() * _BLOCKS_PER_PROCESSOR
        jobs = Jobs.of(problem.size, plan, blocks, problem.workspace_limit)
        results = Results.allocate(problem.winners, jobs, problem.x.dtype)
        arguments = problem.x, problem.centroids, results, jobs, plan
        host.launch(nearest_by_differences, jobs.count, WARPGROUP_SIZE, *arguments, occupancy=2)
        results.merge(jobs)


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
    # A result is reported as the row's squared norm plus twice its score.
    least, winners = best.argmin()
    results.write(job, job.row, [Found(least / 2, winners, full(block, least.shape, 0, x.dtype))])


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
    return square if sign > 0 else select(math.isfinite(square), -square, math.nan)
