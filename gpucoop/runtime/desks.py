"""Memory for calls that wait for a few bytes. It is free again when they return, so it is kept."""

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any

from gpucoop.runtime.device import Call, Query
from gpucoop.runtime.driver import call, cuda, outside_capture
from gpucoop.runtime.views import ArrayView, layout_of
from gpucoop.target import LINE_BYTES

_ANSWER_BYTES = 4096
_WORKSPACE_BYTES = 2**20


class _Desk:
    """Workspace, and host memory that kernels write the answer to, which spares a copy."""

    def __init__(self, device: int, size: int) -> None:
        self.answer = int(call(cuda.cuMemHostAlloc, size, cuda.CU_MEMHOSTALLOC_DEVICEMAP))
        self.used = 0
        self._device, self._workspace = device, int(call(cuda.cuMemAlloc, _WORKSPACE_BYTES))

    def allocate(
        self, otherwise: Call, shape: tuple[int, ...], dtype: Any, on_host: bool
    ) -> ArrayView:
        layout, start = layout_of(dtype, shape), self.used
        if on_host or start + layout.high > _WORKSPACE_BYTES:
            return otherwise.allocate(shape, dtype, on_host)
        self.used += layout.high + -layout.high % LINE_BYTES
        return ArrayView.of(self._workspace + start, layout, self._device)


class Desks:
    """As many as were ever in use at once."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._spare: dict[int, list[_Desk]] = {}

    def answer(self, queries: Sequence[Query], size: int, work: Call, stream: int) -> bytes:
        spare = self._spare.setdefault(room := max(1 << (size - 1).bit_length(), _ANSWER_BYTES), [])
        try:
            desk = spare.pop()
        except IndexError:
            with outside_capture():
                desk = _Desk(self._device, room)
        try:
            for query in queries:
                desk.used = 0
                query.run(stream, partial(desk.allocate, work), desk.answer)
        finally:
            call(cuda.cuStreamSynchronize, stream)
            answer = ctypes.string_at(desk.answer, size)
            spare.append(desk)
        return answer
