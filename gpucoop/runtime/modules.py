"""The modules that a GPU has loaded, and when those of dropped kernels can be unloaded.

A module must outlast its queued launches and every graph that has captured it. Waiting for the
whole context would ruin any capture in it, and a stream that we merely remember may have been
destroyed. So a dropped module waits until calls have brought each of its streams by again, or until
the user synchronizes. One that was ever captured stays for good.
"""

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gpucoop.backend.interface import KernelImage
from gpucoop.locks import fork_safe_lock
from gpucoop.runtime import driver
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.error_buffer import ErrorBuffer

_PER_THREAD_STREAM = 2  # This handle names another stream in each thread.


class _Streams(dict[int, Any]):
    """The streams that have been used, as the objects that the bindings would make at each call."""

    def __missing__(self, stream: int) -> Any:
        return self.setdefault(stream, cuda.CUstream(stream) if stream else None)


@dataclass(eq=False)
class Module:
    """What is left of a kernel once it is dropped. Launches note here what they do."""

    handle: Any
    sender: int | None = None
    """The kernel's number at the error buffer."""
    is_captured: bool = False
    streams: _Streams = field(default_factory=_Streams)
    events: list[Any] = field(default_factory=list)
    """An event after the last launch on each stream that has left `streams`."""


@dataclass(eq=False)
class Function:
    """A kernel that can be launched for as long as this lives."""

    image: KernelImage
    handle: Any
    module: Module
    hidden_arguments: tuple[int, ...] = ()


class Modules:
    """The loaded modules of a GPU. Its context must be current for every method."""

    def __init__(self, errors: ErrorBuffer) -> None:
        self.functions = weakref.WeakValueDictionary[KernelImage, Function]()
        self._errors = errors
        self._dropped: deque[Module] = deque()
        self._lock = fork_safe_lock()
        self.is_sweep_due = False
        """Whether a call has loaded a module. Only then is it worth waiting to unload others."""

    def adopt(self, image: KernelImage, function: Function) -> Function:
        """Look after the module of a function that has just been loaded."""
        self.functions[image] = function
        if image.can_report:
            function.hidden_arguments = self._errors.register(image)
            function.module.sender = function.hidden_arguments[-1]
        # The collector runs at any moment, in a capture too, so it must not call the driver.
        weakref.finalize(function, self._dropped.append, function.module).atexit = False
        self.is_sweep_due = True
        return function

    def sweep(self, stream: int) -> None:
        """Unload what is known to be idle, given a stream that exists."""
        if any(cuda.cuStreamIsCapturing(stream)) or any(cuda.cuStreamIsCapturing(0)):
            return
        self.is_sweep_due = False
        with self._taking_dropped() as modules, driver.outside_capture():
            for module in list(modules):
                if stream in module.streams and stream != _PER_THREAD_STREAM:
                    module.events.append(driver.record_event(stream))
                    del module.streams[stream]
                if not module.streams and all(map(driver.has_happened, module.events)):
                    modules.remove(module)
                    self._unload(module)

    def wait_and_sweep(self) -> None:
        """Wait for the context, which fails in any capture. What was dropped before is idle."""
        with self._taking_dropped() as modules:
            call(cuda.cuCtxSynchronize)
            while modules:
                with driver.outside_capture():
                    self._unload(modules.pop())

    @contextmanager
    def _taking_dropped(self) -> Iterator[set[Module]]:
        """Take the dropped modules, so that no other thread sees them. Those left go back."""
        with self._lock:
            taken = [self._dropped.popleft() for _ in range(len(self._dropped))]
        modules = {module for module in taken if not module.is_captured}
        try:
            yield modules
        finally:
            self._dropped.extend(modules)

    def _unload(self, module: Module) -> None:
        for event in module.events:
            call(cuda.cuEventDestroy, event)
        call(cuda.cuModuleUnload, module.handle)
        if module.sender is not None:
            self._errors.forget(module.sender)
