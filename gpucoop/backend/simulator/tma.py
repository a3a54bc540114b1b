"""The simulator's TMA, which is as slow as the rules allow.

A load poisons its destination when it starts, and moves its data only when a thread waits for its
barrier. So a missing wait, or a stage that is released too early, gives a wrong answer.
"""

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.interface import Site
from gpucoop.backend.simulator.layout import AWAITED_OFFSET, POISON
from gpucoop.backend.simulator.swizzle import swizzled
from gpucoop.errors import DeviceError
from gpucoop.strided.layout import packed_strides
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES
from gpucoop.tma import MAX_TENSOR_RANK, TENSOR_MAP_BYTES

_MAP = struct.Struct(f"Qiii{2 * MAX_TENSOR_RANK}q{MAX_TENSOR_RANK}i")


def encode_tensor_map(
    pointer: int,
    shape: Sequence[int],
    strides: Sequence[int],
    itemsize: int,
    box: Sequence[int],
    swizzle: int,
) -> bytes:
    unused = [0] * (MAX_TENSOR_RANK - len(shape))
    numbers = (each for part in (shape, strides, box) for each in (*part, *unused))
    return _MAP.pack(pointer, len(shape), itemsize, swizzle, *numbers).ljust(TENSOR_MAP_BYTES)


class _Load(NamedTuple):
    site: Site
    units: int
    """The amount that its barrier waits for."""
    finish: Callable[[], object]


class Tma:
    def __init__(self) -> None:
        self._pending: dict[int, list[_Load]] = {}

    def answer(self, site: Site, values: Sequence[int]) -> None:
        """Serve a report: a barrier's address, and for a load its destination, size and source."""
        barrier, destination, *_ = values
        if site.kind == "wait":
            self._finish(barrier)
        elif site.kind == "await copies":
            self._hand_over(destination, barrier)
        else:
            self._pending.setdefault(barrier, []).append(_start(site, *values[1:]))

    def _hand_over(self, thread: int, barrier: int) -> None:
        """Give a thread's `cp.async` copies to a barrier, which counts them as one load."""
        if copies := self._pending.pop(thread, []):
            copies[0] = copies[0]._replace(units=1)
            self._pending.setdefault(barrier, []).extend(copies)
            _awaited(barrier).value += 1

    def _finish(self, barrier: int) -> None:
        for load in self._pending.pop(barrier, []):
            load.finish()
            _awaited(barrier).value -= load.units

    def require_idle(self) -> None:
        for load, *_ in self._pending.values():
            raise DeviceError(
                "the block has ended, and no thread has waited for this load; it could land in the "
                "memory of the next block. Take every stage that is filled",
                load.site.location,
            )


def _awaited(barrier: int) -> ctypes.c_int16:
    return ctypes.c_int16.from_address(barrier + AWAITED_OFFSET)


def _start(site: Site, destination: int, size: int, source: int, *details: int) -> _Load:
    finish: Callable[[], object]
    units = size // WIDEST_ACCESS_BYTES
    if site.kind == "cp async":
        units, present = 0, details[0]
        is_aligned = math.gcd(destination, source if present else 0) % size == 0
        finish = partial(_load_piece, destination, size, source, present)
    elif site.kind == "bulk load":
        is_aligned = math.gcd(destination, source, size) % WIDEST_ACCESS_BYTES == 0
        finish = partial(ctypes.memmove, destination, source, size)
    else:
        is_aligned = destination % LINE_BYTES == 0
        finish = partial(_load_tile, destination, size, source, details, site)
    if not is_aligned:
        raise DeviceError(f"this {site.kind} is misaligned", site.location)
    ctypes.memset(destination, POISON, size)
    return _Load(site, units, finish)


def _load_piece(destination: int, size: int, source: int, present: int) -> None:
    ctypes.memset(destination, 0, size)
    ctypes.memmove(destination, source, present)


def _load_tile(destination: int, size: int, map_: int, origin: Sequence[int], site: Site) -> None:
    pointer, rank, itemsize, swizzle, *numbers = _MAP.unpack(ctypes.string_at(map_, _MAP.size))
    shape, strides, box = (numbers[part * MAX_TENSOR_RANK :][:rank] for part in range(3))
    if math.prod(box) * itemsize != size:
        raise DeviceError(f"the tensor map is for tiles of {tuple(box)}", site.location)
    tile = _array(destination, box, None, itemsize)
    tile[...] = 0
    axes = list(zip(origin, box, shape, strict=False))
    inside = [range(max(start, 0), min(start + side, extent)) for start, side, extent in axes]
    if all(inside):
        first = pointer + itemsize * sum(a.start * b for a, b in zip(inside, strides, strict=True))
        key = tuple(slice(a.start - b, a.stop - b) for a, b in zip(inside, origin, strict=False))
        tile[key] = _array(first, list(map(len, inside)), strides, itemsize)
    if swizzle:
        words, places = _array(destination, [size // 8], None, 8), np.arange(0, size, 8)
        words[(swizzled(destination + places, swizzle) - destination) // 8] = words.copy()


def _array(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, itemsize: int
) -> NDArray[Any]:
    first = np.frombuffer(
        memoryview((ctypes.c_char * itemsize).from_address(address)), f"u{itemsize}"
    )
    if strides is None:
        strides = packed_strides(shape)
    return np.lib.stride_tricks.as_strided(first, shape, [each * itemsize for each in strides])
