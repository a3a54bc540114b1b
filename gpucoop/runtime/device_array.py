"""A result on a GPU that belongs to no array library."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from gpucoop.runtime.interop import dlpack
from gpucoop.runtime.interop.protocols import LEGACY_STREAM
from gpucoop.runtime.views import ArrayView

_NO_ORDERING = -1


class _Gpu(Protocol):
    def order(self, first: int, then: int) -> None: ...

    def download(self, stream: int, view: ArrayView) -> np.ndarray[Any, Any]: ...

    def duplicate(self, stream: int, view: ArrayView) -> ArrayView: ...


class DeviceArray:
    """Other libraries take it by DLPack or the CUDA array interface, and NumPy makes a copy."""

    def __init__(
        self, view: ArrayView, gpu: _Gpu, stream: Callable[[], int], stream_object: Any
    ) -> None:
        """`stream` gives the stream that writes the array, whenever that is to be read."""
        self._view, self._gpu = replace(view, library=None), gpu
        self._find_stream, self._stream_object = stream, stream_object
        self.shape, self.dtype = view.shape, view.dtype

    @property
    def _stream(self) -> int:
        return self._find_stream()

    @property
    def _gpucoop_view(self) -> ArrayView:
        return replace(self._view, stream=self._stream)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        view = self._gpucoop_view
        return {
            "version": 3,
            "data": (0 if 0 in self.shape else view.pointer, view.is_read_only),
            "shape": self.shape,
            "strides": None if view.is_whole else view.layout.byte_strides,
            "typestr": self.dtype.str,
            "stream": self._stream or LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._gpucoop_view.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError("this array stays on its GPU, or reaches the host as a copy")
            return np.asarray(self).__dlpack__()
        view = replace(self._gpucoop_view, owner=self, is_read_only=False)
        view = self._gpu.duplicate(self._stream, view) if copy else view
        consumer = 0 if stream is None or stream == LEGACY_STREAM else stream
        if consumer not in (_NO_ORDERING, self._stream):
            self._gpu.order(self._stream, consumer)
        return dlpack.capsule_of(view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("an array on a GPU reaches NumPy only as a copy")
        return np.asarray(self._gpu.download(self._stream, self._gpucoop_view), dtype)

    def __repr__(self) -> str:
        return f"<array of {self.shape} {self.dtype} on GPU {self._gpucoop_view.device}>"
