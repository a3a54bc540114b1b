"""Device memory for one call: what its program allocates, and copies of its host arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucoop.builder.dtypes import DType
from gpucoop.errors import InvalidValueError
from gpucoop.runtime import driver
from gpucoop.runtime.device import require_extents
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.views import HOST, ArrayView, layout_of
from gpucoop.target import WIDEST_ACCESS_BYTES


class CallMemory:
    """A call that owns any must wait for its stream before it ends."""

    def __init__(self, device: int, stream: int) -> None:
        self._device = device
        self.stream = stream
        self.allocations: list[Any] = []

    def _reserve(self, size: int) -> int:
        if driver.is_capturing(self.stream):
            raise InvalidValueError("a CUDA graph can capture calls on device arrays only")
        self.allocations.append(call(cuda.cuMemAlloc, max(size, 1)))
        return int(self.allocations[-1])

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> ArrayView:
        require_extents(shape)
        layout = layout_of(dtype, shape)
        return ArrayView.of(self._reserve(layout.high), layout, self._device)

    def upload(self, views: Sequence[ArrayView]) -> dict[int, ArrayView]:
        """Copy host arrays so that their strides, alignment and overlap all stay as they are.

        Gives each copy under the `id` of its original.
        """
        copies = {}
        for low, high, members in _overlapping_runs(views):
            skew = low % WIDEST_ACCESS_BYTES
            start = self._reserve(skew + high - low) + skew
            if high > low:
                call(cuda.cuMemcpyHtoDAsync, start, low, high - low, self.stream)
            for view in members:
                copies[id(view)] = ArrayView.of(
                    start + view.pointer - low, view.layout, self._device
                )
        return copies

    def download(self, view: ArrayView) -> np.ndarray[Any, Any]:
        low, high = view.span
        memory = np.empty(high - low, np.uint8)
        if high > low:
            call(cuda.cuMemcpyDtoHAsync, memory.ctypes.data, low, high - low, self.stream)
            call(cuda.cuStreamSynchronize, self.stream)
        return (
            ArrayView.of(memory.ctypes.data + view.pointer - low, view.layout, HOST)
            .as_numpy()
            .copy()
        )

    def release(self) -> None:
        while self.allocations:
            call(cuda.cuMemFree, self.allocations.pop())


def _overlapping_runs(views: Sequence[ArrayView]) -> list[tuple[int, int, list[ArrayView]]]:
    runs: list[tuple[int, int, list[ArrayView]]] = []
    for view in sorted(views, key=lambda view: view.span):
        low, high = view.span
        if runs and low < runs[-1][1]:
            start, end, members = runs.pop()
            runs.append((start, max(end, high), [*members, view]))
        else:
            runs.append((low, high, [view]))
    return runs
