"""A GPU as a device."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from gpucoop.backend.interface import KernelImage
from gpucoop.errors import InvalidValueError
from gpucoop.locks import fork_safe_lock
from gpucoop.runtime import driver, interop
from gpucoop.runtime.answers import MappedBuffer
from gpucoop.runtime.calls import WAITS, Call
from gpucoop.runtime.collector import collecting_afterwards
from gpucoop.runtime.device import AnswerBuffer, Device, is_set
from gpucoop.runtime.device_array import DeviceArray
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.error_buffer import ErrorBuffer
from gpucoop.runtime.executable import BatchLauncher, Grid, Launcher, LoadedKernel
from gpucoop.runtime.functions import (
    batch_launcher,
    cooperative_launcher,
    launcher,
    load_function,
    resident_blocks,
)
from gpucoop.runtime.gpu_call import GpuCall
from gpucoop.runtime.interop.protocols import borrow
from gpucoop.runtime.memcpy import memcpy
from gpucoop.runtime.memory import Memory, release_postponed
from gpucoop.runtime.modules import Modules
from gpucoop.runtime.tensor_maps import encode_tensor_map
from gpucoop.runtime.views import HOST, ArrayView, Library
from gpucoop.target import target_for_device

_LEAST_ANSWER_BYTES = 256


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
        handle = call(cuda.cuDeviceGet, ordinal)

        def attribute(name: str) -> int:
            which = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call(cuda.cuDeviceGetAttribute, which, handle))

        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        super().__init__(target_for_device(major, minor, os.environ.get("GPUCOOP_ARCH")))
        self.is_checked = is_set("GPUCOOP_CHECK", "0", "1")
        self.ordinal, self.processors = ordinal, attribute("MULTIPROCESSOR_COUNT")
        self.name = call(cuda.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode()
        self.total_bytes = int(call(cuda.cuDeviceTotalMem, handle))
        self._current = _Current(call(cuda.cuDevicePrimaryCtxRetain, handle))
        self._memory = partial(Memory, ordinal, self._current, attribute("MEMORY_POOLS_SUPPORTED"))
        self._spare_answers: dict[int, list[MappedBuffer]] = {}
        self._borrowed: deque[tuple[Any, Any]] = deque()
        self._borrowed_lock = fork_safe_lock()
        with self._current:
            self._error_buffer = ErrorBuffer()
        self.errors = self._error_buffer.words
        self._modules = Modules(self._error_buffer)

    @contextmanager
    def compiling(self, stream: int) -> Iterator[None]:
        # Only this thread is let off the capture's rules, and any thread can set off a collection.
        collecting = collecting_afterwards if self.is_capturing(stream) else nullcontext
        with driver.outside_capture(), collecting():
            yield

    def _load_kernel(self, image: KernelImage) -> Launcher:
        if (function := self._modules.functions.get(image)) is None:
            with self._current, driver.outside_capture():
                function = self._modules.adopt(image, load_function(image))
        if not image.is_cooperative:
            return launcher(function, self._current)
        return cooperative_launcher(function, self._current, self.resident_blocks(image))

    def batch_launcher(
        self, kernels: Sequence[LoadedKernel], grids: Sequence[Grid]
    ) -> BatchLauncher:
        if any(each.image.is_cooperative for each in kernels):
            return super().batch_launcher(kernels, grids)
        functions = [self._modules.functions[each.image] for each in kernels]
        return batch_launcher(functions, grids, self._current)

    def resident_blocks(self, image: KernelImage) -> int:
        with self._current:
            return resident_blocks(self._modules.functions[image], self.processors)

    def registers_and_local_bytes(self, image: KernelImage) -> tuple[int, int]:
        _keeps_it_loaded = self._load_kernel(image)
        kinds, handle = cuda.CUfunction_attribute, self._modules.functions[image].handle
        with self._current:
            registers, size = (
                int(call(cuda.cuFuncGetAttribute, each, handle))
                for each in (
                    kinds.CU_FUNC_ATTRIBUTE_NUM_REGS,
                    kinds.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                )
            )
        return registers, size

    def seconds_of(self, stream: int, work: Callable[[], object]) -> float:
        with self._current, ExitStack() as stack:
            start, stop = events = [call(cuda.cuEventCreate, 0) for _ in range(2)]
            for each in events:
                stack.callback(call, cuda.cuEventDestroy, each)
            call(cuda.cuEventRecord, start, stream)
            work()
            call(cuda.cuEventRecord, stop, stream)
            self._wait_and_raise(stream)
            return float(call(cuda.cuEventElapsedTime, start, stop)) / 1e3

    def default_library(self) -> Library | None:
        return interop.library_in_use()

    @contextmanager
    def call(
        self, arrays: Sequence[ArrayView], stream: Any, *, keeping: Any = None
    ) -> Iterator[Call]:
        """Takes arrays of any libraries at once. Each library's stream sees the work in order."""
        resident = [view for view in arrays if view.device != HOST]
        if others := {view.device for view in resident} - {self.ordinal}:
            raise InvalidValueError(
                f"all arrays must be on one GPU; got GPUs {sorted({self.ordinal, *others})}"
            )
        libraries = self._libraries_by_stream(resident, keeping is not None)
        named = [view.stream for view in resident if view.stream is not None]
        streams = [*libraries] if stream is None else [interop.stream_handle(stream)]
        handle = [*streams, *named, 0][0]
        with self._current:
            is_captured = driver.is_capturing(handle)
            if is_captured and len(resident) < len(arrays):
                raise InvalidValueError("a CUDA graph can capture calls on device arrays only")
            self._tidy_up(handle)
            borrowed = [borrow(view, handle) for view in resident if not view.library]
            other_streams = {*streams, *(() if is_captured else named)} - {handle}
            for other in other_streams:
                driver.order(other, handle)
            library = libraries.get(handle)
            holder = library.stream_object(self.ordinal) if library else stream
            try:
                yield GpuCall(self, self._memory(handle, library, holder), next(iter(arrays), None))
            finally:
                for other in other_streams:
                    driver.order(handle, other)
                self._keep_all(resident, stream, handle, [*borrowed, *filter(None, [keeping])])

    def _libraries_by_stream(
        self, resident: Sequence[ArrayView], needs_one: bool
    ) -> dict[int, Library]:
        found = [view.library for view in resident] or [self.default_library()] * needs_one
        return {each.current_stream(self.ordinal): each for each in found if each}

    def _tidy_up(self, stream: int) -> None:
        self.raise_reported(stream)
        release_postponed()
        if self._modules.is_sweep_due:
            self._modules.sweep(stream)

    def _keep_all(
        self, resident: Sequence[ArrayView], stream: Any, handle: int, borrowed: list[Any]
    ) -> None:
        for view in resident if stream is not None else ():
            is_unknown = view.library and view.library.current_stream(self.ordinal) != handle
            if view.library and is_unknown and not view.library.keep_for(view.owner, stream):
                borrowed.append(view.owner)
        if borrowed or self._borrowed:
            self.keep_until_done(borrowed, handle)

    def keep(self, arrays: Sequence[Any], library: Library, stream: Any) -> None:
        if unkept := [array for array in arrays if not library.keep_for(array, stream)]:
            self.keep_until_done(unkept, interop.stream_handle(stream))

    def keep_until_done(self, things: Any, stream: int) -> None:
        """A library that does not know our stream would reuse a dropped array's memory at once."""
        done = []  # They are dropped after the lock, since their finalizers may need it.
        with self._current:
            if driver.is_capturing(stream):
                return
            with self._borrowed_lock, driver.outside_capture():
                if things:
                    self._borrowed.append((driver.record_event(stream), things))
                while self._borrowed and driver.has_happened(self._borrowed[0][0]):
                    done.append(self._borrowed.popleft())
                    call(cuda.cuEventDestroy, done[-1][0])

    def export(self, view: ArrayView, stream: int, stream_object: Any = None) -> Any:
        if view.library:
            return view.owner if view.is_whole else view.library.array_of(view)
        if view.is_whole and interop.is_array(view.owner):
            return view.owner
        if self.is_capturing(stream) and (library := self.default_library()):
            # Each replay of the graph writes it, on the stream that is current then.
            return DeviceArray(view, self, partial(library.current_stream, self.ordinal), None)
        return DeviceArray(view, self, lambda: stream, stream_object)

    def order(self, first: int, then: int) -> None:
        with self._current:
            driver.order(first, then)

    def duplicate(self, stream: int, view: ArrayView) -> ArrayView:
        """A copy of the array's whole span, laid out alike."""
        low, high = view.span
        with self._current:
            pointer, owner = self._memory(stream, None).on_device(high - low)
            call(cuda.cuMemcpyAsync, pointer, low, high - low, stream)
        return ArrayView(pointer + view.pointer - low, view.layout, self.ordinal, owner)

    def memcpy(self, stream: int, destination: ArrayView, source: ArrayView) -> None:
        with self._current:  # In another context, the default stream is another one.
            memcpy(stream, destination, source)

    def clear(self, stream: int, pointer: int, size: int) -> None:
        with self._current:
            call(cuda.cuMemsetD8Async, pointer, 0, size, stream)

    def tensor_map(self, *description: Any) -> bytes:
        return encode_tensor_map(self._current, *description)

    def download(self, stream: int, view: ArrayView) -> np.ndarray[Any, Any]:
        low, high = view.span
        with self._current:
            _refuse_capture(stream)
            if view.device != HOST and high > low:
                memory = np.empty(high - low, np.uint8)
                call(cuda.cuMemcpyDtoHAsync, memory.ctypes.data, low, high - low, stream)
                view = ArrayView(memory.ctypes.data + view.pointer - low, view.layout, HOST, memory)
            self._wait_and_raise(stream)
        return view.as_numpy().copy()

    def answer_buffer(self, stream: int, size: int) -> AnswerBuffer:
        room = max(1 << (size - 1).bit_length(), _LEAST_ANSWER_BYTES)
        spare = self._spare_answers.setdefault(room, [])
        if stream:
            _refuse_capture(stream)
        try:
            return spare.pop()
        except IndexError:
            with self._current, driver.outside_capture():
                return MappedBuffer(self.ordinal, room, self._wait_and_raise, spare)

    def is_capturing(self, stream: int) -> bool:
        return bool(stream) and driver.is_capturing(stream)

    def wait(self, stream: int) -> None:
        with self._current:
            call(cuda.cuStreamSynchronize, stream)

    def _wait_and_raise(self, stream: int) -> None:
        self.wait(stream)
        self.raise_reported(stream)

    def raise_reported(self, stream: int) -> None:
        # Waiting would ruin a capture; the report stays for a later call.
        if self.errors[0] and not self.is_capturing(stream):
            self.synchronize()

    def free_bytes(self) -> int:
        with self._current:
            return int(call(cuda.cuMemGetInfo))

    def synchronize(self) -> None:
        with self._current:
            release_postponed()
            self._modules.wait_and_sweep()
            self.keep_until_done(None, 0)
        self._error_buffer.raise_report()


def _refuse_capture(stream: int) -> None:
    if driver.is_capturing(stream):
        raise InvalidValueError(WAITS)
