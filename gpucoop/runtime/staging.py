"""Runs a program on a GPU, with copies of the host arrays that it wants on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpucoop.errors import InvalidValueError
from gpucoop.runtime.device import Call, Program
from gpucoop.runtime.device_array import DeviceArray
from gpucoop.runtime.driver import call, cuda, is_capturing
from gpucoop.runtime.host_library import usable
from gpucoop.runtime.memory import Memory
from gpucoop.runtime.views import HOST, ArrayView, Layout, layout_of
from gpucoop.target import WIDEST_ACCESS_BYTES


class GpuCall(Call):
    def __init__(self, memory: Memory, raise_any_report: Callable[[int], None]) -> None:
        self._memory = memory
        self._stream = memory.stream
        self._raise_any_report = raise_any_report

    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        return self._allocate(layout_of(dtype, shape), on_host)

    def allocate_result(self, layout: Layout) -> ArrayView:
        if self._memory.belongs_to_graph():
            raise InvalidValueError(
                "only torch's CUDA graphs can capture a call that makes results"
            )
        return self._allocate(layout, on_host=False)

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        pointer, owner = (self._memory.on_host if on_host else self._memory.on_device)(layout.high)
        return ArrayView.of(pointer, layout, HOST if on_host else self._memory.device, owner)

    def is_captured(self) -> bool:
        return is_capturing(self._stream)

    def export(self, view: ArrayView) -> Any:
        return DeviceArray(view, self._stream, self._memory.own_context, self._fetch)

    def _fetch(self, view: ArrayView) -> np.ndarray[Any, Any]:
        copy = self._download(view)
        self._raise_any_report(self._stream)
        return copy

    def run(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        at_home = [n for n, each in enumerate(arguments) if _is_host_array(each)]
        copies = self._upload([arguments[n] for n in at_home if n not in program.on_host])
        staged = (copies.get(id(each), each) for each in arguments)
        try:
            results = program.main(self._stream, self.allocate, *staged)
        finally:
            if at_home:  # Their owner is free to change them, or drop them, after the call.
                call(cuda.cuStreamSynchronize, self._stream)
        if at_home or results:
            call(cuda.cuStreamSynchronize, self._stream)
            self._raise_any_report(self._stream)
        for view in (arguments[position] for position in program.written):
            if id(view) in copies:
                view.as_numpy()[...] = self._download(copies[id(view)])
        return [
            self._download(each) if isinstance(each, ArrayView) else usable(each)
            for each in results
        ]

    def _upload(self, views: Sequence[ArrayView]) -> dict[int, ArrayView]:
        """Copy host arrays so that their strides, alignment and overlap all stay as they are.

        Gives each copy under the `id` of its original.
        """
        copies = {}
        for low, high, members in _overlapping_runs(views):
            skew = low % WIDEST_ACCESS_BYTES
            memory = self.allocate((skew + high - low,), np.uint8)
            start = memory.pointer + skew
            if high > low:
                call(cuda.cuMemcpyHtoDAsync, start, low, high - low, self._stream)
            for view in members:
                copies[id(view)] = memory.at(start + view.pointer - low, view.layout)
        return copies

    def _download(self, view: ArrayView) -> np.ndarray[Any, Any]:
        low, high = view.span
        if view.device != HOST and high > low:
            memory = np.empty(high - low, np.uint8)
            call(cuda.cuMemcpyDtoHAsync, memory.ctypes.data, low, high - low, self._stream)
            call(cuda.cuStreamSynchronize, self._stream)
            view = ArrayView.of(memory.ctypes.data + view.pointer - low, view.layout, HOST, memory)
        return view.as_numpy().copy()


def _is_host_array(argument: Any) -> bool:
    return isinstance(argument, ArrayView) and argument.device == HOST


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
