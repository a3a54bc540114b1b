"""Finds candidates on the tensor cores, with the kernel of `tile.nearest`."""

from typing import NamedTuple

from gpucoop.builder import host, math
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.accesses import full
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.tile.searches import KnnOp
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.knn.base import KnnProvider
from gpucoop.providers.knn.problem import Problem
from gpucoop.providers.knn.queues import Queues
from gpucoop.providers.knn.rounding import Rounding
from gpucoop.providers.nearest import kernel, numerics
from gpucoop.providers.nearest.bounds import ErrorBound
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.planning import make_plan
from gpucoop.providers.nearest.points import Points
from gpucoop.providers.nearest.scheduler import TileScheduler, WorkTile
from gpucoop.providers.tiles import mma, wgmma
from gpucoop.target import Target


class Fused(KnnProvider):
    def find_candidates(self, problem: Problem, queues: Queues, target: Target) -> None:
        is_rounded = problem.rounds_queries
        problem = problem.with_rounded_queries() if is_rounded else problem
        plan = make_plan(problem, self.name, target, scan_waits=True)
        plan = plan._replace(numerics=plan.numerics._replace(has_margins=True))
        corpus, _ = Centroids.allocate(problem.centroids, plan, problem.mask)
        corpus.make_ready(problem.x, problem.centroids, plan, None)
        blocks = host.processors() * plan.occupancy
        scheduler = TileScheduler.of(problem.size, plan, blocks, None)
        features = problem.x.shape[-1]
        rounding = Rounding(plan.numerics, features) if is_rounded else None
        scanner = _Scanner(queues, ErrorBound.of(plan, features), rounding)
        kernel.launch_search(find_candidates, problem.x, corpus, scanner, scheduler, plan, blocks)


class Wgmma(Fused):
    name = "wgmma"

    def why_unsupported(self, op: KnnOp, target: Target) -> str | None:
        return wgmma.why_unsupported(Problem(op).dtype.ir_type, target)


class Mma(Fused):
    name = "mma"

    def why_unsupported(self, op: KnnOp, target: Target) -> str | None:
        return mma.why_unsupported(target)


class _Limits(NamedTuple):
    """The state of an m-tile's scan, which no score changes."""

    scores: Tile
    """The most that a candidate can score."""
    margins: Tile


class _Scanner(NamedTuple):
    queues: Queues
    bound: ErrorBound
    rounding: Rounding | None

    def start(self, group: Group) -> _Limits:
        plan = self.bound.plan
        none = full(group, (plan.tile_m, 1), math.nan, plan.numerics.sums)
        return _Limits(none, none)

    def with_squares(
        self, state: _Limits, work: WorkTile, place: Integer, squares: Tile
    ) -> _Limits:
        row, group = work.row + place, squares.group
        distances = self.queues.load_bounds(group, work.batch, row, squares.shape[0], squares.dtype)
        margins = tile.map(self.bound.margin, squares)
        if self.rounding is not None:
            distances = tile.map(self.rounding.widened, squares, distances)
            margins += tile.map(self.rounding.shift, squares)
        limits = tile.map(self.bound.greatest_score, squares, distances)
        self.queues.expect(work.batch, row, limits)
        return _Limits(limits, margins)

    def scan(
        self,
        state: _Limits,
        work: WorkTile,
        place: Integer,
        column: Integer,
        products: Tile,
        biases: Tile,
    ) -> _Limits:
        how = self.bound.plan.numerics
        if how.metric == INNER_PRODUCT:
            scores = tile.map(lambda a, b, c: math.fma(-a, b, -c), state.margins, biases, products)
        else:
            scores = numerics.scores_of(how, products, biases)
        first = int32(work.first_centroid) + column
        self.queues.append(work.batch, work.row + place, scores, state.scores, first)
        return state

    @func
    def finish(
        self, states: list[_Limits], work: WorkTile, rank: Value, max_bias: Value | None
    ) -> None:
        """A Euclidean bound rules out long rows by itself. The others' scores may be anything."""
        how = self.bound.plan.numerics
        most = how.sums(0 if how.metric == COSINE else how.range_of_squares[1] ** 0.5)
        if max_bias is not None and not how.is_euclidean and max_bias > most:
            self.queues.has_long_row[0] = 1


def find_candidates(
    points: Points, corpus: Centroids, scanner: _Scanner, scheduler: TileScheduler, plan: Plan
) -> None:
    kernel.search(points, corpus, scanner, scheduler, plan)
