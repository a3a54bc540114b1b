"""The simulator as a device. Host arrays are its device arrays, used in place."""

import os
from functools import cache
from typing import Any

import numpy as np

from gpucoop.backend.interface import KernelImage
from gpucoop.backend.simulator import native
from gpucoop.backend.simulator.layout import POISON
from gpucoop.backend.simulator.machine import simulate
from gpucoop.builder.dtypes import DType
from gpucoop.errors import InvalidValueError
from gpucoop.runtime import cache as disk
from gpucoop.runtime.device import Device, Launcher, Program, has_blocks, require_extents
from gpucoop.runtime.interop import stream_handle, view_of
from gpucoop.runtime.views import ArrayView


def _is_descending() -> bool:
    order = os.environ.get("GPUCOOP_THREAD_ORDER") or "ascending"
    if order not in ("ascending", "descending"):
        raise InvalidValueError(
            f"GPUCOOP_THREAD_ORDER is 'ascending' or 'descending'; got {order!r}"
        )
    return order == "descending"


def _allocate(shape: tuple[int, ...], dtype: DType) -> ArrayView:
    require_extents(shape)
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(POISON)
    return view_of(array)


class Simulator(Device):
    is_simulated = True

    def _load_kernel(self, image: KernelImage) -> Launcher:
        kernel = native.LinkedKernel(image, _scheduler())

        def launch(stream: None, x: int, y: int, z: int, parameters: bytes) -> None:
            if has_blocks(image, (x, y, z)):
                simulate(kernel, (x, y, z), parameters, descending=_is_descending())

        return launch

    def run(self, program: Program, arguments: list[Any], stream: Any) -> list[Any]:
        if stream is not None:
            stream_handle(stream)  # What a GPU would refuse is refused here too.
        results = program.main(None, _allocate, *arguments)
        return [each.as_numpy().copy() if isinstance(each, ArrayView) else each for each in results]

    def synchronize(self) -> None:
        """A simulated launch has ended, or raised, by the time it returns."""


@cache
def _scheduler() -> bytes:
    return disk.cached(disk.key_for("scheduler", native.host_triple()), native.compile_scheduler)
