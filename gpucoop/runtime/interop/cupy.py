"""CuPy's arrays."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

from gpucoop.runtime.views import ArrayView, Layout, Library, layout_from_bytes


class CuPy(Library):
    pointer = "{0}.data.ptr"
    layout = "{0}.dtype, {0}.shape, {0}.strides, {0}.data.device_id"

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def view(self, array: Any) -> ArrayView:
        layout, memory = layout_from_bytes(array.dtype, array.shape, array.strides), array.data
        return ArrayView(memory.ptr, layout, memory.device_id, array, self)

    def allocator(self, layout: Layout, device: int) -> Callable[[], Any]:
        def allocate() -> Any:
            with self._cupy.cuda.Device(device):
                return self._cupy.empty(layout.shape, layout.element)

        return allocate

    def array_of(self, view: ArrayView) -> Any:
        memory = view.owner.data + (view.pointer - view.owner.data.ptr)
        return self._cupy.ndarray(view.shape, view.layout.element, memory, view.layout.byte_strides)

    def current_stream(self, device: int) -> int:
        return int(self.stream_object(device).ptr)

    def stream_object(self, device: int) -> Any:
        return self._cupy.cuda.get_current_stream(device)

    def on_stream(self, stream: int, device: int) -> AbstractContextManager[Any]:
        cuda, named = self._cupy.cuda, SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        adopt = getattr(cuda.Stream, "from_external", None)  # CuPy 14 deprecates the other.
        context: AbstractContextManager[Any] = (
            adopt(named) if adopt else cuda.ExternalStream(stream)
        )
        return context
