"""The fallback for every target: the exact search, of every row."""

from gpucoop.builder import host
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.providers.nearest.exact import allocate_workspace, launch_exact_search
from gpucoop.target import Target


class Unfused(NearestProvider):
    name = "unfused"

    def why_unsupported(self, op: NearestOp, target: Target) -> str | None:
        return None

    def launch(self, problem: Problem, target: Target) -> None:
        workspace = allocate_workspace(problem, problem.workspace_limit, has_redo_list=False)
        host.clear(workspace.counters)
        launch_exact_search(problem, workspace)
