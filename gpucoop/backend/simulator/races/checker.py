"""The race checker, in the kernel language. It is compiled for the processor, once.

A granule of memory remembers its last write, and two of the reads or atomics since, from different
blocks or warps if there are such. So each report is a true race, but a few races go unreported.
"""

from enum import auto
from typing import Any

from gpucoop.backend.simulator.races.clocks import Clocks, heard_at
from gpucoop.backend.simulator.races.state import (
    CHUNK_BITS,
    MOST_CHUNKS,
    THREAD_SHIFT,
    Access,
    Header,
    Heard,
    Launch,
    Numbered,
    Shadow,
    Thread,
)
from gpucoop.builder import math
from gpucoop.builder.arrays import Array, array_at
from gpucoop.builder.dtypes import int64, uint8, uint64
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Value, cast

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_TABLE_BITS = MOST_CHUNKS.bit_length()


class Action(Numbered):
    """What a kernel tells the checker. Each takes up to five operands."""

    ACCESS = auto()
    """A read or a write: its address, its size, an `accessor` without the thread, the logarithm of
    its element's size, and the address of what it stores or 0."""
    PASS = auto()
    """A barrier of all, whose level is `Thread.BLOCK` or `Thread.CLUSTER`."""
    PASSED = auto()
    """The end of the wait there."""
    ARRIVE = auto()
    """An arrival at a barrier, with its key and the number of threads that it waits for."""
    LEAVE = auto()
    """The end of the wait at the barrier with this key."""
    RELEASE = auto()
    """An arrival at an mbarrier, with its key and phase."""
    ACQUIRE = auto()
    """A wait at an mbarrier, with its key and phase."""
    FENCE = auto()
    """A fence: the key of the block's fences, 0, and its `Access` flags."""
    ATOMIC = auto()
    """The order of an atomic: that same key, its address, its flags, and its element's size."""
    PASSED_GRID = auto()
    """The end of the wait at a barrier of the grid, which acquires all that was released."""


@func
def check_races(
    state: Array, launch: Array, index: Value, cluster: Value, action: Value, *operands: Value
) -> None:
    own, (a, b, flags, bits, _) = Clocks(state, launch, index, cluster), operands
    if action == Action.ACCESS:
        _access(own, *operands)
    elif action == Action.ATOMIC:
        _atomic(own, a, b, flags, bits)
    elif action == Action.PASSED:
        own.releases.learn(heard_at(a))
    elif action == Action.PASSED_GRID:
        own.releases.raise_to(Heard.ACQUIRED, launch[Launch.NOW])
    else:
        own.catch_up()
        _synchronize(own, action, a, b, flags)


@func
def _synchronize(own: Clocks, action: Value, a: Value, b: Value, flags: Value) -> None:
    if action == Action.PASS:
        own.pass_together(a)
    elif action == Action.FENCE:
        _fence(own, a, flags)
    elif action == Action.ARRIVE or action == Action.RELEASE:
        own.release(a, own.arrive(a, b) if action == Action.ARRIVE else b)
    else:
        own.acquire(a, own.record[Thread.BARRIER_PHASE] if action == Action.LEAVE else b)


@func
def _fence(own: Clocks, key: Value, flags: Value) -> None:
    releases = own.releases
    is_wide = releases.are_tracked & (flags & Access.NARROW == 0)
    if flags & Access.ACQUIRES:
        if own.record[Thread.HAS_READ]:
            own.acquire(key, 0)
        own.record[Thread.HAS_READ] = False
        if is_wide:
            releases.raise_to(Heard.ACQUIRED, releases.heard[Heard.SEEN])
    if flags & Access.RELEASES:
        own.record[Thread.HAS_FENCED] = True
        if is_wide:
            releases.raise_to(Heard.FENCED, releases.record())


@func
def _atomic(own: Clocks, key: Value, address: Value, flags: Value, bits: Value) -> None:
    """Within a block it is not followed which atomic sees which: each sees all of the block's."""
    if flags & Access.RELEASES:
        own.catch_up()
    if flags & Access.ACQUIRES:
        own.acquire(key, 0)
    if own.releases.are_tracked and flags & (Access.GLOBAL | Access.NARROW) == Access.GLOBAL:
        _carry_release(own, _global_shadow(own.launch, address, bits), flags)
    if flags & Access.RELEASES or (flags & Access.WRITES and own.record[Thread.HAS_FENCED]):
        own.record[Thread.HAS_FENCED] = False
        own.release(key, 0)
    own.record[Thread.HAS_READ] |= flags & Access.READS


@func
def _carry_release(own: Clocks, place: Value, flags: Value) -> None:
    """An atomic in global memory sees the latest release left there, and leaves its own."""
    releases, launch = own.releases, own.launch
    if place == 0:
        launch[Launch.HAS_LOST_TRACK] = True
        return
    latest = launch[place + Shadow.RELEASED]
    if flags & Access.READS:
        releases.raise_to(Heard.ACQUIRED if flags & Access.ACQUIRES else Heard.SEEN, latest)
    if flags & Access.WRITES:
        carried = releases.record() if flags & Access.RELEASES else releases.heard[Heard.FENCED]
        launch[place + Shadow.RELEASED] = math.maximum(latest, carried)


