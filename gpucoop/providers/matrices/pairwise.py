"""All distances, without tensor cores.

Euclidean ones are sums of squared differences, which are accurate wherever the data lies.
"""

from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import control, host, math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array, array_of, shared_array
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, known_integer
from gpucoop.dialects.tile.searches import COSINE, INNER_PRODUCT, PairwiseOp
from gpucoop.providers.matrices import base
from gpucoop.providers.matrices.base import Box, inverse_length, part_of
from gpucoop.providers.provider import Provider
from gpucoop.target import MAX_GRID_SHAPE, Target

_SIDE, _OWN, _DEPTH = 64, 4, 16
"""A block takes so many rows and centroids, a thread so many of each, and a step these features."""
_EACH = tuple(range(_OWN))
_THREADS = (_SIDE // _OWN) ** 2


class Pairwise(Provider[PairwiseOp]):
    name = "fma"

    def refusal(self, op: PairwiseOp, target: Target) -> str | None:
        return None

    def emit(self, op: PairwiseOp, target: Target) -> list[SSAValue]:
        x, centroids, scores = map(array_of, op.operands)
        size = Box(base.batches_of(scores), x.shape[-2], centroids.shape[-2])
        base.require_inputs(x, centroids, size.batch)
        base.require_shape(scores, "scores", size[-scores.ndim :])
        write_scores(op.metric.data, x, centroids, scores, Box(0, 0, 0), size, are_final=True)
        return []


def write_scores(
    metric: str, x: Array, centroids: Array, out: Array, first: Box, size: Box, *, are_final: bool
) -> None:
    """Write a box of the scores to the start of `out`."""
    tiles = size.batch * ceil_divide(size.row, _SIDE) * ceil_divide(size.column, _SIDE)
    if known_integer(size.row) == 0 or known_integer(size.column) == 0:
        return
    blocks = math.minimum(tiles, MAX_GRID_SHAPE[0])
    host.launch(pairwise, blocks, _THREADS, metric, x, centroids, out, first, size, are_final)


@func
def pairwise(
    metric: str, x: Array, centroids: Array, out: Array, first: Box, size: Box, are_final: bool
) -> None:
    down, across = ceil_divide(size.row, _SIDE), ceil_divide(size.column, _SIDE)
    own = [place * _OWN for place in divmod(this_block().rank(), _SIDE // _OWN)]
    for tile in range(block_idx.x, size.batch * down * across, grid_dim.x):
        batch, row, column = tile // across // down, tile // across % down, tile % across
        left = part_of(x, first.batch + batch)[first.row + row * _SIDE :]
        right = part_of(centroids, first.batch + batch)[first.column + column * _SIDE :]
        scores = _own_scores(metric, left, right, own)
        for i in _EACH:
            for j in _EACH:
                place = row * _SIDE + own[0] + i, column * _SIDE + own[1] + j
                if (place[0] < size.row) & (place[1] < size.column):
                    score = base.reported(metric, scores[i][j]) if are_final else scores[i][j]
                    out[(batch, *place)[-out.ndim :]] = score


@func
def _own_scores(metric: str, left: Array, right: Array, own: list[Value]) -> Any:
    block, dtype = this_block(), sum_dtype(left.dtype)
    staged = [shared_array((_DEPTH, _SIDE + _OWN), dtype) for _ in (left, right)]
    sums, squares = [[dtype(0)] * _OWN] * _OWN, [[dtype(0)] * _OWN] * 2
    for start in range(0, left.shape[1], _DEPTH):
        for matrix, stage in zip((left, right), staged, strict=True):
            _stage(matrix, start, stage)
        block.sync()
        for feature in range(_DEPTH):
            a, b = [list(staged[side].load((feature, own[side]), _OWN)) for side in (0, 1)]
            sums = [[sums[i][j] + _term(metric, a[i], b[j]) for j in _EACH] for i in _EACH]
            if metric == COSINE:
                squares = [
                    [squares[side][i] + (a, b)[side][i] ** 2 for i in _EACH] for side in (0, 1)
                ]
        block.sync()
    if metric != COSINE:
        return sums
    a, b = [
        [inverse_length(each) + 0 * each for each in side] for side in squares
    ]  # NaN if infinite.
    return [[1 - sums[i][j] * b[j] * a[i] for j in _EACH] for i in _EACH]


@func
def _stage(matrix: Array, start: Any, stage: Array) -> None:
    """Transposes the matrix's first rows into shared memory, with zeros for what is missing."""
    for place in control.unroll(0, _SIDE * _DEPTH, _THREADS):
        row, feature = divmod(place + this_block().rank(), _DEPTH)
        is_inside = (row < matrix.shape[0]) & (start + feature < matrix.shape[1])
        stage[feature, row] = matrix[row, start + feature] if is_inside else 0


def _term(metric: str, a: Value, b: Value) -> Value:
    if metric in (COSINE, INNER_PRODUCT):
        return a * b
    difference = a - b
    return difference * difference
