"""Memory for calls that wait for a few bytes. It is free again when they return, so it is kept."""

import ctypes
from collections.abc import Callable

from gpucoop.runtime.device import ANSWER_WORKSPACE_BYTES
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.views import ArrayView, layout_of


class MappedBuffer:
    """An `AnswerBuffer` of a GPU. Kernels write straight to host memory, which spares a copy."""

    def __init__(
        self, device: int, size: int, wait: Callable[[int], None], spare: list["MappedBuffer"]
    ) -> None:
        address = int(call(cuda.cuMemHostAlloc, size, cuda.CU_MEMHOSTALLOC_DEVICEMAP))
        self.view = ArrayView(address, layout_of("u1", (size,)), device)
        self.workspace = int(call(cuda.cuMemAlloc, ANSWER_WORKSPACE_BYTES))
        self._wait, self._spare = wait, spare

    def collect(self, stream: int) -> bytes:
        try:
            self._wait(stream)
            return ctypes.string_at(self.view.pointer, self.view.layout.high)
        finally:
            self._spare.append(self)
