"""Whether two accesses are ordered, by the times that threads have heard of.

One clock ticks for the whole launch. An access is ordered before a thread if that has heard,
through any chain of barriers, of a time of the accessing thread that is at least as late. A plain
access takes a new tick, and an atomic only the time of its thread's last barrier or fence. So the
atomic that sets a flag releases itself and what came before the fence, but nothing in between.

- Barriers of a whole block or cluster are most common, and cost the same for any size: each thread
  leaves its time in its own record.
- Every other barrier has a vector clock. It spans the thread's warp, or if the kernel has barriers
  of several warps its block, or with multicast its cluster: that is the clock's span.

A fast thread can arrive again before a slow one has left, so every barrier has two phases.
"""

from typing import Any

from gpucoop.backend.simulator.races.releases import Releases
from gpucoop.backend.simulator.races.state import (
    Access,
    Clock,
    Header,
    Heard,
    Key,
    Launch,
    Thread,
    thread_of,
)
from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.target import WARP_SIZE


class Clocks:
    """The clocks as one thread sees them."""

    def __init__(self, state: Array, launch: Array, index: Value, cluster: Value) -> None:
        self.state, self.launch, self.index = state, launch, index
        self.thread: Value = cluster * state[Header.MACHINE_THREADS] + index
        self.clock_span: Value = state[Header.CLOCK_SPAN]
        self.threads: Value = state[Header.BLOCK_THREADS]
        self.record = self._record_of(index)
        self.known = self.record[Thread.WORDS :]
        self.releases = Releases(state, launch, index, self.thread)
        self._notice(cluster)

    def _record_of(self, index: Value) -> Any:
        return self.state[self.state[Header.THREADS] + index * (Thread.WORDS + self.clock_span) :]

    @func
    def _notice(self, cluster: Value) -> None:
        state, record = self.state, self.record
        if state[Header.CLUSTER] != cluster:
            state[Header.CLUSTER], state[Header.START] = cluster, self.tick()
        if record[Thread.TIME] < state[Header.START]:
            record[Thread.TIME] = state[Header.START]
            record[Thread.HAS_FENCED], record[Thread.HAS_READ] = False, False

    def tick(self) -> Value:
        now: Value = self.launch[Launch.NOW] + 1
        self.launch[Launch.NOW] = now
        return now

    def catch_up(self) -> None:
        self.record[Thread.TIME] = self.tick()

    def pass_together(self, level: Value) -> None:
        self.record[level] ^= 1
        self.record[level + 1 + self.record[level]] = self.record[Thread.TIME]
        self.releases.share(heard_at(level))
        self.catch_up()

    @func
    def _clock(self, key: Value) -> Any:
        """The vector clock of a barrier. Should the clocks run out, the last serves all others."""
        state = self.state
        entry = state[Header.CLOCK_OF_KEY] + key
        if state[entry] == 0:
            state[entry] = math.minimum(state[Header.NEXT_CLOCK], state[Header.LAST_CLOCK])
            state[Header.NEXT_CLOCK] += Clock.WORDS + 2 * self.clock_span
        return state[state[entry] :]

    @func
    def arrive(self, key: Value, expected: Value) -> Value:
        """Count an arrival at a barrier, and give its phase."""
        clock = self._clock(key)
        phase: Value = clock[Clock.PHASE]
        self.record[Thread.BARRIER_PHASE] = phase
        clock[Clock.ARRIVALS] += 1
        if clock[Clock.ARRIVALS] >= expected:
            clock[Clock.ARRIVALS], clock[Clock.PHASE] = 0, phase ^ 1
        return phase

    def release(self, key: Value, phase: Integer) -> None:
        self.known[self._place()] = self.record[Thread.TIME]
        self._merge(self._clock(key)[Clock.WORDS + phase * self.clock_span :], self.known)
        self.releases.share(_level_of(key))
        self.catch_up()

    def acquire(self, key: Value, phase: Integer) -> None:
        self._merge(self.known, self._clock(key)[Clock.WORDS + phase * self.clock_span :])
        self.releases.learn(_level_of(key))

    @func
    def _merge(self, into: Array, other: Array) -> None:
        for n in range(self.clock_span):
            into[n] = math.maximum(into[n], other[n])

    def _rank(self) -> Value:
        return self.index % self.threads

    def _place(self) -> Value:
        """This thread's place in a vector clock."""
        spans_cluster = self.clock_span == self.state[Header.CLUSTER_THREADS]
        return select(spans_cluster, self.index, self._rank()) % self.clock_span

    def is_in_block(self, accessor: Value) -> Value:
        place = thread_of(accessor) - (self.thread - self._rank())
        return (place >= 0) & (place < self.threads)

    def is_in_warp(self, accessor: Value) -> Value:
        return thread_of(accessor) // WARP_SIZE == self.thread // WARP_SIZE

    @func
    def is_ordered(self, time: Value, accessor: Value, start: Value) -> Condition:
        """Whether an access is ordered before this thread. One from before `start` always is."""
        other = thread_of(accessor)
        if time < start or other == self.thread:
            return True
        index = other - (self.thread - self.index)
        is_running = 0 <= index < self.state[Header.MACHINE_THREADS]
        if is_running and self._has_passed(Thread.CLUSTER, index, time):
            return True
        place = index - (self.index - self._place())
        is_known = 0 <= place < self.clock_span and time <= self.known[place]
        if self.is_in_block(accessor):
            return is_known or self._has_passed(Thread.BLOCK, index, time)
        return is_known or self.releases.has_acquired(other, time, accessor & Access.ATOMIC != 0)

    def _has_passed(self, level: int, index: Value, time: Value) -> Value:
        arrival: Value = self._record_of(index)[level + 1 + self.record[level]]
        return time <= arrival


def heard_at(level: Value) -> Value:
    """The `Heard` word of a barrier of all, whose level is `Thread.BLOCK` or `Thread.CLUSTER`."""
    return select(level == Thread.BLOCK, Heard.BLOCK, Heard.CLUSTER)


def _level_of(key: Value) -> Value:
    return select(key % len(Key) == Key.LANES, Heard.WARP, Heard.BLOCK)
