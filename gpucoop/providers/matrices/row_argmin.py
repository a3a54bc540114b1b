"""The best column of each row of a matrix of scores, with a warp for each row."""

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_grid, this_warp
from gpucoop.builder.syntax.functions import func
from gpucoop.dialects.tile.searches import RowArgminOp
from gpucoop.providers.matrices import base
from gpucoop.providers.matrices.base import ArgminOutputs, first_of_the_least, part_of
from gpucoop.providers.provider import Provider
from gpucoop.rounding import ceil_divide
from gpucoop.target import MAX_GRID_SHAPE, WARP_SIZE, Target

_WARPS = 8


class RowArgmin(Provider[RowArgminOp]):
    name = "warps"

    def why_unsupported(self, op: RowArgminOp, target: Target) -> str | None:
        return None

    def emit(self, op: RowArgminOp, target: Target) -> list[SSAValue]:
        scores, labels = array_of(op.scores), array_of(op.labels)
        distances = None if op.distances is None else array_of(op.distances)
        base.require_shape(labels, "labels", scores.shape[:-1])
        base.require_shape(distances, "winning scores", scores.shape[:-1])
        base.require_labels(labels, scores.shape[-1])
        outputs = ArgminOutputs(labels, distances, 1 if op.largest is None else -1)
        blocks = math.minimum(ceil_divide(labels.size, _WARPS), MAX_GRID_SHAPE[0])
        host.launch(row_argmin, blocks, _WARPS * WARP_SIZE, scores, outputs)
        return []


@func
def row_argmin(scores: Array, outputs: ArgminOutputs) -> None:
    warp, grid, (rows, columns) = this_warp(), this_grid(), scores.shape[-2:]
    for place in range(grid.rank("warp"), outputs.labels.size, grid.count("warp")):
        batch, row = place // max(rows, 1), place % max(rows, 1)
        least, label = scores.dtype(math.inf), dtypes.int64(-1)
        for column in range(warp.rank(), columns, WARP_SIZE):
            score = outputs.sign * part_of(scores, batch)[row, column]
            if math.isfinite(score) & (score < least):
                least, label = score, dtypes.int64(column)
        least, label = reduce.reduce(warp, (least, label), first_of_the_least, broadcast=False)
        if warp.rank() == 0:
            outputs.write(batch, row, label, outputs.sign * least)
