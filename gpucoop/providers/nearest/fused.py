"""The two fused providers. They share a kernel, and differ in how it loads and multiplies."""

from gpucoop.builder import host, math
from gpucoop.dialects import types
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.providers.nearest.centroids import make_ready
from gpucoop.providers.nearest.jobs import Jobs, Results
from gpucoop.providers.nearest.kernel import nearest
from gpucoop.providers.nearest.planning import make_plan
from gpucoop.providers.nearest.points import Dense, Tiled
from gpucoop.providers.tiles import mma, wgmma
from gpucoop.target import WARPGROUP_SIZE, Target


class Fused(NearestProvider):
    def launch(self, problem: Problem, target: Target) -> None:
        plan = make_plan(problem, self.name, target)
        centroids = make_ready(problem.x, problem.centroids, plan)
        blocks = host.processors() * plan.occupancy
        jobs = Jobs.of(problem.size, plan, blocks, problem.workspace_limit - centroids.stored_bytes)
        results = Results.allocate(problem.winners, jobs, problem.x.dtype)
        points = Dense.of(problem.x) if plan.has_dense_points else Tiled(problem.x)
        shape = math.minimum(jobs.count, blocks), plan.groups * WARPGROUP_SIZE
        arguments = points, centroids, results, jobs, plan
        host.launch(nearest, *shape, *arguments, occupancy=plan.occupancy)
        if not plan.has_one_step:
            results.merge(jobs)


class Wgmma(Fused):
    name = "wgmma"

    def refusal(self, op: NearestOp, target: Target) -> str | None:
        return wgmma.obstacle(types.element_of(op.x.type), target)


class Mma(Fused):
    name = "mma"

    def refusal(self, op: NearestOp, target: Target) -> str | None:
        return mma.obstacle(target)
