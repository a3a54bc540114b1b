"""A kernel that the driver has loaded."""

import ctypes
import math
import struct
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import accumulate
from typing import Any

from gpucoop.backend.interface import SLOT_BYTES, KernelImage
from gpucoop.errors import DriverError
from gpucoop.runtime import driver
from gpucoop.runtime.device import has_blocks, require_resident
from gpucoop.runtime.driver import call, cuda
from gpucoop.runtime.executable import BatchLauncher, Grid, Launcher
from gpucoop.runtime.modules import Function, Module
from gpucoop.target import MAX_GRID_SHAPE

_LOG_BYTES = 4096


class _ParameterBuffer(threading.local):
    """Kernels' parameters. The driver reads them without the GIL, so each thread has its own."""

    def __init__(self, *functions: Function) -> None:
        sizes = [struct.calcsize(each.image.parameters) for each in functions]
        given = (ctypes.c_int64 * (sum(sizes) // SLOT_BYTES))()
        self._hidden = [list(map(ctypes.c_int64, each.hidden_arguments)) for each in functions]
        self._pointers = []
        starts = accumulate(sizes, initial=ctypes.addressof(given))
        for function, start, hidden in zip(functions, starts, self._hidden, strict=False):
            own = [start + each for each in function.image.parameter_offsets]
            own += map(ctypes.addressof, hidden)
            self._pointers.append((ctypes.c_void_p * len(own))(*own))
        self.bytes_and_addresses = (
            memoryview(given).cast("B") if given else bytearray(),
            list(map(ctypes.addressof, self._pointers)),
        )
        self.launches: dict[int, list[tuple[Any, ...]]] = {}
        """The arguments of `cuLaunchKernelEx` for each kernel, by stream."""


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
    launch = _configuration(image, image.cluster)
    clusters = int(call(cuda.cuOccupancyMaxActiveClusters, handle, launch))
    return clusters * math.prod(image.cluster)


def _configuration(image: KernelImage, grid: Sequence[int], stream: Any = None) -> Any:
    launch = cuda.CUlaunchConfig()
    launch.gridDimX, launch.gridDimY, launch.gridDimZ = grid
    launch.blockDimX, launch.blockDimY, launch.blockDimZ = image.block
    launch.sharedMemBytes = image.shared_bytes
    if stream is not None:
        launch.hStream = stream
    return launch


def _retry(
    first: Any, own_context: AbstractContextManager[None], launch: Any, arguments: Sequence[Any]
) -> None:
    """Launch again, in the kernel's own context. A failure may follow from the first one."""
    with own_context:
        (status,) = launch(*arguments)
    if status:
        raise driver.failure(launch, status, f" (after {first.name})" * (first != status))


def launcher(function: Function, own_context: AbstractContextManager[None]) -> Launcher:
    image, streams = function.image, function.module.streams
    buffer = _ParameterBuffer(function)
    launch_kernel, is_capturing = cuda.cuLaunchKernel, cuda.cuStreamIsCapturing
    (width, height, depth), shared = image.block, image.shared_bytes
    most_x, most_y, most_z = MAX_GRID_SHAPE if image.cluster == (1, 1, 1) else (0, 0, 0)

    def launch(stream: int, x: int, y: int, z: int, parameters: bytes) -> None:
        if (0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z) or has_blocks(
            image, (x, y, z)
        ):
            slots, (address,) = buffer.bytes_and_addresses
            slots[:] = parameters
            queue = streams[stream]
            # The default stream cannot be captured, so it is spared the question.
            if stream and any(is_capturing(queue)):
                function.module.is_captured = True
            handle = function.handle
            # The driver refuses a launch from another context, so that is not checked up front.
            arguments = handle, x, y, z, width, height, depth, shared, queue, address, 0
            if status := launch_kernel(*arguments)[0]:
                _retry(status, own_context, launch_kernel, arguments)

    return launch


def batch_launcher(
    functions: Sequence[Function], grids: Sequence[Grid], own_context: AbstractContextManager[None]
) -> BatchLauncher:
    """Launch kernels one after the other, with all but their parameters worked out beforehand."""
    buffer = _ParameterBuffer(*functions)
    launch_kernel, is_capturing = cuda.cuLaunchKernelEx, cuda.cuStreamIsCapturing

    def prepare(stream: int, addresses: list[int]) -> list[tuple[Any, ...]]:
        buffer.launches[stream] = [
            (_configuration(each.image, grid, each.module.streams[stream]), each.handle, address, 0)
            for each, grid, address in zip(functions, grids, addresses, strict=True)
        ]
        return buffer.launches[stream]

    def launch(stream: int, parameters: bytes) -> None:
        slots, addresses = buffer.bytes_and_addresses
        slots[:] = parameters
        if stream and any(is_capturing(functions[0].module.streams[stream])):
            for function in functions:
                function.module.is_captured = True
        for arguments in buffer.launches.get(stream) or prepare(stream, addresses):
            if status := launch_kernel(*arguments)[0]:
                _retry(status, own_context, launch_kernel, arguments)

    return launch


def cooperative_launcher(
    function: Function, own_context: AbstractContextManager[None], most_blocks: int
) -> Launcher:
    """The driver starts such a launch only when all its blocks fit, whatever else is running."""
    image, module = function.image, function.module
    buffer = _ParameterBuffer(function)

    def launch(stream: int, x: int, y: int, z: int, parameters: bytes) -> None:
        if has_blocks(image, (x, y, z)):
            require_resident(image, (x, y, z), most_blocks)
            slots, (address,) = buffer.bytes_and_addresses
            slots[:] = parameters
            shape = x, y, z, *image.block, image.shared_bytes
            with own_context:
                queue = module.streams[stream]
                if stream and any(cuda.cuStreamIsCapturing(queue)):
                    module.is_captured = True
                call(cuda.cuLaunchCooperativeKernel, function.handle, *shape, queue, address)

    return launch
