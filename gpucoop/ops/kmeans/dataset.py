"""The estimator's rows: in place on the device, uploaded once, or streamed in batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpucoop.builder import host
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.syntax.functions import func
from gpucoop.jit.library import Runner
from gpucoop.jit.programs import program
from gpucoop.ops.batches import as_batch
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.buffers import THREADS, device_copy
from gpucoop.ops.kmeans.points import Points
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.masks import refuse_masks
from gpucoop.runtime.views import ArrayView

_BATCH_BYTES = 2**28
"""A larger batch would save no time, and the host may have to convert a copy of it."""
_ROW_OVERHEAD_BYTES = 16  # A weight, and the gap that seeding keeps.


class Dataset:
    """`x` is a view of device memory, or anything that gives host arrays when it is indexed."""

    def __init__(
        self, runner: Runner, x: Any, weights: Any, dtype: np.dtype[Any], memory_limit: int
    ) -> None:
        self.rows, self.features = x.shape
        self.dtype = dtype
        self._runner, self._x, self._weights = runner, x, weights
        row_bytes = self.features * dtype.itemsize + _ROW_OVERHEAD_BYTES
        self._batch = max(min(memory_limit, _BATCH_BYTES) // row_bytes, 1)
        fits = isinstance(x, ArrayView) or self.rows * row_bytes <= memory_limit
        self._whole = self._load_all() if fits else None

    def pieces(self) -> Iterator[Points]:
        if self._whole:
            yield self._whole
            return
        buffer = self._allocate(self._batch)
        for start in range(0, self.rows, self._batch):
            piece = buffer.cut(0, self.rows - start)
            yield self._fill(piece, slice(start, start + self._batch))

    def sample(self, least_rows: int, random: np.random.RandomState) -> Points:
        """All rows, if they are on the device. Else a batch: one from each of as many stretches."""
        if self._whole:
            return self._whole
        weighty = None if self._weights is None else np.flatnonzero(self._weights)
        if weighty is not None and len(weighty) < least_rows:
            weighty = None
        count = self.rows if weighty is None else len(weighty)
        edges = np.linspace(0, count, min(max(self._batch, least_rows), count) + 1).astype(np.int64)
        rows = random.randint(edges[:-1], edges[1:], dtype=np.int64)
        return self._fill(self._allocate(len(rows)), rows if weighty is None else weighty[rows])

    def _load_all(self) -> Points:
        if isinstance(self._x, ArrayView):
            weights = None if self._weights is None else _packed(self._weights, np.float64)
            return Points(self._converted(), weights and device_copy(self._runner, weights))
        whole = self._allocate(self.rows)
        for start in range(0, self.rows, self._batch):
            self._fill(whole.cut(start, self._batch), slice(start, start + self._batch))
        return whole

    def _converted(self) -> ArrayView:
        if (x := as_batch(self._runner, self._x, 2)).layout.element == self.dtype:
            return x
        _convert(self._runner, x, converted := self._runner.allocate(x.shape, self.dtype))
        return converted

    def _allocate(self, rows: int) -> Points:
        weights = None if self._weights is None else self._runner.allocate((1, rows), np.float64)
        return Points(self._runner.allocate((1, rows, self.features), self.dtype), weights)

    def _fill(self, piece: Points, rows: Any) -> Points:
        copy_views(self._runner, piece.x, _packed(self._x[rows], self.dtype))
        if piece.weights:
            copy_views(self._runner, piece.weights, _packed(self._weights[rows], np.float64))
        return piece


def _packed(rows: Any, dtype: Any) -> ArrayView:
    refuse_masks(rows, "X")  # As those of a netCDF variable are, once they are read.
    return view_of(np.ascontiguousarray(rows, dtype)[None])


@program
def _convert(x: Array, out: Array) -> None:
    host.launch(convert, ceil_divide(x.size, THREADS), THREADS, x, out)


@func
def convert(x: Array, out: Array) -> None:
    index, (_, rows, features) = this_grid().rank(), x.shape
    if index < rows * features:
        place = 0, index // features, index % features
        out[place] = x[place]