@func
def _global_shadow(launch: Array, address: Value, bits: Value) -> Value:
    """Where the shadow of an element of global memory is; 0 if there is no more room."""
    key = address >> bits + CHUNK_BITS << 2 | bits
    slot = int64(uint64(key) * _GOLDEN_RATIO >> 64 - _TABLE_BITS)
    while True:
        entry = launch[Launch.CHUNK_TABLE + 2 * slot :]
        if entry[1] < launch[Launch.FIRST_CHUNK]:
            if launch[Launch.CHUNKS] - launch[Launch.FIRST_CHUNK] == MOST_CHUNKS:
                return cast(0, int64)
            entry[0], entry[1] = key, launch[Launch.CHUNKS]
            launch[Launch.CHUNKS] += 1
        if entry[0] == key:
            first: Value = entry[1] - launch[Launch.FIRST_CHUNK] << CHUNK_BITS
            return (
                Launch.SHADOW + (first + (address >> bits & (1 << CHUNK_BITS) - 1)) * Shadow.WORDS
            )
        slot = slot + 1 & (1 << _TABLE_BITS) - 1


@func
def _access(
    own: Clocks, address: Value, size: Value, accessor: Value, bits: Value, stored: Value
) -> None:
    state, is_global = own.state, accessor & Access.GLOBAL != 0
    accessor = accessor | own.thread << THREAD_SHIFT
    bits = bits if is_global else state[Header.GRANULE_BITS]
    start: Value = own.launch[Launch.START] if is_global else state[Header.START]
    date: Value = own.record[Thread.TIME] if accessor & Access.ATOMIC else own.tick()
    for granule in range(address >> bits, (address + size - 1 >> bits) + 1):
        byte = granule << bits
        if is_global:
            place = _global_shadow(own.launch, byte, bits)
        else:
            place = state[Header.SHADOW] + (byte - state[Header.MEMORY] >> bits) * Shadow.WORDS
        if place:
            shadow = (own.launch if is_global else state)[place:]
            repeats = (
                stored != 0
                and shadow[Shadow.WRITE] >= start
                and _is_same(byte, stored + byte - address, 1 << bits)
            )
            _Granule(own, shadow, byte, start).access(accessor, date, repeats)


@func
def _is_same(first: Value, second: Value, size: Value) -> Condition:
    left, right = array_at(first, size, uint8), array_at(second, size, uint8)
    is_same: Condition = True
    for n in range(size):
        is_same &= left[n] == right[n]
    return is_same


class _Granule:
    def __init__(self, own: Clocks, shadow: Any, address: Value, start: Value) -> None:
        self.own, self.shadow, self.address, self.start = own, shadow, address, start

    def _is_stale(self, entry: int) -> Condition:
        """Whether an entry is from before `start`. Most are, and the clocks take longer."""
        is_stale: Condition = self.shadow[entry] < self.start
        return is_stale

    def _is_ordered(self, entry: Any) -> Condition:
        holds: Condition = self.own.is_ordered(*self.shadow.load(entry, 2), self.start)
        return holds

    @func
    def access(self, accessor: Value, date: Value, repeats: Condition) -> None:
        """Check an access, and remember it. `repeats` says that it stores what was last written."""
        shadow, is_written = self.shadow, self.shadow[Shadow.WRITE] >= self.start
        excuses = Access.READS | Access.MAY_BE_UNWRITTEN | Access.GLOBAL
        check(
            is_written or accessor & excuses != Access.READS, self.address, accessor, accessor * 0
        )
        if repeats and self._was_stored_beside():
            if not self._is_ordered(Shadow.WRITE):  # It still races with a store of another value.
                self._remember(shadow[Shadow.WRITE], shadow[Shadow.WRITE + 1] | Access.REPEATED)
            shadow.store(Shadow.WRITE, [date, accessor | Access.REPEATED])
            return
        for entry in (Shadow.WRITE, Shadow.LATEST, Shadow.EARLIER):
            other = shadow[entry + 1]
            is_safe = (
                self._is_stale(entry)
                or not self._conflict(accessor, other)
                or self._is_ordered(entry)
            )
            check(is_safe, self.address, accessor, other)
        is_write = accessor & Access.WRITES != 0 and (
            accessor & Access.ATOMIC == 0 or not is_written
        )
        if is_write:
            shadow.store(Shadow.WRITE, [date, accessor])
        else:
            self._remember(date, accessor)

    @func
    def _remember(self, date: Value, accessor: Value) -> None:
        if self._is_worth_keeping():
            self.shadow.store(Shadow.EARLIER, self.shadow.load(Shadow.LATEST, 2))
        self.shadow.store(Shadow.LATEST, [date, accessor])

    @func
    def _was_stored_beside(self) -> Condition:
        """Whether the last write was a plain store that is not ordered before this thread."""
        last = self.shadow[Shadow.WRITE + 1]
        if last & Access.ATOMIC:
            return False
        return last & Access.REPEATED != 0 or not self._is_ordered(Shadow.WRITE)

    @func
    def _conflict(self, accessor: Value, other: Value) -> Condition:
        is_in_scope = ((accessor | other) & Access.NARROW == 0) | self.own.is_in_block(other)
        if accessor & other & Access.ATOMIC and is_in_scope:
            return False
        writes = accessor & Access.WRITES != 0
        return writes or other & (Access.WRITES | Access.REPEATED) == Access.WRITES

    @func
    def _is_worth_keeping(self) -> Condition:
        """Whether the latest read is to replace the earlier one."""
        if self._is_stale(Shadow.LATEST) or self._is_ordered(Shadow.LATEST):
            return False
        own, latest = self.own, self.shadow[Shadow.LATEST + 1]
        is_nearer: Condition = own.is_in_warp(latest) or (
            own.is_in_block(latest) and not own.is_in_block(self.shadow[Shadow.EARLIER + 1])
        )
        return not is_nearer or self._is_ordered(Shadow.EARLIER)
