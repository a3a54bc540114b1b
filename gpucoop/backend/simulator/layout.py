"""The records that Python, the scheduler and a simulated kernel share."""

import mmap
import sys
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gpucoop.printf import MAX_REPORTED_VALUES
from gpucoop.target import MOST_WGMMA_COLUMNS, MOST_WGMMA_STEPS, WARP_SIZE

POISON = 0xFF
"""The byte in memory that nothing has written: NaN as any float, and -1 as any integer."""

_UNRESERVED = mmap.MAP_PRIVATE | (0x4000 if sys.platform == "linux" else 0)  # MAP_NORESERVE

PHASE_OFFSET, EXPECTED_OFFSET, AWAITED_OFFSET = 2, 4, 6
"""An mbarrier is four 16-bit numbers: arrivals, phase, the arrivals expected, and bytes / 16."""


class State(IntEnum):
    READY = 0
    WAITING = 1
    DONE = 2


class Event(IntEnum):
    """Why the scheduler has returned to Python."""

    NONE = 0
    FINISHED = 1
    PAUSED = 2
    STUCK = 3
    REPORTED = 4
    CLUSTER_ENDED = 5
    """A cluster that has used TMA or the tensor cores has ended."""


class Product(IntEnum):
    """Where a thread puts the parts of a wgmma, in 32-bit words. Its sums come first.

    For a wait, it puts the sums likewise, and at `WAIT` their number and that of pending products.
    """

    SHAPE = MOST_WGMMA_COLUMNS // 2
    RIGHT = SHAPE + 6
    LEFT = RIGHT + 2 * MOST_WGMMA_STEPS
    WAIT = LEFT + 4 * MOST_WGMMA_STEPS
    WORDS = WAIT + 2


def _words(*names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names]


THREAD = np.dtype(
    [
        *_words("stack", "state", "machine", "site"),
        *_words("awaited"),  # The address of a barrier, or the mask of a warp's sync.
        *_words("index", "lane"),  # Among the running threads, and in the warp.
        *_words("x", "y", "z", "block"),  # `block` counts among the running blocks.
        *_words("shared", "barriers"),  # Its block's memory, and named barriers.
        *_words("cluster_barrier"),
        *_words("polling"),  # One more than the site of a loop that goes round in vain, or 0.
        *_words("arrived"),  # In a warp's first thread: the lanes that wait to sync.
        ("offered", np.int32, WARP_SIZE),  # In a warp's first thread: a word from each lane.
        ("inbox", np.int32, WARP_SIZE),  # What all had offered at this thread's last warp sync.
    ]
)

MACHINE = np.dtype(
    [
        *_words("stack", "event", "kernel", "parameters", "threads", "thread_count"),
        *_words("memory", "memory_bytes"),  # The shared memory of all running blocks.
        *_words("block_bytes"),  # Of one block.
        *_words("grid_x", "grid_y", "grid_z"),
        *_words("cluster", "cluster_count"),  # The running one by order of start, and its limit.
        *_words("first_cluster", "cluster_step"),  # These turn that into its rank in the grid.
        *_words("first", "direction"),  # Where a sweep over the threads starts, and its step.
        *_words("cursor", "progress", "unfinished"),
        *_words("has_worked"),  # Whether a thread has run that was not polling.
        *_words("has_used_async_units"),
        *_words("races", "launch_races"),  # The race checker's two states, or null.
        *_words("reporter"),  # The thread that has filled `values`.
        ("values", np.int64, MAX_REPORTED_VALUES),
    ]
)


def offset_of(record: np.dtype[np.void], field: str) -> int:
    assert record.fields is not None
    return int(record.fields[field][1])


def untouched_bytes(size: int) -> NDArray[np.uint8]:
    """Whole pages of zeros, of which only those that are touched cost anything."""
    return np.frombuffer(mmap.mmap(-1, size or 1, flags=_UNRESERVED), np.uint8)
