"""The providers of `coop.radix_rank`: counters for each thread, or for each warp."""

import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from gpucoop.builder import atomic, instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, ThreadData
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.geometry import item_numbers, warp_mask, warp_width
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.coop.scan import exclusive_sum
from gpucoop.builder.coop.scratch import Slots, scratch_array
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value, cast
from gpucoop.builder.vectors import from_vector
from gpucoop.dialects.coop.groups import tile_length
from gpucoop.dialects.coop.sorts import RadixRankOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.collective import CollectiveProvider, columns_of, scratch_like
from gpucoop.providers.sorts.base import blocked_slots
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, Target, padded

_MOST_BITS_FOR_COUNTERS, _MOST_ITEMS_TO_RAKE = 5, 16
_HALF, _VECTOR = 16, 4


def _digits_of(op: RadixRankOp, group: Group) -> tuple[list[Value], int, list[Value]]:
    """The caller's digits, how many digits there are, and those whose counts it gives."""
    own = item_numbers(group, tile_length(op.starts))
    return from_vector(op.digits, int32), 1 << op.bits.value.data, own


class Counters(CollectiveProvider[RadixRankOp]):
    """Each thread counts its own digits, two to a word, and one scan goes through all counters."""

    name = "counters"

    def why_unsupported(self, op: RadixRankOp, target: Target) -> str | None:
        if op.warp_striped:
            return "it needs a blocked tile"
        if op.bits.value.data > _MOST_BITS_FOR_COUNTERS:
            return f"it takes digits of up to {_MOST_BITS_FOR_COUNTERS} bits"
        is_small = op.group_type.size * tile_length(op.digits) < 1 << _HALF
        return None if is_small else f"its counters have {_HALF} bits"

    def scratch_bytes(self, op: RadixRankOp) -> int:
        return padded(_CounterWords(op).count * uint32.itemsize)

    def results(self, op: RadixRankOp, group: Group) -> list[list[Value]]:
        (digits, bins, own), layout = _digits_of(op, group), _CounterWords(op)
        words, rank = scratch_array(group, layout.count, uint32), group.rank()

        def counter(digit: Value, member: Integer, earlier: Integer = 0) -> Value:
            word = words[layout.word(digit, member)] + earlier
            return cast(word >> layout.shift(digit) & (1 << _HALF) - 1, int32)

        for row in range(layout.rows):
            words[layout.word(row, rank)] = 0
        # No other thread touches these words, but an atomic does not wait for the one before it.
        within = [
            atomic.add(words, layout.word(each, rank), uint32(1) << layout.shift(each))
            for each in digits
        ]
        _scan_halves(group, words, layout)
        starts, ends = (
            [
                select(n < bins, counter(math.minimum(n, bins - 1), 0), group.count() * len(digits))
                for n in each
            ]
            for each in (own, [n + 1 for n in own])
        )
        ranks = [counter(digit, rank, n) for digit, n in zip(digits, within, strict=True)]
        return [ranks, starts, list(map(operator.sub, ends, starts))]


class _CounterWords:
    """A row of words for each of the lower digits, whose high halves are for the upper ones."""

    def __init__(self, op: RadixRankOp) -> None:
        self.rows, self._size = 1 << op.bits.value.data - 1, op.group_type.size
        # In the scan, each thread loads several vectors in a row. Padding keeps their banks apart.
        self._padding = _VECTOR if self.rows > _VECTOR and self._size % WARP_SIZE == 0 else 0
        self.count = self.slot(self.rows * self._size)

    def slot(self, number: Any) -> Any:
        return number + number // WARP_SIZE * self._padding

    def word(self, digit: Integer, member: Integer) -> Any:
        return digit % self.rows * self.slot(self._size) + self.slot(member)

    def shift(self, digit: Value) -> Any:
        return uint32(digit) // self.rows % 2 * _HALF


