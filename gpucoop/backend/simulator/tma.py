"""The simulator's TMA, which is as slow as the rules allow.

A load poisons its destination when it starts, and moves its data only when a thread waits for its
barrier. So a missing wait, or a stage that is released too early, gives a wrong answer. A store
likewise reads its tile, and writes it, only when its thread waits for that.
"""

import ctypes
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, product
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
    destination: int
    tile: object
    """Of a tensor load, the map and the origin."""


class _Store:
    def __init__(self, site: Site, source: int, size: int, map_: int, *origin: int) -> None:
        self.site, self._box = site, _Box(source, size, map_, origin, site)
        if source % LINE_BYTES or self._box.is_illegal_for_a_store:
            raise DeviceError("this tensor store is misaligned, or starts below 0", site.location)
        self._tile: Any = None

    def overlaps(self, other: "_Store") -> bool:
        pairs = product(self._box.overlap(), other._box.overlap())
        return any(np.shares_memory(own, theirs) for (_, own), (_, theirs) in pairs)

    def read(self) -> None:
        if self._tile is None:
            self._tile = self._box.swizzled()

    def write(self) -> None:
        for key, part in self._box.overlap(WIDEST_ACCESS_BYTES):
            part[...] = self._tile[key]


class Tma:
    def __init__(self) -> None:
        self._pending: dict[int, list[_Load]] = {}
        self._stores: dict[int, list[_Store]] = {}
        self._expected: dict[int, tuple[Site, object]] = {}

    def answer(self, site: Site, values: Sequence[int]) -> None:
        """Serve a report: a barrier's address, and for a load its destination, size and source."""
        barrier, destination, *_ = values
        if site.kind == "wait":
            self._finish(barrier)
        elif site.kind == "await copies":
            self._hand_over(destination, barrier)
        elif site.kind == "tensor store":
            self._start_store(barrier, _Store(site, *values[1:]))
        elif site.kind == "expected load":
            self._expected[destination] = site, _tile_named(*values[3:])
        elif site.kind == "await stores":
            self._await_stores(self._stores.get(barrier, []), writes=bool(values[1]))
        else:
            self._pending.setdefault(barrier, []).append(_start(site, *values[1:]))

    def _start_store(self, thread: int, store: _Store) -> None:
        others = (x for own, stores in self._stores.items() if own != thread for x in stores)
        if any(map(store.overlaps, others)):
            raise DeviceError(
                "data race with another warp's store by TMA to these elements, which may still be "
                "under way; put a sync between the two, or each in a turn",
                store.site.location,
            )
        self._stores.setdefault(thread, []).append(store)

    def _await_stores(self, stores: list[_Store], *, writes: bool) -> None:
        for store in stores:
            store.read()
        while writes and stores:
            stores.pop(0).write()

    def _hand_over(self, thread: int, barrier: int) -> None:
        """Give a thread's `cp.async` copies to a barrier, which counts them as one load."""
        if copies := self._pending.pop(thread, []):
            copies[0] = copies[0]._replace(units=1)
            self._pending.setdefault(barrier, []).extend(copies)
            _awaited(barrier).value += 1

    def _finish(self, barrier: int) -> None:
        for load in self._pending.pop(barrier, []):
            site, wanted = self._expected.pop(load.destination, (load.site, load.tile))
            if wanted != load.tile:
                message = (
                    "the blocks of a cluster give different tiles for an array that is multicast"
                )
                raise DeviceError(message, site.location)
            load.finish()
            _awaited(barrier).value -= load.units

    def require_idle(self) -> None:
        for store in chain(*self._stores.values()):
            message = "the block has ended, and its thread has not waited for this store"
            raise DeviceError(message, store.site.location)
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
        finish = _Box(destination, size, source, details, site).load
    if not is_aligned:
        raise DeviceError(f"this {site.kind} is misaligned", site.location)
    ctypes.memset(destination, POISON, size)
    tile = _tile_named(source, *details) if site.kind == "tensor load" else None
    return _Load(site, units, finish, destination, tile)


def _tile_named(map_: int, *origin: int) -> object:
    description = _MAP.unpack(ctypes.string_at(map_, _MAP.size))
    return description, origin[: description[1]]


def _load_piece(destination: int, size: int, source: int, present: int) -> None:
    ctypes.memset(destination, 0, size)
    ctypes.memmove(destination, source, present)


class _Box:
    """A tile in shared memory, and its place in the array of a tensor map."""

    def __init__(
        self, address: int, size: int, map_: int, origin: Sequence[int], site: Site
    ) -> None:
        self._pointer, rank, itemsize, self._swizzle, *numbers = _MAP.unpack(
            ctypes.string_at(map_, _MAP.size)
        )
        self._shape, self._strides, box = (numbers[n * MAX_TENSOR_RANK :][:rank] for n in range(3))
        if math.prod(box) * itemsize != size:
            raise DeviceError(f"the tensor map is for tiles of {tuple(box)}", site.location)
        self._origin, self._tile = origin[:rank], _array(address, box, None, itemsize)

    @property
    def is_illegal_for_a_store(self) -> bool:
        first_byte = self._origin[-1] * self._tile.itemsize
        return min(self._origin) < 0 or first_byte % WIDEST_ACCESS_BYTES != 0

    def overlap(self, unit_bytes: int = 1) -> Iterator[tuple[tuple[slice, ...], NDArray[Any]]]:
        """The part of the tile that lies in the array, if any: as a key, and as it is there.

        The array's rows count as whole units of so many bytes.
        """
        *outer, length = self._shape
        length += -length % max(unit_bytes // self._tile.itemsize, 1)
        axes = zip(self._origin, self._tile.shape, (*outer, length), strict=True)
        inside = [range(max(start, 0), min(start + side, extent)) for start, side, extent in axes]
        if all(inside):
            itemsize, strides = self._tile.itemsize, self._strides
            first = sum(a.start * b for a, b in zip(inside, strides, strict=True)) * itemsize
            pairs = zip(inside, self._origin, strict=True)
            key = tuple(slice(a.start - b, a.stop - b) for a, b in pairs)
            yield key, _array(self._pointer + first, list(map(len, inside)), strides, itemsize)

    def swizzled(self) -> NDArray[Any]:
        """A copy of the tile whose pieces have changed places, or changed back."""
        address, tile = self._tile.ctypes.data, self._tile
        places = address + np.arange(0, tile.nbytes, 8)
        order = (swizzled(places, self._swizzle or WIDEST_ACCESS_BYTES) - address) // 8
        words: NDArray[Any] = tile.reshape(-1).view(np.uint64)[order]
        return words.view(tile.dtype).reshape(tile.shape)

    def load(self) -> None:
        self._tile[...] = 0
        for key, part in self.overlap():
            self._tile[key] = part
        self._tile[...] = self.swizzled()


def _array(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, itemsize: int
) -> NDArray[Any]:
    first = np.frombuffer(
        memoryview((ctypes.c_char * itemsize).from_address(address)), f"u{itemsize}"
    )
    if strides is None:
        strides = packed_strides(shape)
    return np.lib.stride_tricks.as_strided(first, shape, [each * itemsize for each in strides])
