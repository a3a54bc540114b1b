"""Finds candidates in a few dimensions, by the squared differences of `nearest`'s `direct`."""

from gpucoop.builder import host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.accesses import indices
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.tile.searches import KnnOp
from gpucoop.providers.knn.base import KnnProvider
from gpucoop.providers.knn.problem import Problem
from gpucoop.providers.knn.queues import Queues
from gpucoop.providers.matrices import ranges
from gpucoop.providers.nearest import direct
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.scheduler import TileScheduler
from gpucoop.target import WARPGROUP_SIZE, Target


class Direct(KnnProvider):
    name = "direct"

    def why_unsupported(self, op: KnnOp, target: Target) -> str | None:
        return direct.why_unsupported(Problem(op))

    def find_candidates(self, problem: Problem, queues: Queues, target: Target) -> None:
        plan, blocks = direct.make_plan(problem), host.processors() * direct.BLOCKS_PER_PROCESSOR
        scheduler = TileScheduler.of(problem.size, plan, blocks, None)
        corpus = Centroids([problem.centroids], None, None, problem.mask)
        shape, arguments = (
            (scheduler.total_tiles, WARPGROUP_SIZE),
            (corpus, queues, scheduler, plan),
        )
        host.launch(find_by_differences, *shape, problem.x, *arguments, occupancy=2)


@func
def find_by_differences(
    x: Array, corpus: Centroids, queues: Queues, scheduler: TileScheduler, plan: Plan
) -> None:
    block, work = this_block(), scheduler.work_tile(0, plan)
    bounds = queues.load_bounds(block, work.batch, work.row, plan.tile_m, plan.numerics.dtype)
    limits = tile.map(_limit, bounds)
    queues.expect(work.batch, work.row, limits)

    def scan(state: None, scores: Tile, column: Integer) -> None:
        first = work.first_centroid + column
        if corpus.mask is not None:
            takes_part = corpus.taking_part(work.batch, first, scheduler.size.columns)
            flags = tile.map(takes_part, indices(block, (1, plan.tile_n))[1])
            scores = tile.where(flags, scores, math.nan)
        queues.append(work.batch, work.row, scores, limits, int32(first))

    direct.scan_differences(x, corpus.parts[0], work, plan, None, scan)


def _limit(distance: Value) -> Value:
    """The bound's own slack covers so few roundings, unless the sums underflow or overflow."""
    least = distance.dtype(ranges.least_sum(distance.dtype))
    return select(distance <= 1 / least, math.maximum(distance, least), math.nan)
