"""A GPU as a device."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from gpucoop.backend.interface import KernelImage
from gpucoop.errors import InvalidValueError
from gpucoop.locks import fork_safe_lock
from gpucoop.runtime import driver, interop
from gpucoop.runtime.desks import Desks
from gpucoop.runtime.device import (
    Call,
    Device,
    DirectCall,
    Launcher,
    Program,
    Query,
    Services,
    Step,
)
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.functions import cooperative_launcher, launcher, load_function, resident_blocks
from gpucoop.runtime.host_library import copy_bits
from gpucoop.runtime.mailbox import Mailbox
from gpucoop.runtime.memcpy import memcpy
from gpucoop.runtime.memory import Memory, release_postponed
from gpucoop.runtime.modules import Modules
from gpucoop.runtime.staging import GpuCall
from gpucoop.runtime.tensor_maps import encode_tensor_map
from gpucoop.runtime.views import HOST, ArrayView, Layout
from gpucoop.target import target_for_device


class _Current:
    """Makes a context the current one. Every call does, so this is no generator."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __enter__(self) -> None:
        call(cuda.cuCtxPushCurrent, self._context)

    def __exit__(self, *error: object) -> None:
        call(cuda.cuCtxPopCurrent)


class Gpu(Device):
    is_simulated = False

    def __init__(self, ordinal: int) -> None:
        handle, attributes = call(cuda.cuDeviceGet, ordinal), cuda.CUdevice_attribute
        major, minor, processors = (
            call(cuda.cuDeviceGetAttribute, attribute, handle)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                attributes.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        services = Services(self._memcpy, self._pack, self._clear, self._encode, processors)
        super().__init__(target_for_device(major, minor), services)
        self._ordinal = ordinal
        self.total_bytes = int(call(cuda.cuDeviceTotalMem, handle))
        self._current = _Current(call(cuda.cuDevicePrimaryCtxRetain, handle))
        self._desks = Desks(ordinal)
        self._borrowed: deque[tuple[Any, list[Any]]] = deque()
        self._borrowed_lock = fork_safe_lock()
        with self._as_current():
            self._mailbox = Mailbox()
        self._modules = Modules(self._mailbox)

    def _as_current(self) -> "_Current":
        return self._current

    def compiling(self) -> AbstractContextManager[None]:
        return driver.outside_capture()

    def _load_kernel(self, image: KernelImage) -> Launcher:
        if (function := self._modules.functions.get(image)) is None:
            with self._as_current(), driver.outside_capture():
                function = self._modules.adopt(image, load_function(image))
        if not image.is_cooperative:
            return launcher(function, self._as_current)
        return cooperative_launcher(function, self._as_current, self.resident_blocks(image))

    def resident_blocks(self, image: KernelImage) -> int:
        with self._as_current():
            return resident_blocks(self._modules.functions[image], self.services.PROCESSORS)

    def direct_call(self, program: Program, arrays: Sequence[ArrayView]) -> DirectCall | None:
        places = {(view.device, view.probe and view.probe.current_stream) for view in arrays}
        if len(places) != 1 or program.needs_host:
            return None
        ((device, current_stream),) = places
        if device != self._ordinal or not current_stream:
            return None
        return DirectCall(program.main, current_stream, device, self._mailbox.words)

    def run_again(
        self, results: Sequence[Layout], steps: Sequence[Step], keeping: Any
    ) -> list[Any] | None:
        probe, ordinal = interop.library_in_use(), self._ordinal
        if probe is None or not probe.knows_graphs or self._mailbox.words[0]:
            return None
        stream = probe.current_stream(ordinal)
        work = GpuCall(Memory(ordinal, stream, probe, self._as_current), self._raise_any_report)
        views = list(map(work.allocate_result, results))
        for program, count, arguments in steps:
            program.main(stream, work.allocate, *views[:count], *arguments)
        with self._as_current():
            self._keep_until_done([keeping], stream)
        return list(map(work.export, views))

    def answer(self, queries: Sequence[Query], size: int, stream: Any) -> bytes:
        if stream is not None:
            probe, handle = None, interop.stream_handle(stream)
        else:
            probe = interop.library_in_use()
            handle = probe.current_stream(self._ordinal) if probe else 0
        with self._as_current():
            if driver.is_capturing(handle):
                raise InvalidValueError(
                    "this call waits for its result, so no graph can capture it"
                )
            self._raise_any_report(handle)
            memory = Memory(self._ordinal, handle, probe, self._as_current)
            answer = self._desks.answer(
                queries, size, GpuCall(memory, self._raise_any_report), handle
            )
            self._raise_any_report(handle)
            return answer

    def _memcpy(self, stream: int, destination: ArrayView, source: ArrayView) -> None:
        with self._as_current():  # In another context, the default stream is another one.
            memcpy(stream, destination, source)

    def _pack(self, stream: int, destination: ArrayView, source: ArrayView) -> None:
        call(cuda.cuStreamSynchronize, stream)
        copy_bits(destination, source)

    def _clear(self, stream: int, destination: ArrayView) -> None:
        with self._as_current():
            call(cuda.cuMemsetD8Async, destination.pointer, 0, destination.layout.high, stream)

    def _encode(self, *description: Any) -> bytes:
        return encode_tensor_map(self._as_current, *description)

    def holds(self, view: ArrayView) -> bool:
        return view.device != HOST

    @contextmanager
    def call(
        self, arrays: Sequence[ArrayView], stream: Any, *, keeping: Any = None
    ) -> Iterator[Call]:
        """Takes arrays of any libraries at once. Each library's stream sees the work in order."""
        resident = list(filter(self.holds, arrays))
        if others := {view.device for view in resident} - {self._ordinal}:
            raise InvalidValueError(
                f"all arrays must be on one GPU; got GPUs {sorted({self._ordinal, *others})}"
            )
        libraries = {
            view.probe.current_stream(view.device): view.probe for view in resident if view.probe
        }
        if keeping is not None and not resident and (probe := interop.library_in_use()):
            libraries[probe.current_stream(self._ordinal)] = probe
        streams = [*libraries] if stream is None else [interop.stream_handle(stream)]
        handle, *other_streams = streams or [0]
        with self._as_current():
            if len(resident) < len(arrays) and driver.is_capturing(handle):
                raise InvalidValueError("a CUDA graph can capture calls on device arrays only")
            self._raise_any_report(handle)
            release_postponed()
            if self._modules.is_sweep_due:
                self._modules.sweep(handle)
            borrowed = [interop.borrow(view, handle) for view in resident if not view.probe]
            borrowed += [] if keeping is None else [keeping]
            for other in other_streams:
                driver.order(other, handle)
            library = libraries.get(handle)
            holder = library.stream_object(self._ordinal) if library else stream
            memory = Memory(self._ordinal, handle, library, self._as_current, holder)
            yield GpuCall(memory, self._raise_any_report)
            for other in other_streams:
                driver.order(handle, other)
            if borrowed or self._borrowed:
                self._keep_until_done(borrowed, handle)

    def _keep_until_done(self, borrowed: list[Any], stream: int) -> None:
        """A library that does not know our stream would reuse a dropped array's memory at once."""
        if driver.is_capturing(stream):
            return
        with self._borrowed_lock, driver.outside_capture():
            if borrowed:
                self._borrowed.append((driver.record_event(stream), borrowed))
            while self._borrowed and driver.has_happened(self._borrowed[0][0]):
                call(cuda.cuEventDestroy, self._borrowed.popleft()[0])

    def _raise_any_report(self, stream: int) -> None:
        # Waiting would ruin a capture; the report stays for a later call.
        if self._mailbox.words[0] and not driver.is_capturing(stream):
            self.synchronize()

    def free_bytes(self) -> int:
        with self._as_current():
            return int(call(cuda.cuMemGetInfo))

    def synchronize(self) -> None:
        with self._as_current():
            release_postponed()
            self._modules.wait_and_sweep()
            self._keep_until_done([], 0)
        self._mailbox.raise_report()
