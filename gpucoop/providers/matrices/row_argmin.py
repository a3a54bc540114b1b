"""The best column of each row of a matrix of scores, with a warp for each row."""

from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.syntax.functions import func
from gpucoop.dialects.tile.searches import RowArgminOp
from gpucoop.providers.matrices import base
from gpucoop.providers.matrices.base import Box, Winners, first_of_the_least, part_of
from gpucoop.providers.provider import Provider
from gpucoop.target import MAX_GRID_SHAPE, WARP_SIZE, Target

_WARPS = 8


class RowArgmin(Provider[RowArgminOp]):
    name = "warps"

    def refusal(self, op: RowArgminOp, target: Target) -> str | None:
        return None

    def emit(self, op: RowArgminOp, target: Target) -> list[SSAValue]:
        scores, labels = array_of(op.scores), array_of(op.labels)
        distances = None if op.distances is None else array_of(op.distances)
        base.require_shape(labels, "labels", scores.shape[:-1])
        base.require_shape(distances, "winning scores", scores.shape[:-1])
        base.require_labels(labels, scores.shape[-1])
        winners = Winners(labels, distances, 1 if op.largest is None else -1, metric=None)
        size = Box(base.batches_of(scores), *scores.shape[-2:])
        pick_winners(scores, None, winners, Box(0, 0, 0), size)
        return []


def pick_winners(
    scores: Array, standing: Array | None, winners: Winners, first: Box, size: Box
) -> None:
    """The scores hold one box. `standing` keeps each row's best from the boxes to its left."""
    blocks = math.minimum(ceil_divide(size.batch * size.row, _WARPS), MAX_GRID_SHAPE[0])
    host.launch(row_argmin, blocks, _WARPS * WARP_SIZE, scores, standing, winners, first, size)


@func
def row_argmin(scores: Array, standing: Any, winners: Winners, first: Box, size: Box) -> None:
    warp, grid = this_warp(), this_grid()
    for place in range(grid.rank("warp"), size.batch * size.row, grid.count("warp")):
        batch, row = divmod(place, max(size.row, 1))
        least, label = scores.dtype(math.inf), dtypes.int64(-1)
        for column in range(warp.rank(), size.column, WARP_SIZE):
            score = winners.sign * part_of(scores, batch)[row, column]
            if math.isfinite(score) & (score < least):
                least, label = score, first.column + column
        least, label = reduce.reduce(warp, (least, label), first_of_the_least, broadcast=False)
        if warp.rank() != 0:
            continue
        if standing is None or first.column == 0 or least < standing[batch, row]:
            winners.write(first.batch + batch, first.row + row, label, winners.sign * least)
            if standing is not None:
                standing[batch, row] = least
