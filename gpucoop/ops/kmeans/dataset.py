"""The estimator's rows: in place on the device, uploaded once, or streamed in batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.lloyd import Piece, run_op
from gpucoop.runtime.calls import Call
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.interop.masks import refuse_masks
from gpucoop.runtime.views import ArrayView

_BATCH_BYTES = 2**28
"""The largest batch. More would save no time, and the host may have to convert a copy of it."""
_ROW_OVERHEAD_BYTES = 32  # A weight, a scale, and what seeding keeps.


class Dataset:
    """The rows of `x`: a view of device memory, or anything whose slices are host matrices."""

    def __init__(
        self,
        call: Call,
        x: Any,
        weights: Any,
        dtype: np.dtype[Any],
        memory_limit: int,
        is_spherical: bool,
    ) -> None:
        self.rows, self.features = x.shape
        self.dtype, self._is_spherical = dtype, is_spherical
        self._call, self._x, self._weights = call, x, weights
        row_bytes = self.features * dtype.itemsize + _ROW_OVERHEAD_BYTES
        self._batch = max(min(memory_limit, _BATCH_BYTES) // row_bytes, 1)
        fits = isinstance(x, ArrayView) or self.rows * row_bytes <= memory_limit
        self._whole = self._load_all() if fits else None

    def pieces(self) -> Iterator[Piece]:
        if self._whole is not None:
            yield self._whole
            return
        buffer = self._allocate(self._batch)
        for start in range(0, self.rows, self._batch):
            piece = buffer.cut(0, self.rows - start)
            yield self._fill(piece, slice(start, start + self._batch))

    def sample(self, least_rows: int, random: np.random.RandomState) -> Piece:
        """All rows, if they are on the device. Else a batch: one from each of as many stretches."""
        if self._whole is not None:
            return self._whole
        weighty = None if self._weights is None else np.flatnonzero(self._weights)
        if weighty is not None and len(weighty) < least_rows:
            weighty = None
        count = self.rows if weighty is None else len(weighty)
        edges = np.linspace(0, count, min(max(self._batch, least_rows), count) + 1).astype(np.int64)
        rows = random.randint(edges[:-1], edges[1:], dtype=np.int64)
        return self._fill(self._allocate(len(rows)), rows if weighty is None else weighty[rows])

    def _load_all(self) -> Piece:
        if isinstance(self._x, ArrayView):
            weights = (
                None if self._weights is None else uploaded(self._call, self._weights, np.float64)
            )
            return self._scaled(Piece(self._converted(), weights, self._new_scales(self.rows)))
        whole = self._allocate(self.rows)
        for start in range(0, self.rows, self._batch):
            self._fill(whole.cut(start, self._batch), slice(start, start + self._batch))
        return whole

    def _converted(self) -> ArrayView:
        x: ArrayView = self._x
        if (
            x.dtype == self.dtype
            and x.layout.has_whole_strides
            and not x.pointer % x.dtype.itemsize
        ):
            return x
        copy_views(self._call, converted := self._call.allocate(x.shape, self.dtype), x, "unsafe")
        return converted

    def _allocate(self, rows: int) -> Piece:
        weights = None if self._weights is None else self._call.allocate((rows,), np.float64)
        return Piece(
            self._call.allocate((rows, self.features), self.dtype), weights, self._new_scales(rows)
        )

    def _new_scales(self, rows: int) -> ArrayView | None:
        dtype = sum_dtype(self.dtype).dtype
        return self._call.allocate((rows,), dtype) if self._is_spherical else None

    def _scaled(self, piece: Piece) -> Piece:
        if piece.scales:
            run_op(self._call, "kmeans.scales", x=piece.x, scales=piece.scales)
        return piece

    def _fill(self, piece: Piece, rows: Any) -> Piece:
        copy_views(self._call, piece.x, _packed(self._x[rows], self.dtype))
        if piece.weights:
            copy_views(self._call, piece.weights, _packed(self._weights[rows], np.float64))
        return self._scaled(piece)


def uploaded(call: Call, array: Any, dtype: Any) -> ArrayView:
    source = _packed(array, dtype)
    copy_views(call, copy := call.allocate(source.shape, dtype), source)
    return copy


def _packed(rows: Any, dtype: Any) -> ArrayView:
    refuse_masks(rows, "X")  # As those of a netCDF variable are, once they are read.
    dense = rows.toarray() if hasattr(rows, "toarray") else rows
    return view_of(np.ascontiguousarray(dense, dtype))
