"""The simulator as a device. Host arrays are its device arrays, used in place."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from gpucoop.backend.interface import KernelImage
from gpucoop.backend.simulator import native
from gpucoop.backend.simulator.copy_engine import encode_tensor_map
from gpucoop.backend.simulator.layout import POISON
from gpucoop.backend.simulator.machine import Settings, simulate
from gpucoop.backend.simulator.races.library import compile_checker
from gpucoop.errors import InvalidValueError
from gpucoop.runtime import cache as disk
from gpucoop.runtime.device import (
    Call,
    Device,
    Launcher,
    Program,
    Query,
    Services,
    has_blocks,
    require_resident,
)
from gpucoop.runtime.host_library import copy_bits, usable
from gpucoop.runtime.interop import stream_handle
from gpucoop.runtime.views import HOST, ArrayView, layout_of
from gpucoop.target import Target

_PROCESSORS = 3  # Few, so that the blocks of a persistent kernel go round more than once.
_RESIDENT_THREADS = 2**16  # Each takes a few pages of the host's memory.
_PROCESSORS_OF_A_LARGE_GPU, _MOST_BLOCKS_OF_A_PROCESSOR, _RESERVED_SHARED_BYTES = 132, 32, 1024


def _transfer(stream: None, destination: ArrayView, source: ArrayView) -> None:
    copy_bits(destination, source)


def _clear(stream: None, destination: ArrayView) -> None:
    destination.as_numpy()[...] = 0


def _is_set(variable: str, default: str, other: str) -> bool:
    """Whether it has the other of its two values."""
    value = os.environ.get(variable) or default
    if value not in (default, other):
        raise InvalidValueError(f"{variable} is {default!r} or {other!r}; got {value!r}")
    return value == other


def _settings() -> Settings:
    return Settings(
        descending=_is_set("GPUCOOP_THREAD_ORDER", "ascending", "descending"),
        checks_races=not _is_set("GPUCOOP_CHECK_RACES", "1", "0"),
    )


class _SimulatedCall(Call):
    def allocate(self, shape: tuple[int, ...], dtype: Any, on_host: bool = False) -> ArrayView:
        layout = layout_of(dtype, shape)
        memory = np.full(layout.high, POISON, np.uint8)
        return ArrayView.of(memory.ctypes.data, layout, HOST, memory)

    def export(self, view: ArrayView) -> Any:
        return view.owner.view(view.layout.element).reshape(view.shape)

    def run(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        results = map(usable, program.main(None, self.allocate, *arguments))
        return [each.as_numpy().copy() if isinstance(each, ArrayView) else each for each in results]


class Simulator(Device):
    is_simulated = True
    total_bytes = 2**31
    """It has the host's memory, of which it claims a modest part."""

    def __init__(self, target: Target) -> None:
        super().__init__(
            target, Services(_transfer, _transfer, _clear, encode_tensor_map, _PROCESSORS)
        )

    def _load_kernel(self, image: KernelImage) -> Launcher:
        builds = [native.compile_scheduler, *[compile_checker] * bool(image.watch)]
        kernel = native.LinkedKernel(image, list(map(_library, builds)))

        def launch(stream: None, x: int, y: int, z: int, parameters: bytes) -> None:
            if has_blocks(image, (x, y, z)):
                if image.is_cooperative:
                    require_resident(image, (x, y, z), self.resident_blocks(image))
                simulate(kernel, (x, y, z), parameters, _settings())

        return launch

    def resident_blocks(self, image: KernelImage) -> int:
        """No more than a large GPU holds, though that may also run out of registers."""
        threads, room = math.prod(image.block), self.target.shared_bytes + _RESERVED_SHARED_BYTES
        each = min(
            _MOST_BLOCKS_OF_A_PROCESSOR, room // (image.shared_bytes + _RESERVED_SHARED_BYTES)
        )
        blocks = min(_RESIDENT_THREADS // threads, each * _PROCESSORS_OF_A_LARGE_GPU)
        return blocks - blocks % math.prod(image.cluster)

    def holds(self, view: ArrayView) -> bool:
        return True

    def call(
        self, arrays: Sequence[ArrayView], stream: Any, *, keeping: Any = None
    ) -> AbstractContextManager[Call]:
        if stream is not None:
            stream_handle(stream)  # What a GPU would refuse is refused here too.
        return nullcontext(_SimulatedCall())

    def answer(self, queries: Sequence[Query], size: int, stream: Any) -> bytes:
        with self.call([], stream) as call:
            memory = call.allocate((size,), np.uint8)
            for query in queries:
                query.run(None, call.allocate, memory.pointer)
            return memory.as_numpy().tobytes()

    def free_bytes(self) -> int:
        return self.total_bytes

    def synchronize(self) -> None:
        """A simulated launch has ended, or raised, by the time it returns."""


@cache
def _library(build: Callable[[], bytes]) -> bytes:
    return disk.cached(disk.key_for(build.__name__, native.host_triple()), build)
