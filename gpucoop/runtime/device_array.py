"""A result on a GPU that belongs to no array library."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpucoop.runtime import driver
from gpucoop.runtime.interop import LEGACY_STREAM, NO_ORDERING
from gpucoop.runtime.views import ArrayView

_DLPACK_CUDA = 2


class DeviceArray:
    """Other libraries take it by DLPack or the CUDA array interface, and NumPy makes a copy."""

    def __init__(
        self,
        view: ArrayView,
        stream: int,
        own_context: Callable[[], AbstractContextManager[None]],
        download: Callable[[ArrayView], np.ndarray[Any, Any]],
    ) -> None:
        self._view, self._stream = view, stream
        self._own_context, self._download = own_context, download
        self.shape, self.dtype = view.shape, view.layout.element

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self._view.pointer, False),
            "shape": self.shape,
            "strides": None,
            "typestr": self.dtype.str,
            "stream": self._stream or LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._view.device

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        from cuda.core.utils import StridedMemoryView

        consumer = 0 if stream is None or stream == LEGACY_STREAM else stream
        with self._own_context():
            if consumer not in (NO_ORDERING, self._stream):
                driver.order(self._stream, consumer)
            view = StridedMemoryView.from_cuda_array_interface(self, NO_ORDERING)
            return view.__dlpack__(**options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an array on a GPU reaches NumPy only as a copy")
        with self._own_context():
            return np.asarray(self._download(self._view), dtype)

    def __repr__(self) -> str:
        return f"<array of {self.shape} {self.dtype} on GPU {self._view.device}>"
