"""What the providers of `tile.nearest` share."""

from abc import abstractmethod

from xdsl.dialects.builtin import IntegerAttr, NoneAttr
from xdsl.ir import SSAValue

from gpucoop import metrics
from gpucoop.builder import control, dtypes, host
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.values import Integer, from_index
from gpucoop.dialects import types
from gpucoop.dialects.arrays import alignment_of_rows
from gpucoop.dialects.tile.searches import KnnOp, NearestOp
from gpucoop.providers.matrices import base
from gpucoop.providers.matrices.base import ArgminOutputs, ProblemShape
from gpucoop.providers.provider import Provider, configuration_of
from gpucoop.target import WIDEST_ACCESS_BYTES, Target

LONGEST_INTEGER_SUM = 2**15
"""The most products of bytes whose sum is sure to fit 32 bits."""


class Inputs:
    """The inputs of a search as builder values, and all that the plan of its kernel depends on."""

    sign: int
    """Which score wins: 1 for the least, and -1 for the greatest."""
    allows_tf32 = has_distances = False
    most_centroids: int | None = None
    mask: Array | None = None

    def __init__(self, op: NearestOp | KnnOp) -> None:
        self.config = configuration_of(op)
        self._workspace, self._labels = op.workspace, array_of(op.labels)
        self.x, self.centroids = base.inputs_of(op)
        self.dtype = dtypes.common_float(self.x.dtype, self.centroids.dtype)
        self.metric = op.metric.data
        self.has_many_centroids = op.many_centroids is not None
        step = types.strides_of(self.x.type)[-1]
        is_packed = isinstance(self.x.type.layout, NoneAttr)
        self.has_dense_rows = is_packed or (op.dense_rows is not None and step == 1)
        self.most_features = bound_of(op.x, -1, op.most_features)

    def operand_type(self, most_features: int | None) -> dtypes.DType:
        """What the tensor cores multiply, for rows of up to this length."""
        is_short = most_features is not None and most_features <= LONGEST_INTEGER_SUM
        return self.x.dtype if is_short and self.x.dtype is self.centroids.dtype else self.dtype

    @property
    def size(self) -> ProblemShape:
        batches = self._labels.shape[0] if self.x.ndim > 2 else 1
        return ProblemShape(batches, self.x.shape[-2], self.centroids.shape[-2])

    @property
    def workspace_limit(self) -> Integer:
        given = self._workspace
        return metrics.DEFAULT_WORKSPACE_LIMIT if given is None else from_index(given)

    def check(self) -> None:
        size, limit, least = self.size, self.workspace_limit, metrics.LEAST_WORKSPACE_LIMIT
        base.require_inputs(self.x, self.centroids, size.batches)
        host.require(limit >= least, f"the workspace has at least {least} bytes; got ", limit)
        if self.has_dense_rows:
            pitch, features = host.strides_of(self.x)[-2], self.x.shape[-1]
            is_dense = (pitch == features) | (size.rows <= 1)
            host.require(is_dense, "dense rows lie ", features, " apart; got ", pitch)
        require_bound("most_features", self.most_features, self.x.shape[-1])


class Problem(Inputs):
    """A `tile.nearest`. Only `size`, `workspace_limit` and `check` emit code."""

    def __init__(self, op: NearestOp) -> None:
        super().__init__(op)
        distances = None if op.distances is None else array_of(op.distances)
        self.sign, self.has_distances = 1 if op.largest is None else -1, distances is not None
        self.outputs = ArgminOutputs(array_of(op.labels), distances, self.sign)
        self.allows_tf32 = op.tf32 is not None and self.dtype is dtypes.float32
        self.most_centroids = bound_of(op.centroids, -2, op.most_centroids)

    def check(self) -> None:
        super().check()
        size, labels = self.size, self.outputs.labels
        base.require_shape(labels, "labels", size[-labels.ndim - 1 : -1])
        base.require_shape(self.outputs.distances, "distances", labels.shape)
        base.require_labels(labels, size.columns)
        require_bound("most_centroids", self.most_centroids, size.columns)


def require_bound(name: str, bound: int | None, extent: Integer) -> None:
    host.require(bound is None or extent <= bound, f"{name} is {bound}; got ", extent)


def has_aligned_rows(array: Array) -> bool:
    return alignment_of_rows(array.ssa) == WIDEST_ACCESS_BYTES


def bound_of(array: SSAValue, axis: int, stated: IntegerAttr | None) -> int | None:
    extent = types.shape_of(types.type_of_array(array))[axis]
    return extent or (None if stated is None else stated.value.data)


class NearestProvider(Provider[NearestOp]):
    @abstractmethod
    def launch(self, problem: Problem, target: Target) -> None:
        """Launches the search's kernels, given at least one row."""

    def search(self, op: NearestOp, problem: Problem, target: Target) -> None:
        self.launch(problem, target)

    def emit(self, op: NearestOp, target: Target) -> list[SSAValue]:
        problem = Problem(op)
        problem.check()
        batches, rows, _ = problem.size
        control.cond(batches * rows > 0, lambda: self.search(op, problem, target))
        return []
