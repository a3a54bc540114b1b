"""Sorts a search's sizes into the coarse classes that its kernels are compiled for."""

from gpucoop.builder import host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import DType
from gpucoop.builder.values import Integer
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.nearest.base import LONGEST_INTEGER_SUM, Inputs, Problem, has_aligned_rows
from gpucoop.providers.nearest.centroids import Centroids
from gpucoop.providers.nearest.packing import Buffer
from gpucoop.providers.nearest.planning import LONGEST_SUM
from gpucoop.providers.nearest.workspace import LEAST_BYTES
from gpucoop.target import LINE_BYTES

_CENTROID_CLASSES = (32, 64, 128)
_SHORT_ROW_BYTES = (*range(32, 256, 32), *range(256, 513, 64))
_FEW_ROWS, _MANY_CENTROIDS = 512, 4096
_WIDEST_TILE = 256


def specialize(op: NearestOp) -> None:
    problem = Problem(op)
    x, limit, most_features = problem.x, problem.workspace_limit, class_of_features(problem)
    most_centroids = host.size_class(problem.size.columns, _CENTROID_CLASSES)
    # Long rows are loaded again for each tile of centroids, so misaligned ones are worth a copy.
    row_bytes = (most_features or math.inf) * problem.operand_type(most_features).itemsize
    is_reread = most_centroids is None and row_bytes > max(_SHORT_ROW_BYTES)
    packs_rows = is_reread and not has_aligned_rows(x) and host.guard(Buffer.room(x, limit) > 0)
    if packs_rows:
        limit -= Buffer.of(x, limit).bytes
    classes = {
        "most_centroids": most_centroids,
        "most_features": most_features,
        "dense_rows": not packs_rows and has_dense_rows(x),
        "many_centroids": has_many_centroids(problem, most_features, limit),
        "packs_rows": packs_rows,
    }
    op.attributes |= to_attributes(classes)


def class_of_features(problem: Inputs) -> int | None:
    itemsize = problem.operand_type(LONGEST_SUM).itemsize
    short = {
        *(size // itemsize for size in _SHORT_ROW_BYTES),
        *(2, 3, 4, 8) * (problem.dtype.bits > 16),
    }
    line = LINE_BYTES // itemsize
    long = [
        *range(max(short) + line, LONGEST_SUM + 1, line),
        *[LONGEST_INTEGER_SUM] * (itemsize == 1),
    ]
    return host.size_class(problem.x.shape[-1], [*short, *long])


def has_dense_rows(x: Array) -> bool:
    pitch, step = host.strides_of(x)[-2:]
    return host.guard((pitch == x.shape[-1]) & (step == 1) & (x.shape[-1] > 0))


def has_many_centroids(problem: Inputs, most_features: int | None, limit: Integer) -> bool:
    """Whether to take them as they are. That is safe for any sizes, so also for unknown ones."""
    _, rows, count = problem.size
    outnumber = (rows <= _FEW_ROWS) & (count >= math.maximum(_MANY_CENTROIDS, 16 * rows))
    prepared = _prepared_bytes(problem, problem.operand_type(most_features))
    return not host.guard(~outnumber & (prepared <= limit))


def _prepared_bytes(problem: Inputs, dtype: DType) -> Integer:
    """A bound on what a fused provider would keep: the centroids' biases and copies."""
    (_, count, features), itemsize = problem.centroids.shape, dtype.itemsize
    batches = Centroids.batches(problem.centroids, problem.mask)
    copies = 2 if itemsize == 4 and not problem.allows_tf32 else 1
    is_ready = itemsize <= 2 and dtype is problem.centroids.dtype
    copies = 0 if is_ready and has_aligned_rows(problem.centroids) else copies
    row_bytes = (features * itemsize // LINE_BYTES + 1) * LINE_BYTES
    bias_bytes = (count + _WIDEST_TILE) * max(itemsize, 4)
    return batches * ((copies * count + 1) * row_bytes + bias_bytes) + LEAST_BYTES
