"""The race checker's memory: one array of 64-bit words, whose header says where its parts are."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum, IntFlag, auto
from typing import Any

import numpy as np

from gpucoop.backend.interface import KernelImage, Watch
from gpucoop.backend.simulator.layout import untouched_bytes
from gpucoop.errors import DeviceError
from gpucoop.target import NAMED_BARRIERS

FOUND = -1
"""The site from which the checker reports."""
BARRIERS_OF_A_BLOCK = NAMED_BARRIERS + 1
"""Fences count as one more."""
MBARRIER_BYTES = 8


class Numbered(IntEnum):
    """Its members count from 0, so that they can index a record."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: Any) -> int:
        return count


class Header(Numbered):
    MEMORY = auto()
    """The address of the shared memory of the running blocks."""
    GRANULE_BITS = auto()
    REACH = auto()
    BLOCK_THREADS = auto()
    THREADS = auto()
    """This and the rest are the indices of parts."""
    SHADOW = auto()
    CLOCK_OF_KEY = auto()
    NEXT_CLOCK = auto()
    LAST_CLOCK = auto()


class Thread(IntEnum):
    """Its record. After it comes what it knows: for each thread in reach, up to which time."""

    TIME = 0
    MEETING_TURN = 1
    BLOCK = 2
    """A turn, and then the time of the thread's latest arrival in each of the two turns."""
    CLUSTER = 5
    WORDS = 8


class Clock(IntEnum):
    """That of a barrier. After it comes what has arrived there, for each of the two turns."""

    ARRIVALS = 0
    TURN = 1
    WORDS = 2


class Shadow(IntEnum):
    """That of a granule: three accesses, each a time and a `who`."""

    WRITE = 0
    LATEST = 2
    EARLIER = 4
    WORDS = 6


class Key(Numbered):
    """A barrier's key is its kind, plus its number times the count of kinds."""

    LANES = auto()
    NAMED = auto()
    MBARRIER = auto()


class Access(IntFlag):
    READS = 1
    WRITES = 2
    ATOMIC = 4
    MAY_BE_UNWRITTEN = 8


THREAD_SHIFT, SITE_SHIFT = 4, 32
"""A `who` has the flags of an access in its lowest bits, then its thread, and then its site."""


def new_state(image: KernelImage, watch: Watch, blocks: int, memory: Any) -> Any:
    threads = blocks * math.prod(image.block)
    keys = len(Key) * max(threads, blocks * BARRIERS_OF_A_BLOCK, len(memory) // MBARRIER_BYTES)
    clocks = threads + blocks * (BARRIERS_OF_A_BLOCK + watch.mbarriers)
    sizes = [
        len(Header),
        threads * (Thread.WORDS + watch.reach),
        len(memory) // watch.granule * Shadow.WORDS,
        keys,
        clocks * (clock := Clock.WORDS + 2 * watch.reach),
    ]
    starts = np.cumsum(sizes).tolist()
    state = untouched_bytes(8 * (starts[-1] + clock)).view(np.int64)
    constants = memory.ctypes.data, watch.granule.bit_length() - 1, watch.reach, threads // blocks
    state[: len(Header)] = *constants, *starts
    return state


def explain(image: KernelImage, report: Sequence[int], name: Callable[[int], str]) -> DeviceError:
    """The report has the byte, the `who` of the access, and that of the other or 0."""
    byte, own, other = report[:3]
    place = f"byte {byte} of shared memory"
    site = image.sites[own >> SITE_SHIFT]

    def access(who: int) -> str:
        verb = "updates" if who & Access.ATOMIC else "writes"
        thread = name(who % (1 << SITE_SHIFT) >> THREAD_SHIFT)
        return f"{thread} {verb if who & Access.WRITES else 'reads'}"

    if not other:
        return DeviceError(f"{access(own)} {place}, which nothing has written yet", site.location)
    where = image.sites[other >> SITE_SHIFT].location
    there = f", at {where}{where.excerpt()}" if where else ""
    here = " here" if site.location else ""
    return DeviceError(
        f"data race on {place}, with no barrier between two accesses"
        f"\n  first {access(other)} it{there}\n  then {access(own)} it{here}",
        site.location,
    )
