"""What all kernels on matrices share: the batch axis, the checks of shapes, the outputs."""

from typing import NamedTuple

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.tile.searches import DistanceOp
from gpucoop.metrics import COSINE, EUCLIDEAN, INNER_PRODUCT
from gpucoop.rounding import ceil_divide


class ProblemShape(NamedTuple):
    """The extents of the stack of all matrices of scores."""

    batches: Integer
    rows: Integer
    columns: Integer

    def count_tiles(self, side: int) -> Integer:
        rows: Integer = self.batches * ceil_divide(self.rows, side)
        columns: Integer = ceil_divide(self.columns, side)
        return rows * columns


def inputs_of(op: DistanceOp) -> list[Array]:
    """x and the centroids."""
    pairs = zip(op.operands, (op.unsigned_x, op.unsigned_centroids), strict=False)
    return [array_of(each, unsigned=mark is not None) for each, mark in pairs]


def batches_of(array: Array, rank: int = 2) -> Integer:
    """The extent of the axis before the last `rank`, which may be missing."""
    return array.shape[0] if array.ndim > rank else 1


def batch_index(array: Array, batch: Integer, rank: int = 2) -> tuple[Integer, ...]:
    """The index, of one number or none, of a batch's part. A lone part serves every batch."""
    return (math.minimum(batch, array.shape[0] - 1),) if array.ndim > rank else ()


def part_of(array: Array, batch: Integer, rank: int = 2) -> Array:
    return array[batch_index(array, batch, rank)] if array.ndim > rank else array


def reported(metric: str, distance: Value, unit: Value | None = None) -> Value:
    """Turns a distance as it is ranked, unclamped and without its root, into the one to report.

    If it is that of scaled vectors, `unit` is what 1 stands for in them.
    """
    if metric != INNER_PRODUCT:
        distance = math.maximum(distance, 0)
    if metric == COSINE:
        return math.minimum(distance, 2)
    if metric == EUCLIDEAN:
        return math.sqrt(distance) if unit is None else math.sqrt(distance) * unit
    return distance if unit is None else distance * unit * unit


def inverse_length(square: Value) -> Value:
    """1 / sqrt(square), or 0 for a zero vector, which puts it at cosine distance 1 from all."""
    return select(square > 0, 1 / math.sqrt(square), 0)


def first_of_the_least(a: tuple[Value, ...], b: tuple[Value, ...]) -> tuple[Value, ...]:
    """The lesser of two tuples, such as pairs of a score and an index."""
    is_better = b[-1] < a[-1]
    for own, other in zip(a[-2::-1], b[-2::-1], strict=True):
        is_better = (other < own) | ((other == own) & is_better)
    return tuple(select(is_better, other, own) for own, other in zip(a, b, strict=True))


class ArgminOutputs(NamedTuple):
    """Where each row's result goes, and how it is chosen."""

    labels: Array
    distances: Array | None
    sign: int
    """Which score wins: 1 for the least, and -1 for the greatest."""

    def write(self, batch: Integer, row: Integer, label: Value, distance: Value | None) -> None:
        part_of(self.labels, batch, 1)[row] = label
        if self.distances is not None:
            assert distance is not None
            part_of(self.distances, batch, 1)[row] = select(label >= 0, distance, math.nan)


def require_inputs(x: Array, centroids: Array, batches: Integer) -> None:
    wanted, given = x.shape[-1], centroids.shape[-1]
    host.require(wanted == given, "x has ", wanted, " features, and the centroids have ", given)
    for extent in map(batches_of, (x, centroids)):
        fits = (extent == 1) | (extent == batches)
        host.require(fits, "an input has 1 batch or the output's ", batches, "; got ", extent)


def require_shape(array: Array | None, role: str, shape: tuple[Integer, ...]) -> None:
    if array is not None:
        for wanted, given in zip(shape, array.shape, strict=True):
            host.require(
                wanted == given, f"the {role} have the shape ", shape, "; got ", array.shape
            )


def require_labels(labels: Array, count: Integer) -> None:
    host.require(count > 0, "there must be at least one centroid; got ", count)
    if labels.dtype is dtypes.int32:
        host.require(count <= 2**31, "int32 labels cannot tell ", count, " centroids apart")
