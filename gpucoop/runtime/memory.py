"""Memory for a call on a GPU. Each piece is given back when its owner object is dropped."""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpucoop.runtime.driver import call, cuda, is_capturing
from gpucoop.runtime.views import Probe
from gpucoop.target import STAGING_BYTES, padded

_spare_pinned: list[int] = []
"""Pinning takes milliseconds, so staging buffers are kept: as many as were ever in use at once."""


class _Owner:
    def __init__(self, release: Callable[..., None], *arguments: Any) -> None:
        weakref.finalize(self, release, *arguments).atexit = False


class Memory:
    def __init__(
        self,
        device: int,
        stream: int,
        library: Probe | None,
        own_context: Callable[[], AbstractContextManager[None]],
        stream_object: Any = None,
    ) -> None:
        """A library's allocator is safe only on the stream that it takes for the current one."""
        self.device, self.stream = device, stream
        self._stream_object = stream_object  # Results and frees may need it after the call.
        self._library = library
        self.own_context = own_context

    def belongs_to_graph(self) -> bool:
        """Whether memory would be that of a CUDA graph, which must free it before it ends."""
        return not (self._library and self._library.knows_graphs) and is_capturing(self.stream)

    def on_device(self, size: int) -> tuple[int, Any]:
        size = padded(size or 1)  # Kernels may read to the end of the last 16 bytes.
        if self._library and not self.belongs_to_graph():
            return self._library.allocate(self.device, size)
        pointer = int(call(cuda.cuMemAllocAsync, size, self.stream))
        return pointer, _Owner(self._free, pointer)

    def _free(self, pointer: int) -> None:
        with self.own_context():
            call(cuda.cuMemFreeAsync, pointer, self.stream)

    def on_host(self, size: int) -> tuple[int, Any]:
        if size > STAGING_BYTES:
            memory = np.empty(size, np.uint8)
            return memory.ctypes.data, _Owner(self._wait, memory)
        try:
            pointer = _spare_pinned.pop()
        except IndexError:
            pointer = int(call(cuda.cuMemHostAlloc, STAGING_BYTES, cuda.CU_MEMHOSTALLOC_PORTABLE))
        return pointer, _Owner(self._keep_pinned, pointer)

    def _keep_pinned(self, pointer: int) -> None:
        self._wait(pointer)
        _spare_pinned.append(pointer)

    def _wait(self, memory: object) -> None:
        """A memcpy may still be using the memory."""
        with self.own_context():
            call(cuda.cuStreamSynchronize, self.stream)
