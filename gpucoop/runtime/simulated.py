"""The simulator as a device. Host arrays are its device arrays, used in place."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from gpucoop.backend.interface import KernelImage
from gpucoop.backend.simulator import native
from gpucoop.backend.simulator.launches import simulate
from gpucoop.backend.simulator.layout import POISON
from gpucoop.backend.simulator.machine import Settings
from gpucoop.backend.simulator.tma import encode_tensor_map
from gpucoop.errors import InvalidValueError
from gpucoop.runtime import cache as disk
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import (
    ANSWER_WORKSPACE_BYTES,
    AnswerBuffer,
    Device,
    has_blocks,
    is_set,
    require_resident,
)
from gpucoop.runtime.executable import Launcher
from gpucoop.runtime.host_library import copy_bits
from gpucoop.runtime.interop import stream_handle
from gpucoop.runtime.interop.numpy import NUMPY
from gpucoop.runtime.views import HOST, Allocation, ArrayView, Layout, Library, layout_of
from gpucoop.target import LINE_BYTES

_RESIDENT_THREADS = 2**16  # Each takes a few pages of the host's memory.
_PROCESSORS_OF_A_LARGE_GPU, _MOST_BLOCKS_OF_A_PROCESSOR, _RESERVED_SHARED_BYTES = 132, 32, 1024


def _settings() -> Settings:
    if not (seed := os.environ.get("GPUCOOP_SEED") or "0").isdecimal():
        raise InvalidValueError(f"GPUCOOP_SEED is a whole number; got {seed!r}")
    return Settings(
        starts_last_block=is_set("GPUCOOP_BLOCK_ORDER", "ascending", "descending"),
        seed=int(seed),
        descending=is_set("GPUCOOP_THREAD_ORDER", "ascending", "descending"),
        checks_races=not is_set("GPUCOOP_CHECK_RACES", "1", "0"),
    )


class SimulatedCall(Call):
    def __init__(self, device: Device, library: Library) -> None:
        super().__init__(device)
        self._library = library

    def _allocate(self, layout: Layout, on_host: bool) -> ArrayView:
        memory = np.full(layout.high + LINE_BYTES, POISON, np.uint8)
        return ArrayView(-(-memory.ctypes.data & -LINE_BYTES), layout, HOST, Allocation(memory))

    def allocate_result(self, shape: tuple[int, ...], dtype: Any) -> ArrayView:
        result = self._library.view(self._library.allocator(layout_of(dtype, shape), HOST)())
        ctypes.memset(result.pointer, POISON, result.layout.high)
        return result


class _AnswerBuffer:
    def __init__(self, size: int) -> None:
        self.view = NUMPY.view(np.full(size, POISON, np.uint8))
        self._memory = np.full(ANSWER_WORKSPACE_BYTES, POISON, np.uint8)
        self.workspace = self._memory.ctypes.data

    def collect(self, stream: int) -> bytes:
        return self.view.as_numpy().tobytes()


class Simulator(Device):
    is_simulated, ordinal = True, HOST
    processors = 3  # Few, so that the blocks of a persistent kernel go round more than once.
    total_bytes = 2**31
    """The part of the host's memory that the simulator claims."""

    def _load_kernel(self, image: KernelImage) -> Launcher:
        builds = [native.compile_scheduler, *[_compile_checker] * bool(image.race_info)]
        kernel = native.LinkedKernel(image, list(map(_library, builds)))
        resident = self.resident_blocks(image)

        def launch(stream: int, x: int, y: int, z: int, parameters: bytes) -> None:
            if has_blocks(image, (x, y, z)):
                if image.is_cooperative:
                    require_resident(image, (x, y, z), resident)
                simulate(kernel, (x, y, z), parameters, _settings(), resident)

        return launch

    def resident_blocks(self, image: KernelImage) -> int:
        """As many blocks as a large GPU holds, though that may also run out of registers."""
        threads, room = math.prod(image.block), self.target.shared_bytes + _RESERVED_SHARED_BYTES
        each = min(
            _MOST_BLOCKS_OF_A_PROCESSOR, room // (image.shared_bytes + _RESERVED_SHARED_BYTES)
        )
        blocks = min(_RESIDENT_THREADS // threads, each * _PROCESSORS_OF_A_LARGE_GPU)
        return blocks - blocks % math.prod(image.cluster)

    def call(
        self, arrays: Sequence[ArrayView], stream: Any, *, keeping: Any = None
    ) -> AbstractContextManager[Call]:
        if stream is not None:
            stream_handle(stream)  # What a GPU would refuse is refused here too.
        return nullcontext(SimulatedCall(self, (arrays[0].library if arrays else None) or NUMPY))

    def default_library(self) -> Library:
        return NUMPY

    def export(self, view: ArrayView, stream: int, stream_object: Any = None) -> Any:
        if view.library and view.is_whole:
            return view.owner
        return (view.library or NUMPY).array_of(view)

    def memcpy(self, stream: int, destination: ArrayView, source: ArrayView) -> None:
        copy_bits(destination, source)

    def clear(self, stream: int, pointer: int, size: int) -> None:
        ctypes.memset(pointer, 0, size)

    def tensor_map(self, *description: Any) -> bytes:
        return encode_tensor_map(*description)

    def download(self, stream: int, view: ArrayView) -> np.ndarray[Any, Any]:
        return view.as_numpy().copy()

    def answer_buffer(self, stream: int, size: int) -> AnswerBuffer:
        return _AnswerBuffer(size)

    def free_bytes(self) -> int:
        return self.total_bytes

    def synchronize(self) -> None:
        """Do nothing: a simulated launch has ended, or raised, by the time it returns."""


def _compile_checker() -> bytes:
    from gpucoop.backend.simulator.races.library import compile_checker

    return compile_checker()


@cache
def _library(build: Callable[[], bytes]) -> bytes:
    return disk.cached(disk.key_for(build.__name__), build)
