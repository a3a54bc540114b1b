"""The race checker, in the kernel language. It is compiled for the processor, once.

Each thread has a time, which goes up whenever it arrives at a barrier. An access is ordered before
a thread if that has heard, through any chain of barriers, of a time at least as late as the access.
A plain access is dated one tick ahead, and only a barrier or a fence catches up with it. So the
atomic that sets a flag releases itself and what came before the fence, but nothing in between.

- Barriers of a whole block or cluster are most common, and cost the same for any size: each thread
  leaves its time in its own record.
- Every other barrier has a vector clock. It spans the thread's warp, or if the kernel has barriers
  of several warps its block: that is the clock's span.

A fast thread can arrive again before a slow one has left, so every barrier has two phases.

A granule of memory remembers its last write, and two of the reads or atomics since, from different
warps if there are such. So each report is a true race, but a few races go unreported.
"""

from enum import auto
from typing import Any

from gpucoop.backend.simulator.races.state import (
    SITE_SHIFT,
    THREAD_SHIFT,
    Access,
    Clock,
    Header,
    Numbered,
    Shadow,
    Thread,
)
from gpucoop.builder import math
from gpucoop.builder.arrays import Array
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.target import WARP_SIZE

_TICK_BITS = 32
"""The higher bits of a time count the clusters, so that nothing is cleared between two."""


class Action(Numbered):
    """What a kernel tells the checker. Each takes up to two operands."""

    ACCESS = auto()
    """A read or a write, with its address, its size, and an `accessor` without the thread."""
    PASS = auto()
    """A barrier of all, whose level is `Thread.BLOCK` or `Thread.CLUSTER`."""
    ARRIVE = auto()
    """An arrival at a barrier, with its key and the number of threads that it waits for."""
    LEAVE = auto()
    """The end of the wait at the barrier with this key."""
    RELEASE = auto()
    """An arrival at an mbarrier, with its key and phase."""
    ACQUIRE = auto()
    """A wait at an mbarrier, with its key and phase."""
    FENCE = auto()
    """A fence, with the key of the block's fences."""
    ATOMIC = auto()
    """An atomic, with that same key."""


@func
def check_races(
    state: Array, thread: Value, cluster: Value, action: Value, a: Value, b: Value, accessor: Value
) -> None:
    own = _Checker(state, thread, cluster + 1 << _TICK_BITS)
    own.record[Thread.TIME] = math.maximum(own.record[Thread.TIME], own.start)
    if action != Action.ACCESS and action != Action.ATOMIC:
        own.record[Thread.TIME] += 1
    if action == Action.ACCESS:
        own.access(a - state[Header.MEMORY], b, accessor | thread << THREAD_SHIFT)
    elif action == Action.PASS:
        own.pass_together(a)
    elif action == Action.ARRIVE:
        own.arrive(own.clock(a), b)
    elif action == Action.RELEASE:
        own.release(own.clock(a), b)
    elif action >= Action.FENCE:
        own.signal(own.clock(a), action)
    else:
        own.acquire(own.clock(a), own.record[Thread.BARRIER_PHASE] if action == Action.LEAVE else b)


