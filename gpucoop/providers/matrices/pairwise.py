"""All distances, without tensor cores."""

from xdsl.ir import SSAValue

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import common_float, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import known_integer
from gpucoop.dialects.tile.searches import PairwiseOp
from gpucoop.providers.matrices import base, ranges, sums
from gpucoop.providers.matrices.base import ProblemShape, part_of
from gpucoop.providers.matrices.ranges import NORMAL
from gpucoop.providers.matrices.sums import BLOCK_TILE, EACH, THREAD_TILE, Arithmetic
from gpucoop.providers.provider import Provider
from gpucoop.rounding import ceil_divide
from gpucoop.target import MAX_GRID_SHAPE, Target

_PAIRS = [(i, j) for i in EACH for j in EACH]


class Pairwise(Provider[PairwiseOp]):
    name = "fma"

    def why_unsupported(self, op: PairwiseOp, target: Target) -> str | None:
        return None

    def emit(self, op: PairwiseOp, target: Target) -> list[SSAValue]:
        (x, centroids), scores = base.inputs_of(op), array_of(op.scores)
        size = ProblemShape(base.batches_of(scores), x.shape[-2], centroids.shape[-2])
        base.require_inputs(x, centroids, size.batches)
        base.require_shape(scores, "scores", size[-scores.ndim :])
        if known_integer(size.rows) != 0 and known_integer(size.columns) != 0:
            tiles = size.count_tiles(BLOCK_TILE)
            how = Arithmetic(op.metric.data, common_float(x.dtype, centroids.dtype), scores.dtype)
            blocks = math.minimum(tiles, MAX_GRID_SHAPE[0])
            host.launch(pairwise, blocks, sums.THREADS, how, x, centroids, scores, size)
        return []


@func
def pairwise(how: Arithmetic, x: Array, centroids: Array, out: Array, size: ProblemShape) -> None:
    down, across = ceil_divide(size.rows, BLOCK_TILE), ceil_divide(size.columns, BLOCK_TILE)
    for tile in range(block_idx.x, size.batches * down * across, grid_dim.x):
        batch, row, column = tile // across // down, tile // across % down, tile % across
        rows = sums.vectors_of(part_of(x, batch)[row * BLOCK_TILE :])
        others = sums.vectors_of(part_of(centroids, batch)[column * BLOCK_TILE :])
        _write_tile(
            how, rows, others, part_of(out, batch)[row * BLOCK_TILE :, column * BLOCK_TILE :]
        )


@func
def _write_tile(how: Arithmetic, rows: sums.Vectors, centroids: sums.Vectors, out: Array) -> None:
    """Writes a block's scores. One that is out of range is written again by its level's pass."""
    (row, column), levels = sums.own_place(), [int32(NORMAL)] * THREAD_TILE**2
    for pass_ in how.passes():
        level = how.level(pass_)
        if level == NORMAL or sums.block_any(any(each == level for each in levels)):
            found = sums.own_sums(how, rows, centroids, level)
            unit = ranges.unit_of(level, how.dtype)
            for (i, j), own in zip(_PAIRS, levels, strict=True):
                if (own == level) & (row + i < out.shape[0]) & (column + j < out.shape[1]):
                    out[row + i, column + j] = base.reported(how.metric, found[i][j], unit)
            if level == NORMAL:
                levels = [int32(how.level_of(found[i][j])) for i, j in _PAIRS]
