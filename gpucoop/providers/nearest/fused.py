"""The two fused providers. They share a kernel, and differ in how it loads and multiplies."""

from gpucoop.builder import dtypes, host, math
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.providers.nearest.centroids import make_ready
from gpucoop.providers.nearest.jobs import Jobs, Results
from gpucoop.providers.nearest.kernel import nearest
from gpucoop.providers.nearest.plan import make_plan
from gpucoop.providers.nearest.points import Dense, Tiled
from gpucoop.target import WARPGROUP_SIZE, Target


class Fused(NearestProvider):
    def launch(self, problem: Problem, target: Target) -> None:
        plan = make_plan(problem, self.name, target)
        centroids = make_ready(problem.centroids, plan)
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
        if not target.has_wgmma:
            return f"it needs sm_90a; the target is {target.name}"
        return "wgmma has no float64" if Problem(op).x.dtype is dtypes.float64 else None


class Mma(Fused):
    name = "mma"

    def refusal(self, op: NearestOp, target: Target) -> str | None:
        return None if target.has_mma else f"it needs sm_80 or later; the target is {target.name}"