class _Checker:
    """The checker's state as one thread sees it."""

    def __init__(self, state: Array, thread: Value, start: Value) -> None:
        self.state, self.thread, self.start = state, thread, start
        self.clock_span: Value = state[Header.CLOCK_SPAN]
        self.threads: Value = state[Header.BLOCK_THREADS]
        self.record = self.record_of(thread)
        self.known = self.record[Thread.WORDS :]

    def record_of(self, thread: Value) -> Any:
        return self.state[self.state[Header.THREADS] + thread * (Thread.WORDS + self.clock_span) :]

    @func
    def pass_together(self, level: Value) -> None:
        self.record[level] ^= 1
        self.record[level + 1 + self.record[level]] = self.record[Thread.TIME]
        self.record[Thread.TIME] += 1

    @func
    def clock(self, key: Value) -> Any:
        """The vector clock of a barrier. Should the clocks run out, the last serves all others."""
        state = self.state
        entry = state[Header.CLOCK_OF_KEY] + key
        if state[entry] == 0:
            state[entry] = math.minimum(state[Header.NEXT_CLOCK], state[Header.LAST_CLOCK])
            state[Header.NEXT_CLOCK] += Clock.WORDS + 2 * self.clock_span
        return state[state[entry] :]

    @func
    def arrive(self, clock: Array, expected: Value) -> None:
        self.record[Thread.BARRIER_PHASE] = clock[Clock.PHASE]
        self.release(clock, clock[Clock.PHASE])
        clock[Clock.ARRIVALS] += 1
        if clock[Clock.ARRIVALS] >= expected:
            clock[Clock.ARRIVALS], clock[Clock.PHASE] = 0, clock[Clock.PHASE] ^ 1

    @func
    def release(self, clock: Array, phase: Integer) -> None:
        self.known[self._rank() % self.clock_span] = self.record[Thread.TIME]
        self.record[Thread.TIME] += 1
        self._merge(clock[Clock.WORDS + phase * self.clock_span :], self.known)

    def acquire(self, clock: Array, phase: Integer) -> None:
        self._merge(self.known, clock[Clock.WORDS + phase * self.clock_span :])

    @func
    def signal(self, clock: Array, action: Value) -> None:
        """Note a fence or an atomic. A fence then an atomic release; the reverse order acquires.

        It is not followed which atomic sees which, so each acquires what the whole block released.
        """
        previous, self.record[Thread.SIGNAL] = self.record[Thread.SIGNAL], action
        if previous == Action.FENCE and action == Action.ATOMIC:
            self.release(clock, 0)
        elif previous == Action.ATOMIC and action == Action.FENCE:
            self.acquire(clock, 0)

    @func
    def _merge(self, into: Array, other: Array) -> None:
        for n in range(self.clock_span):
            into[n] = math.maximum(into[n], other[n])

    def _rank(self) -> Value:
        return self.thread % self.threads

    @func
    def access(self, byte: Value, size: Value, accessor: Value) -> None:
        bits = self.state[Header.GRANULE_BITS]
        for granule in range(byte >> bits, (byte + size - 1 >> bits) + 1):
            shadow = self.state[self.state[Header.SHADOW] + granule * Shadow.WORDS :]
            self._access(shadow, granule << bits, accessor)

    @func
    def _access(self, shadow: Array, byte: Value, accessor: Value) -> None:
        is_written = shadow[Shadow.WRITE] >= self.start
        needs_value = accessor & (Access.READS | Access.MAY_BE_UNWRITTEN) == Access.READS
        check(is_written | ~needs_value, byte, accessor, accessor * 0)
        for entry in range(0, Shadow.WORDS, 2):
            time, other = shadow[entry], shadow[entry + 1]
            conflicts = (
                accessor | other
            ) & Access.WRITES != 0 and accessor & other & Access.ATOMIC == 0
            check(not conflicts or self._is_ordered(time, other), byte, accessor, other)
        is_write = accessor & Access.WRITES != 0 and (
            accessor & Access.ATOMIC == 0 or not is_written
        )
        if not is_write and self._is_worth_keeping(shadow):
            shadow.store(Shadow.EARLIER, [shadow[Shadow.LATEST], shadow[Shadow.LATEST + 1]])
        date = self.record[Thread.TIME] + (accessor & Access.ATOMIC == 0)
        shadow.store(Shadow.WRITE if is_write else Shadow.LATEST, [date, accessor])

    @func
    def _is_worth_keeping(self, shadow: Array) -> Condition:
        """Whether the latest read is to replace the earlier one."""
        latest, earlier = (shadow[entry + 1] for entry in (Shadow.LATEST, Shadow.EARLIER))
        if self._is_ordered(shadow[Shadow.LATEST], latest):
            return False
        is_far = _thread_of(latest) // WARP_SIZE != self.thread // WARP_SIZE
        return is_far or self._is_ordered(shadow[Shadow.EARLIER], earlier)

    @func
    def _is_ordered(self, time: Value, accessor: Value) -> Condition:
        other = _thread_of(accessor)
        if time < self.start or other == self.thread:
            return True
        first = self.thread - self._rank()
        if not first <= other < first + self.threads:
            return self._has_passed(Thread.CLUSTER, other, time)
        if self._has_passed(Thread.BLOCK, other, time) or self._has_passed(
            Thread.CLUSTER, other, time
        ):
            return True
        place = other - (self.thread - self._rank() % self.clock_span)
        return 0 <= place < self.clock_span and time <= self.known[place]

    def _has_passed(self, level: int, other: Value, time: Value) -> Value:
        arrival: Value = self.record_of(other)[level + 1 + self.record[level]]
        return time <= arrival


def _thread_of(accessor: Value) -> Value:
    return (accessor & (1 << SITE_SHIFT) - 1) >> THREAD_SHIFT