def _scan_halves(group: Group, words: Array, layout: _CounterWords) -> None:
    """Scan the low halves of all words in place, and then the high halves."""
    group.sync()
    first, total = layout.slot(group.rank() * layout.rows), ThreadData(1)
    before = exclusive_sum(group, words.load(first, layout.rows), aggregate_output=total)
    words.store(first, [each + (total[0] << _HALF) for each in before])
    group.sync()


class Match(CollectiveProvider[RadixRankOp]):
    """The lanes of a warp find who has the same digit, and share that digit's next places."""

    name = "match"

    def scratch_bytes(self, op: RadixRankOp) -> int:
        return padded(ceil_divide(op.group_type.size, WARP_SIZE) * 4 << op.bits.value.data)

    def results(self, op: RadixRankOp, group: Group) -> list[list[Value]]:
        digits, bins, own = _digits_of(op, group)
        if not op.warp_striped:
            digits = columns_of(relaid(group, [(each,) for each in digits], to_striped=True))[0]
        warps = ceil_divide(group.count(), WARP_SIZE)
        counters = scratch_array(group, warps * bins, int32)
        row = group.rank() // WARP_SIZE * bins
        _clear(group, counters, row, bins)
        # With the counts known first, a rank is final at once, and takes one register less.
        for digit in digits:
            atomic.add(counters, row + digit, 1)
        group.sync()
        # So many registers leave room for few blocks, which then gain by the shorter wait.
        algorithm = "warp_scans" if len(digits) > _MOST_ITEMS_TO_RAKE else None
        starts, counts = _scan_counters(group, counters, own, warps, bins, algorithm)
        group.sync()
        ranks = [_take_place(group, counters, row, each, op.bits.value.data) for each in digits]
        if not op.warp_striped:
            ranks = columns_of(relaid(group, [(each,) for each in ranks], to_striped=False))[0]
        return [ranks, starts, counts]


@func
def _clear(group: Group, counters: Array, row: Value, bins: int) -> None:
    for digit in range(group.rank() % WARP_SIZE, bins, warp_width(group)):
        counters[row + digit] = 0
    instructions.warp_barrier(warp_mask(group))


@func
def _take_place(group: Group, counters: Array, row: Value, digit: Value, bits: int) -> Value:
    """The rank of an item of each lane. The counter of its digit moves past them all."""
    mask, lane = warp_mask(group), PHYSICAL_WARP.rank()
    peers = instructions.match(mask, uint32(digit), bits)
    instructions.warp_barrier(mask)
    before: Value = counters[row + digit] + int32(math.popcount(peers & (uint32(1) << lane) - 1))
    instructions.warp_barrier(mask)
    if peers & ~uint32(1) << lane == 0:
        counters[row + digit] = before + 1
    return before


@func
def _scan_counters(
    group: Group, counters: Array, own: list[Value], warps: int, bins: int, algorithm: str | None
) -> tuple[list[Value], list[Value]]:
    """Turn each counter into the place of its warp's first item with that digit."""
    columns = [
        [counters[warp * bins + digit] if digit < bins else int32(0) for warp in unroll(warps)]
        for digit in own
    ]
    counts = [sum(each[1:], each[0]) for each in columns]
    starts = list(exclusive_sum(group, ThreadData.of(counts), algorithm=algorithm))
    for digit, start, column in zip(own, starts, columns, strict=True):
        if digit < bins:
            for warp, place in enumerate(accumulate(column[:-1], initial=start)):
                counters[warp * bins + digit] = place
    return starts, counts


def relaid(group: Group, items: list[Payload], *, to_striped: bool) -> list[Payload]:
    """A blocked tile as a warp-striped one, or the reverse."""
    count = len(items)
    if 1 in (count, group.count()):
        return items
    if to_striped:
        slots = blocked_slots(group, items)
        return [slots[n] for n in item_numbers(group, count, True)]
    return scattered(group, items, item_numbers(group, count, True)).load(
        group.rank() * count, count
    )


def scattered(group: Group, items: list[Payload], places: Sequence[Value]) -> Slots:
    slots = scratch_like(group, group.count() * len(items), items[0])
    for place, item in zip(places, items, strict=True):
        slots[place] = item
    group.sync()
    return slots
