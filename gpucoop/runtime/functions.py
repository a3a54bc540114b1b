"""A kernel that the driver has loaded."""

import ctypes
import math
import struct
import threading
from contextlib import AbstractContextManager
from typing import Any

from gpucoop.backend.interface import SLOT_BYTES, KernelImage
from gpucoop.errors import DriverError
from gpucoop.runtime import driver
from gpucoop.runtime.device import has_blocks, require_resident
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.executable import Launcher
from gpucoop.runtime.modules import Function, Module
from gpucoop.target import MAX_GRID_SHAPE

_LOG_BYTES = 4096


class _ParameterBuffer(threading.local):
    """A kernel's parameters. The driver reads them without the GIL, so each thread has its own."""

    def __init__(self, image: KernelImage, hidden: tuple[int, ...]) -> None:
        size = struct.calcsize(image.parameters)
        slots = (ctypes.c_int64 * (size // SLOT_BYTES + len(hidden)))()
        slots[size // SLOT_BYTES :] = list(hidden)
        start = ctypes.addressof(slots)
        offsets = [*image.parameter_offsets, *range(size, ctypes.sizeof(slots), SLOT_BYTES)]
        self._pointers = (ctypes.c_void_p * len(offsets))(*(start + each for each in offsets))
        self.bytes_and_address = (
            memoryview(slots).cast("B")[:size] if slots else bytearray(),
            ctypes.addressof(self._pointers),
        )


def load_function(image: KernelImage) -> Function:
    module = _load_module(image.code)
    try:
        function = call(cuda.cuModuleGetFunction, module, image.symbol.encode())
        limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(cuda.cuFuncSetAttribute, function, limit, image.shared_bytes)
    except DriverError:
        call(cuda.cuModuleUnload, module)
        raise
    return Function(image, function, Module(module))


def _load_module(ptx: bytes) -> Any:
    log, options = bytearray(_LOG_BYTES), cuda.CUjit_option
    names = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    status, module = cuda.cuModuleLoadDataEx(ptx + b"\0", len(names), names, [log, len(log)])
    if status:
        detail = log.partition(b"\0")[0].decode(errors="replace")
        raise driver.failure(cuda.cuModuleLoadDataEx, status, f"\n{detail}".rstrip())
    return module


def resident_blocks(function: Function, processors: int) -> int:
    image, handle = function.image, function.handle
    if image.cluster == (1, 1, 1):
        ask = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return processors * int(call(ask, handle, math.prod(image.block), image.shared_bytes))
    launch = cuda.CUlaunchConfig()
    launch.gridDimX, launch.gridDimY, launch.gridDimZ = image.cluster
    launch.blockDimX, launch.blockDimY, launch.blockDimZ = image.block
    launch.sharedMemBytes = image.shared_bytes
    clusters = int(call(cuda.cuOccupancyMaxActiveClusters, handle, launch))
    return clusters * math.prod(image.cluster)


def launcher(function: Function, own_context: AbstractContextManager[None]) -> Launcher:
    image, streams = function.image, function.module.streams
    buffer = _ParameterBuffer(image, function.hidden_arguments)
    launch_kernel, is_capturing = cuda.cuLaunchKernel, cuda.cuStreamIsCapturing
    (width, height, depth), shared = image.block, image.shared_bytes
    most_x, most_y, most_z = MAX_GRID_SHAPE if image.cluster == (1, 1, 1) else (0, 0, 0)

    def launch(stream: int, x: int, y: int, z: int, parameters: bytes) -> None:
        if (0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z) or has_blocks(
            image, (x, y, z)
        ):
            slots, address = buffer.bytes_and_address
            slots[:] = parameters
            queue = streams[stream]
            # The default stream cannot be captured, so it is spared the question.
            if stream and any(is_capturing(queue)):
                function.module.is_captured = True
            handle = function.handle
            # The driver refuses a launch from another context, so that is not checked up front.
            if launch_kernel(handle, x, y, z, width, height, depth, shared, queue, address, 0)[0]:
                with own_context:
                    shape = x, y, z, width, height, depth, shared
                    call(launch_kernel, handle, *shape, queue, address, 0)

    return launch


def cooperative_launcher(
    function: Function, own_context: AbstractContextManager[None], most_blocks: int
) -> Launcher:
    """The driver starts such a launch only when all its blocks fit, whatever else is running."""
    image, module = function.image, function.module
    buffer = _ParameterBuffer(image, function.hidden_arguments)

    def launch(stream: int, x: int, y: int, z: int, parameters: bytes) -> None:
        if has_blocks(image, (x, y, z)):
            require_resident(image, (x, y, z), most_blocks)
            slots, address = buffer.bytes_and_address
            slots[:] = parameters
            shape = x, y, z, *image.block, image.shared_bytes
            with own_context:
                queue = module.streams[stream]
                if stream and any(cuda.cuStreamIsCapturing(queue)):
                    module.is_captured = True
                call(cuda.cuLaunchCooperativeKernel, function.handle, *shape, queue, address)

    return launch
