"""A GPU as a device."""

import ctypes
import struct
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpucoop.backend.interface import SLOT_BYTES, KernelImage
from gpucoop.errors import InvalidValueError
from gpucoop.runtime import driver, interop
from gpucoop.runtime.device import Device, Launcher, Program, has_blocks
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.mailbox import Mailbox
from gpucoop.runtime.staging import GpuCall
from gpucoop.runtime.views import HOST, ArrayView
from gpucoop.target import MAX_GRID_SHAPE, target_for_device

_LOG_BYTES = 4096


class _ParameterBuffer(threading.local):
    """The driver reads parameters after the GIL is released, so each thread needs its own."""

    def __init__(self, size: int) -> None:
        slots = ctypes.create_string_buffer(size)
        start = ctypes.addressof(slots)
        self._pointers = (ctypes.c_void_p * (size // SLOT_BYTES))(
            *range(start, start + size, SLOT_BYTES)
        )
        self.slots_and_address = slots, ctypes.addressof(self._pointers) if size else 0


class Gpu(Device):
    is_simulated = False

    def __init__(self, ordinal: int) -> None:
        handle, attributes = call(cuda.cuDeviceGet, ordinal), cuda.CUdevice_attribute
        major, minor = (
            call(cuda.cuDeviceGetAttribute, attribute, handle)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        super().__init__(target_for_device(major, minor))
        self._ordinal = ordinal
        self._context = call(cuda.cuDevicePrimaryCtxRetain, handle)
        self._borrowed: deque[tuple[Any, list[Any]]] = deque()
        self._borrowed_lock = threading.Lock()
        with self._as_current():
            self._mailbox = Mailbox()

    @contextmanager
    def _as_current(self) -> Iterator[None]:
        call(cuda.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            call(cuda.cuCtxPopCurrent)

    def _load_kernel(self, image: KernelImage) -> Launcher:
        # Modules are never unloaded: a CUDA graph may outlive the kernel that it captured.
        with self._as_current(), driver.outside_capture():
            function = call(
                cuda.cuModuleGetFunction, _load_module(image.code), image.symbol.encode()
            )
            limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cuda.cuFuncSetAttribute, function, limit, image.shared_bytes)
        return _launcher(image, function, self._mailbox.register(image) if image.can_report else ())

    def run(
        self, program: Program, arguments: list[Any], arrays: list[ArrayView], stream: Any
    ) -> list[Any]:
        status, current = cuda.cuCtxGetCurrent()
        if status:
            raise driver.failure(cuda.cuCtxGetCurrent, status)
        if current != self._context:
            with self._as_current():
                return self.run(program, arguments, arrays, stream)
        # The common call has arrays of one library, all on this GPU, and leaves nothing behind.
        current_stream = arrays[0].current_stream if arrays else None
        for view in arrays:
            if view.current_stream is not current_stream or view.device != self._ordinal:
                current_stream = None
        if current_stream is None or program.needs_host:
            return self._run_mixed(program, arguments, arrays, stream)
        handle = current_stream(self._ordinal) if stream is None else interop.stream_handle(stream)
        if self._mailbox.words[0]:
            self._raise_report(handle)
        return program.main(GpuCall(self._ordinal, handle), *arguments)

    def _run_mixed(
        self, program: Program, arguments: list[Any], arrays: list[ArrayView], stream: Any
    ) -> list[Any]:
        """Run with arrays of any libraries. Each library's stream sees the work in order."""
        resident = [view for view in arrays if view.device != HOST]
        if others := {view.device for view in resident} - {self._ordinal}:
            raise InvalidValueError(
                f"all arrays must be on one GPU; got GPUs {sorted({self._ordinal, *others})}"
            )
        if stream is None:
            streams = [view.current_stream(view.device) for view in resident if view.current_stream]
        else:
            streams = [interop.stream_handle(stream)]
        handle, *other_streams = dict.fromkeys(streams or [0])
        if self._mailbox.words[0]:
            self._raise_report(handle)
        borrowed = [interop.borrow(view, handle) for view in resident if not view.current_stream]
        for other in other_streams:
            driver.order(other, handle)
        results = self._run_staged(program, arguments, GpuCall(self._ordinal, handle))
        for other in other_streams:
            driver.order(handle, other)
        self._keep_until_done(borrowed, handle)
        return results

    def _run_staged(self, program: Program, arguments: list[Any], this: GpuCall) -> list[Any]:
        try:
            views = [each for each in arguments if isinstance(each, ArrayView)]
            copies = this.upload([view for view in views if view.device == HOST])
            results = program.main(this, *(copies.get(each, each) for each in arguments))
            if this.allocations:
                call(cuda.cuStreamSynchronize, this.stream)
                if self._mailbox.words[0]:
                    self._raise_report(this.stream)
            for view in (arguments[position] for position in program.written):
                if view in copies:
                    view.as_numpy()[...] = this.download(copies[view])
            return [
                this.download(each) if isinstance(each, ArrayView) else each for each in results
            ]
        finally:
            this.release()

    def _keep_until_done(self, borrowed: list[Any], stream: int) -> None:
        """A library that does not know our stream would reuse a dropped array's memory at once."""
        if driver.is_capturing(stream):
            return
        with self._borrowed_lock:
            if borrowed:
                self._borrowed.append((driver.record_event(stream), borrowed))
            while self._borrowed and driver.has_happened(self._borrowed[0][0]):
                call(cuda.cuEventDestroy, self._borrowed.popleft()[0])

    def _raise_report(self, stream: int) -> None:
        if not driver.is_capturing(stream):  # Waiting would ruin the capture; the report can wait.
            self.synchronize()

    def synchronize(self) -> None:
        with self._as_current():
            call(cuda.cuCtxSynchronize)
            self._keep_until_done([], 0)
        self._mailbox.raise_report()


def _load_module(ptx: bytes) -> Any:
    log, options = bytearray(_LOG_BYTES), cuda.CUjit_option
    names = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    status, module = cuda.cuModuleLoadDataEx(ptx + b"\0", len(names), names, [log, len(log)])
    if status:
        detail = log.partition(b"\0")[0].decode(errors="replace")
        raise driver.failure(cuda.cuModuleLoadDataEx, status, f"\n{detail}".rstrip())
    return module


def _launcher(image: KernelImage, function: Any, hidden: tuple[int, ...]) -> Launcher:
    layout = struct.Struct(image.parameters + "q" * len(hidden))
    buffer, pack_into, launch_kernel = (
        _ParameterBuffer(layout.size),
        layout.pack_into,
        cuda.cuLaunchKernel,
    )
    (width, height, depth), shared_bytes = image.block, image.shared_bytes
    most_x, most_y, most_z = MAX_GRID_SHAPE if image.cluster == (1, 1, 1) else (0, 0, 0)

    def launch(this: GpuCall, x: int, y: int, z: int, *arguments: Any) -> None:
        is_plain = 0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z
        if is_plain or has_blocks(image, (x, y, z)):
            slots, address = buffer.slots_and_address
            pack_into(slots, 0, *arguments, *hidden)
            (status,) = launch_kernel(
                function, x, y, z, width, height, depth, shared_bytes, this.stream, address, 0
            )
            if status:
                raise driver.failure(launch_kernel, status)

    return launch
