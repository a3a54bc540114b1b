"""The race checker's memory: an array of 64-bit words for each machine, and one for the launch."""

import math
import threading
from enum import IntEnum, IntFlag, auto
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpucoop.backend.interface import KernelImage, RaceCheckInfo
from gpucoop.backend.simulator.layout import untouched_bytes
from gpucoop.target import NAMED_BARRIERS, WARP_SIZE

if TYPE_CHECKING:
    from gpucoop.builder.values import Value

_Word = TypeVar("_Word", int, "Value")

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
    CLUSTER_THREADS = auto()
    MACHINE_THREADS = auto()
    ORDERS_BLOCKS = auto()
    CLUSTER = auto()
    """The number of the running cluster, as the checker last saw it."""
    START = auto()
    """The time at which it did so first. What is older is left over, so nothing is cleared."""
    HEARD = auto()
    """This and the rest are the indices of parts."""
    THREADS = auto()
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
    HAS_FENCED = 8
    """Whether a fence waits for an atomic write, with which it releases."""
    HAS_READ = 9
    """Whether an atomic read waits for a fence, with which it acquires."""
    WORDS = 10


class Heard(Numbered):
    """What a thread knows for the sake of other blocks. Each is a time, which barriers pass on."""

    CLUSTER = auto()
    """Up to when all accesses of its cluster are ordered before it; the next two likewise."""
    BLOCK = auto()
    WARP = auto()
    ACQUIRED = auto()
    """The latest release that it has acquired."""
    SEEN = auto()
    """The latest that an atomic read has seen, which a fence would acquire."""
    FENCED = auto()
    """The latest release by a fence, which any atomic write carries."""


HEARD_WORDS = len(Heard) * 4
"""A thread has its own record, and then one for each of the three groups that it may lead."""


class Release(Numbered):
    """The words of a release's record. Its thread's first three `Heard` times come first."""

    CLUSTER = auto()
    BLOCK = auto()
    WARP = auto()
    TIME = auto()
    THREAD = auto()
    PREVIOUS = auto()
    """The number of the release before it in the same list."""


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
    RELEASED = 6
    """The time of the latest release that an atomic write here has carried."""
    WORDS = 7


CHUNK_BITS = 8
MOST_CHUNKS = 2**14
"""Global memory gets its shadow in chunks of 256 elements, as they are first touched."""
MOST_RELEASES, RELEASE_LISTS = 2**22, 2**12
_CHUNKS_KEPT = 2**10


class Launch(IntEnum):
    """The words and parts of the launch's state.

    Later launches use it again. Its counts only grow, so all that is left over is too old to count.
    """

    NOW = 0
    CHUNKS = 1
    RELEASES = 2
    START = 3
    """This and the next two are what those three were when the launch began."""
    FIRST_CHUNK = 4
    FIRST_RELEASE = 5
    HAS_LOST_TRACK = 6
    """Whether a release had no room, so that any two blocks may be ordered."""
    LIST_HEADS = 8
    CHUNK_TABLE = LIST_HEADS + RELEASE_LISTS
    """A hash table of pairs of a key and a chunk's number, at most half full."""
    SHADOW = CHUNK_TABLE + 4 * MOST_CHUNKS
    RELEASE_RECORDS = SHADOW + (MOST_CHUNKS << CHUNK_BITS) * Shadow.WORDS
    WORDS = RELEASE_RECORDS + MOST_RELEASES * len(Release)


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
    GLOBAL = 16
    NARROW = 32
    """Its scope is the block."""
    REPEATED = 64
    """Another thread has stored the same value, so a reader need be ordered after only one."""
    ACQUIRES = 128
    RELEASES = 256


THREAD_SHIFT, SITE_SHIFT = 9, 45
"""An `accessor` packs the flags of an access in its lowest bits, then its thread, then its site.

Threads are numbered through the whole launch, by the order in which their clusters start.
"""

_kept = threading.local()


def thread_of(accessor: _Word) -> _Word:
    """The thread of an `accessor`, which is a number in Python or a value in the checker."""
    return (accessor & (1 << SITE_SHIFT) - 1) >> THREAD_SHIFT


def launch_state() -> NDArray[np.int64]:
    """The state for a new launch. After a small launch, it keeps the pages that were touched."""
    state: NDArray[np.int64] | None = getattr(_kept, "state", None)
    if state is None or state[Launch.CHUNKS] - state[Launch.FIRST_CHUNK] > _CHUNKS_KEPT:
        state = _kept.state = untouched_bytes(8 * Launch.WORDS).view(np.int64)
    state[: Launch.START] += 1
    state[Launch.START : Launch.HAS_LOST_TRACK] = state[: Launch.START]
    state[Launch.HAS_LOST_TRACK] = False
    return state


def forget_what_was_heard(state: NDArray[np.int64]) -> None:
    """Prepare a machine's state for another cluster."""
    state[state[Header.HEARD] : state[Header.THREADS]] = 0


def new_state(
    image: KernelImage, race_info: RaceCheckInfo, blocks: int, memory: NDArray[np.uint8]
) -> NDArray[np.int64]:
    threads = blocks * math.prod(image.block)
    keys = len(Key) * max(threads * WARP_SIZE, len(memory) // MBARRIER_BYTES)
    clocks = _GROUPS_FOR_A_LANE * threads + blocks * (BARRIERS_OF_A_BLOCK + race_info.mbarriers)
    sizes = [
        len(Header),
        threads * HEARD_WORDS * race_info.orders_blocks,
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
        threads // blocks * math.prod(image.cluster),
        threads,
        race_info.orders_blocks,
        -1,
        0,
    )
    state[: len(Header)] = *constants, *starts
    return state
