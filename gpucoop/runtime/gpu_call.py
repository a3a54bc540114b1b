"""A call on a GPU. It copies the host arrays that a host function wants on the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpucoop.errors import InvalidValueError
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.executable import Executable
from gpucoop.runtime.interop.numpy import NUMPY
from gpucoop.runtime.memory import Memory
from gpucoop.runtime.views import HOST, ArrayView, Layout, layout_of, overlapping_runs
from gpucoop.target import WIDEST_ACCESS_BYTES


class _Upload(NamedTuple):
    """The owner of a host array's copy on the device."""

    original: ArrayView
    shift: int
    """The distance from an address in the copy to that in the original."""
    memory: Any


class GpuCall(Call):
    def __init__(self, device: Device, memory: Memory, first: ArrayView | None) -> None:
        # Results are made in the library of the first array, and where that lies.
        super().__init__(device, memory.stream)
        self._memory = memory
        self._library = first.library if first else None
        self._results_go_to_host = first is not None and first.device == HOST
        self._extents: WeakKeyDictionary[Any, tuple[int, Layout]] = WeakKeyDictionary()
        """The address and the layout of each result that is to go to the host, by its owner."""
        self._downloaded: dict[Any, ArrayView] = {}

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        pointer, owner = (self._memory.on_host if on_host else self._memory.on_device)(layout.high)
        return ArrayView(pointer, layout, HOST if on_host else self.device.ordinal, owner)

    def allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        library, ordinal = self._library, self.device.ordinal
        if library is None or self._results_go_to_host:
            if self._memory.belongs_to_graph():
                raise InvalidValueError(
                    "only torch's CUDA graphs can capture a call that makes results"
                )
            view = self.allocate(shape, dtype)
            self._extents[view.owner] = view.pointer, view.layout
            return view
        allocate = library.allocator(layout_of(dtype, shape), ordinal)
        if self.stream == library.current_stream(ordinal):
            return library.view(allocate())
        with library.on_stream(self.stream, ordinal):
            return library.view(allocate())

    def export(self, view: ArrayView) -> Any:
        if view.library or not self._results_go_to_host:
            return self.device.export(view, self.stream, self._memory.stream_object)
        if view.owner not in self._extents:
            return self._on_host(view).owner
        pointer, layout = self._extents[view.owner]
        if (whole := self._downloaded.get(view.owner)) is None:  # Its views must share one copy.
            whole = self._downloaded[view.owner] = self._on_host(view.at(pointer, layout))
        same = whole.at(whole.pointer + view.pointer - pointer, view.layout)
        return whole.owner if view.is_whole else (self._library or NUMPY).array_of(same)

    def _on_host(self, view: ArrayView) -> ArrayView:
        library = self._library or NUMPY
        result = library.view(library.allocator(layout_of(view.dtype, view.shape), HOST)())
        self._download(result, view)
        return result

    def _download(self, destination: ArrayView, source: ArrayView) -> None:
        """Between arrays of one layout, the driver alone does it if they have no gaps."""
        packed = layout_of(source.dtype, source.shape)
        if destination.strides == source.strides == packed.strides:
            if packed.high:
                pointers = destination.pointer, source.pointer
                call(cuda.cuMemcpyDtoHAsync, *pointers, packed.high, self.stream)
            self.device.wait(self.stream)
        else:
            destination.as_numpy()[...] = self.read(source)

    def run(self, executable: Executable, arguments: Sequence[Any]) -> list[Any]:
        at_home = [n for n, each in enumerate(arguments) if _is_host_array(each)]
        if not at_home:
            return super().run(executable, arguments)
        wanted = [arguments[n] for n in at_home if n not in executable.artifact.on_host]
        copies = self._upload(wanted)
        try:
            results = super().run(executable, [copies.get(id(each), each) for each in arguments])
        finally:
            self.device.wait(self.stream)  # Their owner may change them, or drop them, afterwards.
        self.device.raise_reported(self.stream)
        for view in (arguments[position] for position in executable.written):
            if id(view) in copies:
                self.note_write(view)
                self._download(view, copies[id(view)])
        return list(map(_at_home, results))

    def _upload(self, views: Sequence[ArrayView]) -> dict[int, ArrayView]:
        """Copy host arrays so that their strides, alignment and overlap all stay as they are.

        Gives each copy under the `id` of its original.
        """
        copies = {}
        for low, high, members in overlapping_runs(views):
            skew = low % WIDEST_ACCESS_BYTES
            memory = self.allocate((skew + high - low,), np.uint8)
            start = memory.pointer + skew
            if high > low:
                call(cuda.cuMemcpyHtoDAsync, start, low, high - low, self.stream)
            for view in members:
                owner = _Upload(view, low - start, memory)
                copies[id(view)] = ArrayView(
                    view.pointer - owner.shift, view.layout, memory.device, owner
                )
        return copies


def _is_host_array(argument: Any) -> bool:
    return isinstance(argument, ArrayView) and argument.device == HOST


def _at_home(result: Any) -> Any:
    """A view of an uploaded array, as a view of the original."""
    if not isinstance(result, ArrayView) or not isinstance(upload := result.owner, _Upload):
        return result
    if result.is_whole:
        return upload.original
    return upload.original.at(result.pointer + upload.shift, result.layout)
