"""The fused search: a persistent, warp-specialized kernel.

The loaders stream tiles of centroids past the groups. Each group multiplies them with its own rows,
and scans the scores where they are, in its registers.
"""

from typing import Any

from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import int32, int64, sum_dtype
from gpucoop.builder.roles import roles
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles.accesses import full, load
from gpucoop.builder.tiles.arithmetic import Minima, minima
from gpucoop.builder.tiles.values import Tile
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.feeds import Prepared, Raw
from gpucoop.providers.nearest.jobs import Found, Job, Jobs, Results
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.points import Dense, Tiled
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE


def nearest(
    points: Tiled | Dense, centroids: Centroids, results: Results, jobs: Jobs, plan: Plan
) -> None:
    search = _Search(points, centroids, results, jobs, plan)
    roles(search.load, search.compute, registers=plan.registers)


class _Search:
    def __init__(
        self, points: Tiled | Dense, centroids: Centroids, results: Results, jobs: Jobs, plan: Plan
    ) -> None:
        self.points, self.centre, self.results = points, centroids.centre, results
        self.jobs, self.plan, self.dtype = jobs, plan, sum_dtype(points.x.dtype)
        self.ring = points.ring(plan)
        self.feed = Raw(centroids, plan) if plan.is_raw else Prepared(centroids, plan)
        self.chunks = int32(ceil_divide(points.x.shape[-1], plan.depth))
        self.needs_squares = results.winners.distances is not None

    @func
    def load(self, loaders: Group) -> None:
        plan = self.plan
        for turn in range(self.jobs.of_this_block()):
            job = self.jobs.job(turn, plan)
            if plan.is_resident:
                self.points.fill(self.ring, plan, job.batch, job.row, 0)
            for step in range(job.steps):
                first = job.first + step * plan.columns
                for chunk in [0] if plan.is_resident else range(self.chunks):
                    feature = int64(chunk) * plan.depth
                    if not plan.is_resident:
                        self.points.fill(self.ring, plan, job.batch, job.row, feature)
                    self.feed.fill(job.batch, first, feature)
                self.feed.fill_weights(job.batch, first)

    @func
    def compute(self, role: Group) -> None:
        plan = self.plan
        group = role if plan.groups == 1 else role.group_by(WARPGROUP_SIZE // WARP_SIZE)
        search = self._with_resident_rows if plan.is_resident else self._with_streamed_rows
        for turn in range(self.jobs.of_this_block()):
            job = self.jobs.job(turn, plan)
            found = search(role, job, minima(group, plan.band_rows, self.dtype, keep=plan.keep))
            self.results.write(
                job, job.row + role.rank() // WARPGROUP_SIZE * plan.group_rows, found
            )

    @func
    def _with_resident_rows(self, role: Group, job: Job, none: Minima) -> list[Found]:
        plan, feed, group = self.plan, self.feed, none.group
        centre = numerics.load_centre(group, self.centre, job.batch, 0, plan.depth)
        stage = self.ring.take(group)
        rows = [self._operands(group, stage, job, band, centre) for band in unroll(plan.bands)]
        self.ring.release(group)
        bands = [none] * plan.bands
        for step in range(job.steps):
            right, norms = feed.take(role, centre)
            weights = feed.take_weights(role, norms, self._centroids_left(job, step))
            bands = [
                self._scan(best, numerics.product(plan, group, left, right), weights, step)
                for best, left in zip(bands, rows, strict=True)
            ]
            feed.release(role)
            feed.release_weights(role)
        # Taken only now, the norms need no registers during the loop.
        return [Found.of(best, self._squares(each)) for best, each in zip(bands, rows, strict=True)]

    @func
    def _with_streamed_rows(self, role: Group, job: Job, best: Minima) -> list[Found]:
        plan, feed, group = self.plan, self.feed, best.group
        is_changed = plan.numerics.changes_inputs  # If not, the tensor cores read the stage itself.
        squares = full(group, (plan.band_rows, 1), 0, self.dtype)
        for step in range(job.steps):
            products = full(group, (plan.band_rows, plan.columns), 0, self.dtype)
            norms = full(group, (plan.columns, 1), 0, self.dtype) if plan.is_raw else 0
            for chunk in range(self.chunks):
                feature = int64(chunk) * plan.depth
                centre = numerics.load_centre(group, self.centre, job.batch, feature, plan.depth)
                stage = self.ring.take(group)
                if self.needs_squares and step == 0:
                    squares += self._squares(self._operands(group, stage, job, 0, centre))
                left = self._operands(group, stage, job, 0, centre) if is_changed else [stage]
                right, more = feed.take(role, centre)
                products = numerics.product(plan, group, left, right, products)
                norms += more
                self.ring.release(group)
                feed.release(role)
            weights = feed.take_weights(role, norms, self._centroids_left(job, step))
            best = self._scan(best, products, weights, step)
            feed.release_weights(role)
        return [Found.of(best, squares if self.needs_squares else None)]

    def _operands(self, group: Group, stage: Array, job: Job, band: int, centre: Any) -> list[Tile]:
        items = self.points.load(self.plan, group, stage, job.batch, band)
        return numerics.operands(self.plan.numerics, items, centre)

    def _squares(self, parts: list[Tile]) -> Tile | None:
        return numerics.squares_of(self.plan.numerics, parts) if self.needs_squares else None

    def _centroids_left(self, job: Job, step: Any) -> Any:
        return self.jobs.size.column - job.first - step * self.plan.columns

    def _scan(self, best: Minima, products: Tile, weights: Array, step: Any) -> Minima:
        row = load(best.group, weights, like=products)
        scores = numerics.scores_of(self.results.winners, products, row)
        return best.scan(scores, step * self.plan.columns)
