"""Whether accesses of different blocks are ordered, by a release and an acquire.

A vector clock for a whole grid would be far too large. So a thread remembers only the time of the
latest release that it has acquired, and is taken to have acquired all earlier ones too. Each
release is recorded with how much of its cluster's work it covers. This errs only towards order.
"""

from typing import Any

from gpucoop.backend.simulator.races.state import (
    HEARD_WORDS,
    MOST_RELEASES,
    RELEASE_LISTS,
    Header,
    Heard,
    Launch,
    Release,
)
from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.target import WARP_SIZE


class Releases:
    """The releases of a launch as one thread sees them."""

    def __init__(self, state: Array, launch: Array, index: Value, thread: Value) -> None:
        # `index` counts within the machine, and `thread` within the launch.
        self.state, self.launch, self.index, self.thread = state, launch, index, thread
        self.are_tracked: Value = state[Header.ORDERS_BLOCKS] != 0
        self.heard = self._heard_by(index)

    def _heard_by(self, index: Value) -> Any:
        return self.state[self.state[Header.HEARD] + index * HEARD_WORDS :]

    def _first_of(self, level: Integer, thread: Value) -> Value:
        """The first thread of the cluster, the block or the warp that holds a thread."""
        block, cluster = self.state[Header.BLOCK_THREADS], self.state[Header.CLUSTER_THREADS]
        rank: Value = thread % select(level == Heard.CLUSTER, cluster, block)
        return thread - select(level == Heard.WARP, rank % WARP_SIZE, rank)

    def _pool(self, level: Integer) -> Any:
        return self._heard_by(self._first_of(level, self.index))[(level + 1) * len(Heard) :]

    @func
    def share(self, level: Integer) -> None:
        """Arrive at a barrier that joins threads of the cluster, the block or the warp."""
        if self.are_tracked:
            pool = self._pool(level)
            for n in range(len(Heard)):
                is_reached = level <= n <= Heard.WARP
                pool[n] = (
                    self.launch[Launch.NOW] if is_reached else math.maximum(pool[n], self.heard[n])
                )

    @func
    def learn(self, level: Integer) -> None:
        if self.are_tracked:
            pool = self._pool(level)
            for n in range(len(Heard)):
                self.raise_to(n, pool[n])

    def raise_to(self, word: Integer, time: Value) -> None:
        self.heard[word] = math.maximum(self.heard[word], time)

    @func
    def record(self) -> Value:
        """Release what is ordered before this thread, and give the time of that."""
        launch = self.launch
        now: Value = launch[Launch.NOW]
        if launch[Launch.RELEASES] - launch[Launch.FIRST_RELEASE] == MOST_RELEASES:
            launch[Launch.HAS_LOST_TRACK] = True
            return now
        head, number = self._list_of(self.thread), launch[Launch.RELEASES]
        times = self.heard.load(0, Release.TIME)
        self._release(number).store(0, [*times, now, self.thread, launch[head]])
        launch[head], launch[Launch.RELEASES] = number, number + 1
        return now

    def _list_of(self, thread: Value) -> Value:
        cluster: Value = thread // self.state[Header.CLUSTER_THREADS]
        return Launch.LIST_HEADS + cluster % RELEASE_LISTS

    def _release(self, number: Value) -> Any:
        place = number - self.launch[Launch.FIRST_RELEASE]
        return self.launch[Launch.RELEASE_RECORDS + place * len(Release) :]

    @func
    def has_acquired(self, other: Value, time: Value, is_atomic: Value) -> Condition:
        """Whether an access of another block's thread is ordered before this thread."""
        if not self.are_tracked:
            return False
        acquired = self.heard[Heard.ACQUIRED]
        # An atomic may itself be the flag, and then comes after the fence that releases.
        if self.launch[Launch.HAS_LOST_TRACK] or (
            is_atomic and acquired >= self.launch[Launch.START]
        ):
            return True
        number = self.launch[self._list_of(other)]
        while number >= self.launch[Launch.FIRST_RELEASE]:
            release = self._release(number)
            if release[Release.TIME] < time:
                break
            if release[Release.TIME] <= acquired and self._covers(release, other, time):
                return True
            number = release[Release.PREVIOUS]
        return False

    @func
    def _covers(self, release: Array, other: Value, time: Value) -> Condition:
        thread = release[Release.THREAD]
        return thread == other or any(
            time <= release[level] and self._first_of(level, thread) == self._first_of(level, other)
            for level in (Heard.CLUSTER, Heard.BLOCK, Heard.WARP)
        )
