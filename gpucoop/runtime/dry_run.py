"""A call with all work left out, which counts what that work would be."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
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
        layout = layout_of(dtype, shape)
        self._lowest = self._lowest - layout.high & -LINE_BYTES
        return ArrayView(self._lowest, layout, HOST if on_host else self._device, Allocation())

    allocate_result = allocate


class DryRun(Call):
    """A call that runs its very host code, and reads and writes no array."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.start_counting(ImaginaryMemory(device.ordinal))

    def start_counting(self, memory: ImaginaryMemory) -> None:
        self.executables: list[Executable] = []
        self.sources: dict[str, str] = {}
        """The IR of each host function that has run, by the key of its artifact."""
        self.launches: Counter[str] = Counter()
        self.workspace_bytes = self.staging_bytes = 0
        self._memory = memory
        self._held: WeakKeyDictionary[Allocation, int] = WeakKeyDictionary()

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        view = self._memory.allocate(layout.shape, layout.element, on_host)
        self._held[view.owner] = 0 if on_host else layout.high
        self.workspace_bytes = max(self.workspace_bytes, sum(self._held.values()))
        self.staging_bytes += layout.high if on_host else 0
        return view

    def allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        return self._memory.allocate(shape, dtype)

    def run(self, executable: Executable, arguments: Sequence[Any]) -> list[Any]:
        self.executables.append(executable)
        return super().run(executable, arguments)

    def launch(self, kernel: LoadedKernel, x: int, y: int, z: int, *parameters: Any) -> None:
        if x and y and z:
            self.launches[kernel.image.name] += 1

    def _skip(self, *arguments: Any, **keywords: Any) -> Any:
        return b""

    export = note_write = memcpy = pack = clear = tensor_map = print = warn = _skip

    def read(self, view: ArrayView) -> NoReturn:
        raise NeedsDataError

    def answer(self, size: int, fill: Callable[[ArrayView], None], finish: Any) -> Any:
        fill(self._memory.allocate((size,), "u1"))

    def is_captured(self) -> bool:
        return False
