"""The fallback for every target: a box of scores that fits the workspace, then its argmins."""

from typing import Any

from gpucoop.builder import host, math
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.syntax.functions import func
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.matrices.base import Box
from gpucoop.providers.matrices.pairwise import write_scores
from gpucoop.providers.matrices.row_argmin import pick_winners
from gpucoop.providers.nearest.base import NearestProvider, Problem
from gpucoop.target import Target

_FEWEST_ROWS = 64
"""With less room than for so many whole rows, the centroids are taken in parts."""


class Unfused(NearestProvider):
    name = "unfused"

    def refusal(self, op: NearestOp, target: Target) -> str | None:
        return None

    @func
    def launch(self, problem: Problem, target: Target) -> None:
        inputs, winners, size = (problem.x, problem.centroids), problem.winners, problem.size
        dtype = sum_dtype(problem.x.dtype)
        box = _largest_box(size, problem.workspace_limit // dtype.itemsize)
        scores, standing = host.allocate(box, dtype), host.allocate(box[:2], dtype)
        for batch in range(0, size.batch, box.batch):
            for row in range(0, size.row, box.row):
                for column in range(0, size.column, box.column):
                    first = Box(batch, row, column)
                    part = Box(*[min(box[axis], size[axis] - first[axis]) for axis in range(3)])
                    write_scores(problem.metric, *inputs, scores, first, part, are_final=False)
                    pick_winners(scores, standing, winners, first, part)


def _largest_box(size: Box, room: Any) -> Box:
    """There is room for so many scores. Each row also needs one for its best so far."""
    columns = math.minimum(size.column, room // math.minimum(size.row, _FEWEST_ROWS) - 1)
    rows = math.minimum(size.row, room // (columns + 1))
    return Box(math.minimum(size.batch, room // (columns + 1) // rows), rows, columns)
