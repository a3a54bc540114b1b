"""Memory for a call on a GPU. Each piece is given back when its owner object is dropped."""

import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gpucoop.errors import InvalidValueError
from gpucoop.runtime.driver import call, cuda, is_capturing, outside_capture
from gpucoop.runtime.views import Allocation, Library, layout_of
from gpucoop.target import STAGING_BYTES, WINDOW_BYTES, padded

_spare_pinned: dict[int, list[int]] = defaultdict(list)
"""Staging buffers for each power of two. They are kept, since pinning takes milliseconds."""

_postponed: deque[Callable[[], None]] = deque()
"""Releases of memory that was dropped while its stream was being captured."""


def release_postponed() -> None:
    for _ in range(len(_postponed)):
        with suppress(IndexError):  # Another thread may be at it too.
            _postponed.popleft()()


@lru_cache(maxsize=1024)
def _allocator(library: Library, size: int, device: int) -> Callable[[], Any]:
    return library.allocator(layout_of("u1", (size,)), device)


class _Owner:
    def __init__(self, release: Callable[..., None], *arguments: Any) -> None:
        weakref.finalize(self, release, *arguments).atexit = False


class Memory:
    def __init__(
        self,
        device: int,
        own_context: AbstractContextManager[None],
        has_pools: int,
        stream: int,
        library: Library | None,
        stream_object: Any = None,
    ) -> None:
        """A library's allocator is safe only on the stream that it takes for the current one."""
        self._device, self._own_context, self._has_pools = device, own_context, has_pools
        self.stream, self._library = stream, library
        self.stream_object = stream_object  # Results and frees may need it after the call.

    def belongs_to_graph(self) -> bool:
        """Whether memory would be that of a CUDA graph, which must free it before it ends."""
        return not (self._library and self._library.knows_graphs) and is_capturing(self.stream)

    def on_device(self, size: int) -> tuple[int, Any]:
        size = padded(size or 1)  # Kernels may read to the end of the last 16 bytes.
        if (library := self._library) and not self.belongs_to_graph():
            array = _allocator(library, size, self._device)()
            return library.address(array), Allocation(array)
        if not self._has_pools:
            if is_capturing(self.stream):
                raise InvalidValueError("this GPU has no memory pools, so a graph cannot allocate")
            pointer = int(call(cuda.cuMemAlloc, size))
            return pointer, _Owner(self._release, self._wait_and_free, pointer)
        pointer = int(call(cuda.cuMemAllocAsync, size, self.stream))
        if is_capturing(self.stream):
            return pointer, _Owner(self._free, pointer)  # The graph frees what it allocates.
        return pointer, _Owner(self._release, self._free, pointer)

    def on_host(self, size: int) -> tuple[int, Any]:
        if size > WINDOW_BYTES:
            memory = np.empty(size, np.uint8)
            return memory.ctypes.data, _Owner(self._release, self._wait, memory)
        spare = _spare_pinned[size := max(1 << (size - 1).bit_length(), STAGING_BYTES)]
        try:
            pointer = spare.pop()
        except IndexError:
            pointer = int(call(cuda.cuMemHostAlloc, size, cuda.CU_MEMHOSTALLOC_PORTABLE))
        return pointer, _Owner(self._release, partial(self._keep_pinned, spare), pointer)

    def _release(self, release: Callable[[Any], None], memory: Any) -> None:
        """Release memory now, or later if that would disturb a capture of any stream."""
        with self._own_context, outside_capture():
            # The default stream answers with an error while a stream that it waits for captures.
            if any(cuda.cuStreamIsCapturing(self.stream)):
                _postponed.append(partial(self._release, release, memory))
            else:
                release(memory)

    def _free(self, pointer: int) -> None:
        with self._own_context:
            call(cuda.cuMemFreeAsync, pointer, self.stream)

    def _wait_and_free(self, pointer: int) -> None:
        self._wait(pointer)
        call(cuda.cuMemFree, pointer)

    def _keep_pinned(self, spare: list[int], pointer: int) -> None:
        self._wait(pointer)
        spare.append(pointer)

    def _wait(self, memory: object) -> None:
        # A memcpy may still be using the memory.
        call(cuda.cuStreamSynchronize, self.stream)
