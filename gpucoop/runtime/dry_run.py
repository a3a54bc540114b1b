"""A call with all work left out, which counts what that work would be."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn
from weakref import WeakKeyDictionary, ref

from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device, has_blocks
from gpucoop.runtime.executable import Executable, LoadedKernel
from gpucoop.runtime.views import HOST, Allocation, ArrayView, Layout, layout_of
from gpucoop.target import LINE_BYTES


class NeedsDataError(Exception):
    """What the call does next depends on what an array holds."""


class ImaginaryMemory:
    """Gives out addresses near which no memory lies, so that they overlap nothing."""

    def __init__(self, device: int = 0) -> None:
        self._device, self._lowest = device, 2**60

    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        return self.holding(layout_of(dtype, shape), on_host)

    def holding(self, layout: Layout, on_host: bool = False) -> ArrayView:
        self._lowest = self._lowest - layout.high & -LINE_BYTES
        return ArrayView(self._lowest, layout, HOST if on_host else self._device, Allocation())

    allocate_result = allocate


class ImaginaryCall(Call):
    """A call that only takes notes. Arrays that may be returned, and are not, are its workspace.

    Which those are shows only at the end, so they come from an earlier run of the same call.
    """

    def __init__(self, device: Device, dropped: Collection[int] = ()) -> None:
        super().__init__(device)
        self._dropped, self._owners = dropped, list[ref[Any]]()

    def allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        is_dropped = len(self._owners) in self._dropped
        view = self.allocate(shape, dtype) if is_dropped else self._allocate_result(shape, dtype)
        self._owners.append(ref(view.owner))
        return view

    @abstractmethod
    def _allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView: ...

    def dropped_results(self) -> set[int]:
        """The numbers of the results to which nothing refers any more."""
        return {number for number, owner in enumerate(self._owners) if owner() is None}


class DryRun(ImaginaryCall):
    """A call that runs its very host code, and reads and writes no array."""

    def __init__(self, device: Device, dropped: Collection[int] = ()) -> None:
        super().__init__(device, dropped)
        self.start_counting(ImaginaryMemory(device.ordinal))

    def start_counting(self, memory: ImaginaryMemory) -> None:
        self.executables: list[Executable] = []
        self.sources: dict[str, str] = {}
        """The IR of each host function that has run, by the key of its artifact."""
        self.launches: Counter[str] = Counter()
        self.workspace_bytes = self.staging_bytes = 0
        self.is_complete = True
        self._memory = memory
        self._held: WeakKeyDictionary[Allocation, int] = WeakKeyDictionary()

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        view = self._memory.allocate(layout.shape, layout.element, on_host)
        self._held[view.owner] = 0 if on_host else layout.high
        self.workspace_bytes = max(self.workspace_bytes, sum(self._held.values()))
        self.staging_bytes += layout.high if on_host else 0
        return view

    def _allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        return self._memory.allocate(shape, dtype)

    def run(self, executable: Executable, arguments: Sequence[Any]) -> list[Any]:
        self.executables.append(executable)
        return super().run(executable, arguments)

    def launch(self, kernel: LoadedKernel, x: int, y: int, z: int, *parameters: Any) -> None:
        kernel.pack(*parameters)  # This raises for a view that does not fit.
        if has_blocks(kernel.image, (x, y, z)):
            self.launches[kernel.image.name] += 1

    def _skip(self, *arguments: Any, **keywords: Any) -> Any:
        return b""

    export = note_write = memcpy = pack = clear = tensor_map = print = warn = _skip

    def read(self, view: ArrayView) -> NoReturn:
        self.is_complete = False
        self._live_results = [owner() for owner in self._owners]  # They may yet be returned.
        raise NeedsDataError

    def answer(self, size: int, fill: Callable[[ArrayView], None], finish: Any) -> Any:
        fill(self._memory.allocate((size,), "u1"))

    def is_captured(self) -> bool:
        return False
