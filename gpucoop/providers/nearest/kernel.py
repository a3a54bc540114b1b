"""The fused search: a persistent, warp-specialized kernel.

The loaders stream tiles of centroids past the groups. Each group multiplies them with its own rows,
and scans the scores where they are, in its registers.
"""

from typing import Any, NamedTuple

from gpucoop.builder import math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_warp
from gpucoop.builder.dtypes import bfloat16, int32, int64, sum_dtype
from gpucoop.builder.roles import roles
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles.accesses import full, load
from gpucoop.builder.tiles.arithmetic import Minima, minima
from gpucoop.builder.tiles.arithmetic import map as elementwise
from gpucoop.builder.tiles.values import Tile
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.feeds import Prepared, Raw
from gpucoop.providers.nearest.jobs import Job, Jobs
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.points import Dense, Tiled
from gpucoop.providers.nearest.results import Handover, Results
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE


def nearest(
    points: Tiled | Dense, centroids: Centroids, results: Results, jobs: Jobs, plan: Plan
) -> None:
    search = _Search(points, centroids, results, jobs, plan)
    roles(search.load, search.compute, registers=plan.registers)


class _Sums(NamedTuple):
    """What is summed over the features of streamed rows."""

    products: Tile
    norms: Any
    """The centroids' squared norms, if they come raw."""
    squares: Tile
    """The rows', which the first step works out."""


class _Search:
    def __init__(
        self, points: Tiled | Dense, centroids: Centroids, results: Results, jobs: Jobs, plan: Plan
    ) -> None:
        self.points, self.centre, self.results = points, centroids.centre, results
        self.jobs, self.plan, self.dtype = jobs, plan, sum_dtype(points.x.dtype)
        self.ring = points.ring(plan)
        self.feed = Raw(centroids, plan) if plan.is_raw else Prepared(centroids, plan)
        self.chunks = int32(ceil_divide(points.x.shape[-1], plan.depth))
        self.handover = Handover(plan)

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
            none = minima(
                group, plan.band_rows, self.dtype, keep=plan.keep, runner_up=plan.has_runner_up
            )
            bands, heaviest = search(role, job, none)
            heaviest = reduce.reduce(this_warp(), heaviest, "fmax") if plan.has_heaviest else None
            self.handover.write(role.rank(), bands, heaviest, self.results, job, self.jobs.size.row)

    @func
    def _with_resident_rows(self, role: Group, job: Job, none: Minima) -> tuple[list[Minima], Any]:
        """Gives the minima of each band, and the greatest weight that this lane has seen."""
        plan, feed, group = self.plan, self.feed, none.group
        rows = self._take_rows(role, group, job)
        bands, heaviest = [none] * plan.bands, self.dtype(0)
        # Outside of a loop, a scan knows that it is the first, which makes it shorter.
        for step in [0] if plan.has_one_step else range(job.steps):
            column = step * plan.columns
            right, norms = feed.take(role, job.batch, 0, self._no_norms(group))
            weights = feed.take_weights(role, job.first + column, norms)
            bands = [
                self._scan(best, numerics.product(plan, group, left, right), weights, column)
                for best, left in zip(bands, rows, strict=True)
            ]
            heaviest = self._heavier(heaviest, weights)
            feed.release(role)
            feed.release_weights(role)
        return bands, heaviest

    def _take_rows(self, role: Group, group: Group, job: Job) -> list[list[Tile]]:
        """The operands of each band."""
        plan = self.plan
        centre = numerics.load_centre(group, self.centre, job.batch, 0, plan.depth)
        stage = self.ring.take(group)
        items = [self._items(group, stage, job, band, centre) for band in range(plan.bands)]
        self.ring.release(group)
        for band, each in enumerate(items if plan.has_squares else []):
            self.handover.put_squares(role.rank(), band, numerics.squares_of(plan.numerics, each))
        return [numerics.operands(plan.numerics, each) for each in items]

    @func
    def _with_streamed_rows(self, role: Group, job: Job, best: Minima) -> tuple[list[Minima], Any]:
        plan, feed, group = self.plan, self.feed, best.group
        squares, heaviest = full(group, (plan.band_rows, 1), 0, self.dtype), self.dtype(0)
        for step in range(job.steps):
            zeros = full(group, (plan.band_rows, plan.columns), 0, self.dtype)
            sums = self._over_features(
                role, job, step, _Sums(zeros, self._no_norms(group), squares)
            )
            column = step * plan.columns
            weights = feed.take_weights(role, job.first + column, sums.norms)
            best = self._scan(best, sums.products, weights, column)
            squares, heaviest = sums.squares, self._heavier(heaviest, weights)
            feed.release_weights(role)
        if plan.has_squares:
            self.handover.put_squares(role.rank(), 0, squares)
        return [best], heaviest

    @func
    def _over_features(self, role: Group, job: Job, step: Any, sums: _Sums) -> Any:
        """What tensor cores truncate grows with the sum that they add to.

        So after each run its leading bits are set aside, as bfloat16 to take half the registers.
        """
        run = self.plan.chunks_in_a_run
        if run is None:
            return self._over_chunks(role, job, step, sums, int32(0), self.chunks)
        aside = sums.products.astype(bfloat16)
        for first in range(int32(0), self.chunks, run):
            if first > 0:
                aside, rest = elementwise(numerics.set_aside, aside, sums.products)
                sums = sums._replace(products=rest)
            sums = self._over_chunks(role, job, step, sums, first, min(first + run, self.chunks))
        return sums._replace(products=sums.products + aside)

    @func
    def _over_chunks(
        self, role: Group, job: Job, step: Any, sums: _Sums, first: Any, end: Any
    ) -> _Sums:
        plan, how, (products, norms, squares) = self.plan, self.plan.numerics, sums
        group = products.group
        for chunk in range(first, end):
            feature = int64(chunk) * plan.depth
            centre = numerics.load_centre(group, self.centre, job.batch, feature, plan.depth)
            stage = self.ring.take(group)
            if plan.has_squares and step == 0:
                squares += numerics.squares_of(how, self._items(group, stage, job, 0, centre))
            left = [stage]  # The tensor cores can read what need not be changed.
            if how.changes_inputs:
                left = numerics.operands(how, self._items(group, stage, job, 0, centre))
            right, norms = self.feed.take(role, job.batch, feature, norms)
            products = numerics.product(plan, group, left, right, products)
            self.ring.release(group)
            self.feed.release(role)
        return _Sums(products, norms, squares)

    def _items(self, group: Group, stage: Array, job: Job, band: int, centre: Any) -> Tile:
        return numerics.centred(self.points.load(self.plan, group, stage, job.batch, band), centre)

    def _no_norms(self, group: Group) -> Any:
        return full(group, (self.plan.columns, 1), 0, self.dtype) if self.plan.is_raw else 0

    def _scan(self, best: Minima, products: Tile, weights: Array, column: Any) -> Minima:
        row = load(best.group, weights, like=products)
        return best.scan(numerics.scores_of(self.plan.numerics, products, row), column)

    def _heavier(self, heaviest: Any, weights: Array) -> Any:
        """The lanes of a warp share out a step's weights."""
        columns = self.plan.columns
        for first in range(0, columns if self.plan.has_heaviest else 0, WARP_SIZE):
            own = min(first, columns - WARP_SIZE) + this_warp().rank()
            heaviest = math.fmax(heaviest, weights[own])
        return heaviest
