"""The race checker's memory: one array of 64-bit words, whose header says where its parts are."""

import math
from enum import IntEnum, IntFlag, auto
from typing import Any

import numpy as np

from gpucoop.backend.interface import KernelImage, RaceCheckInfo
from gpucoop.backend.simulator.layout import untouched_bytes
from gpucoop.target import NAMED_BARRIERS, WARP_SIZE

FOUND = -1
"""The site from which the checker reports."""
BARRIERS_OF_A_BLOCK = NAMED_BARRIERS + 1
"""Fences count as one more."""
MBARRIER_BYTES = 8
_GROUPS_FOR_A_LANE = 4
"""Cut in every possible way, a warp has fewer than 128 groups."""


class Numbered(IntEnum):
    """Its members count from 0, so that they can index a record."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: Any) -> int:
        return count


class Header(Numbered):
    MEMORY = auto()
    """The address of the shared memory of the running blocks."""
    GRANULE_BITS = auto()
    CLOCK_SPAN = auto()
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
    BARRIER_PHASE = 1
    BLOCK = 2
    """A turn, and then the time of the thread's latest arrival in each of the two turns."""
    CLUSTER = 5
    SIGNAL = 8
    """Whether a fence or an atomic came last."""
    WORDS = 9


class Clock(IntEnum):
    """That of a barrier. After it comes what has arrived there, for each of the two turns."""

    ARRIVALS = 0
    PHASE = 1
    WORDS = 2


class Shadow(IntEnum):
    """That of a granule: three accesses, each a time and a `accessor`."""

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
"""An `accessor` packs the flags of an access in its lowest bits, then its thread, then its site."""


def new_state(image: KernelImage, race_info: RaceCheckInfo, blocks: int, memory: Any) -> Any:
    threads = blocks * math.prod(image.block)
    keys = len(Key) * max(threads * WARP_SIZE, len(memory) // MBARRIER_BYTES)
    clocks = _GROUPS_FOR_A_LANE * threads + blocks * (BARRIERS_OF_A_BLOCK + race_info.mbarriers)
    sizes = [
        len(Header),
        threads * (Thread.WORDS + race_info.clock_span),
        len(memory) // race_info.granule * Shadow.WORDS,
        keys,
        clocks * (clock := Clock.WORDS + 2 * race_info.clock_span),
    ]
    starts = np.cumsum(sizes).tolist()
    state = untouched_bytes(8 * (starts[-1] + clock)).view(np.int64)
    constants = (
        memory.ctypes.data,
        race_info.granule.bit_length() - 1,
        race_info.clock_span,
        threads // blocks,
    )
    state[: len(Header)] = *constants, *starts
    return state
