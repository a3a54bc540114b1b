"""The two fused providers. They share a kernel, and differ in how it loads and multiplies."""

from gpucoop.builder import host
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.providers.nearest.bounds import ErrorBound
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.distances import launch_remeasuring
from gpucoop.providers.nearest.exact import launch_exact_search
from gpucoop.providers.nearest.kernel import launch_search, nearest
from gpucoop.providers.nearest.packing import search_in_pieces
from gpucoop.providers.nearest.planning import configurations, make_plan
from gpucoop.providers.nearest.results import set_up
from gpucoop.providers.provider import Configuration
from gpucoop.providers.tiles import mma, wgmma
from gpucoop.target import Target


class Fused(NearestProvider):
    def configurations(self, op: NearestOp, target: Target) -> list[Configuration]:
        if op.packs_rows is not None:
            return [{}]  # The search of a piece has its own.
        return configurations(make_plan(Problem(op), self.name, target))

    def search(self, op: NearestOp, problem: Problem, target: Target) -> None:
        if op.packs_rows is None:
            self.launch(problem, target)
        else:
            search_in_pieces(op, problem)

    def launch(self, problem: Problem, target: Target) -> None:
        plan = make_plan(problem, self.name, target)._replace(**problem.config)  # type: ignore[arg-type]
        centroids, stored_bytes = Centroids.allocate(problem.centroids, plan)
        blocks = host.processors() * plan.occupancy
        checker = ErrorBound.of(plan, problem.x.shape[-1]) if plan.numerics.is_guaranteed else None
        room = problem.workspace_limit - stored_bytes
        scheduler, results = set_up(problem, plan, blocks, room, checker)
        workspace = results.workspace
        centroids.make_ready(problem.x, problem.centroids, plan, workspace and workspace.counters)
        launch_search(nearest, problem.x, centroids, results, scheduler, plan, blocks)
        if not plan.has_one_n_tile:
            results.merge(scheduler)
        if workspace is not None:
            launch_exact_search(problem, workspace)
            launch_remeasuring(problem, workspace)


class Wgmma(Fused):
    name = "wgmma"

    def why_unsupported(self, op: NearestOp, target: Target) -> str | None:
        return wgmma.why_unsupported(Problem(op).dtype.ir_type, target)


class Mma(Fused):
    name = "mma"

    def why_unsupported(self, op: NearestOp, target: Target) -> str | None:
        return mma.why_unsupported(target)
