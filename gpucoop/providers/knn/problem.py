"""A `tile.knn` as builder values."""

from copy import copy
from typing import Any, Self

from gpucoop.builder import control, host
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.dtypes import DType, common_float, float32, int32
from gpucoop.builder.values import Integer
from gpucoop.dialects import types
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.facts import Facts
from gpucoop.dialects.tile.searches import KnnOp
from gpucoop.metrics import INNER_PRODUCT, MOST_NEIGHBORS
from gpucoop.providers.copy.normal_form import emit_copy
from gpucoop.providers.matrices import base
from gpucoop.providers.nearest.base import Inputs, bound_of, require_bound
from gpucoop.providers.nearest.direct import MOST_FEATURES
from gpucoop.providers.nearest.packing import packed_row_bytes
from gpucoop.rounding import ceil_divide
from gpucoop.target import WIDEST_ACCESS_BYTES


class Problem(Inputs):
    """The queries are `x`, and the corpus is `centroids`, as the search kernel calls them."""

    def __init__(self, op: KnnOp) -> None:
        super().__init__(op)
        self.sign = -1 if self.metric == INNER_PRODUCT else 1
        self.results: tuple[Any, ...] = tuple(
            each and array_of(each) for each in (op.labels, op.distances, op.scores)
        )
        """The indices, the distances, and the scores or None."""
        self.mask = None if op.mask is None else array_of(op.mask)
        stated = bound_of(op.labels, -1, op.most_neighbors)
        self.most_neighbors = min(stated or MOST_NEIGHBORS, MOST_NEIGHBORS)

    def operand_type(self, most_features: int | None) -> DType:
        """A narrow corpus is scanned with rounded queries, since candidates are measured again."""
        is_short = most_features is not None and most_features <= MOST_FEATURES
        if self.x.dtype is float32 and self.centroids.dtype.bits <= 16 and not is_short:
            return common_float(self.centroids.dtype)
        return super().operand_type(most_features)

    @property
    def rounded_row_bytes(self) -> Integer:
        """What a rounded query takes; 0 if they are not rounded."""
        dtype = self.operand_type(self.most_features)
        return packed_row_bytes(self.x, dtype) if self.rounds_queries else 0

    @property
    def rounds_queries(self) -> bool:
        return self.operand_type(self.most_features).bits < self.x.dtype.bits

    def with_rounded_queries(self) -> Self:
        rounded, dtype = copy(self), self.operand_type(self.most_features)
        (batches, rows, _), pitch = self.x.shape, self.rounded_row_bytes // dtype.itemsize
        buffer = host.allocate((batches, rows, pitch), dtype)
        facts = Facts(WIDEST_ACCESS_BYTES, facts_of(self.x.ssa).small)
        rounded.x = host.view(buffer, self.x.shape, (rows * pitch, pitch, 1), facts=facts)
        rounded.dtype, rounded.has_dense_rows = dtype, False
        control.cond(self.x.size > 0, lambda: emit_copy(rounded.x, self.x))
        return rounded

    @property
    def k(self) -> Integer:
        return self._labels.shape[2]

    def check(self) -> None:
        super().check()
        batches, rows, count = self.size
        for result in self.results:
            base.require_shape(result, "results", (batches, rows, self.k))
        require_bound("most_neighbors", self.most_neighbors, self.k)
        host.require(count <= int32.highest, "a corpus has fewer than 2^31 rows; got ", count)
        if self.mask is not None:
            own, length = self.mask.shape
            fits = ((own == 1) | (own == batches)) & (length == count)
            host.require(fits, "the mask has a flag for each of ", count, "; got ", self.mask.shape)

    def with_rows(self, first: Integer, count: Integer) -> Self:
        """The problem of some of the queries."""
        part, rows = copy(self), slice(first, first + count)
        part.x = self.x[:, rows]
        part.results = tuple(None if each is None else each[:, rows] for each in self.results)
        return part

    def sampled(self, step: Integer) -> Self:
        """The problem of one row in so many of the corpus."""
        sample = copy(self)
        sample.centroids = _every(self.centroids, step)
        sample.mask = None if self.mask is None else _every(self.mask, step)
        return sample


def _every(array: Array, step: Integer) -> Array:
    """A view with this step along the second axis. It is as aligned as the array's rows are."""
    shape, strides = list(array.shape), host.strides_of(array)
    shape[1], strides[1] = ceil_divide(shape[1], step), strides[1] * step
    facts = facts_of(array.ssa)._replace(disjoint=False)
    if types.strides_of(array.type)[1] is not None:
        facts = facts._replace(align=1)
    return host.view(array, shape, strides, facts=facts)
