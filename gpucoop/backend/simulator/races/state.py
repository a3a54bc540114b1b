"""The race checker's memory: one array of 64-bit words, whose header says where its parts are."""

import math
from enum import IntEnum, IntFlag, auto

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.interface import KernelImage, RaceCheckInfo
from gpucoop.backend.simulator.layout import untouched_bytes
from gpucoop.target import NAMED_BARRIERS, WARP_SIZE

FOUND = -1
"""The site from which the checker reports."""
BARRIERS_OF_A_BLOCK = NAMED_BARRIERS + 1
"""The number of a block's named barriers, and one more for its fences."""
MBARRIER_BYTES = 8
_GROUPS_FOR_A_LANE = 4
"""The clocks set aside for each lane: cut in every way, a warp has fewer than 128 groups."""


class Numbered(IntEnum):
    """An enum whose members count from 0, so that they can index a record."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: object) -> int:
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
    """The words of a thread's record. Its vector clock follows them."""

    TIME = 0
    BARRIER_PHASE = 1
    BLOCK = 2
    """A phase, and then the time of the thread's latest arrival in each of the two phases."""
    CLUSTER = 5
    SIGNAL = 8
    """Whether a fence or an atomic came last."""
    WORDS = 9


class Clock(IntEnum):
    """The words of a barrier's record. A vector clock for each of its two phases follows them."""

    ARRIVALS = 0
    PHASE = 1
    WORDS = 2


class Shadow(IntEnum):
    """The words of a granule's shadow: three accesses, each a time and an `accessor`."""

    WRITE = 0
    LATEST = 2
    EARLIER = 4
    WORDS = 6


class Key(Numbered):
    """The kinds of barrier. A barrier's key is its kind, plus its number times `len(Key)`."""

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


def new_state(
    image: KernelImage, race_info: RaceCheckInfo, blocks: int, memory: NDArray[np.uint8]
) -> NDArray[np.int64]:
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
