"""Top-k by radix selection: from the highest digit down, keep the bin that holds the k-th key."""

import operator
from functools import reduce
from typing import NamedTuple

from gpucoop.builder import atomic, dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.coop.keys import sort_key
from gpucoop.builder.coop.scan import exclusive_sum
from gpucoop.builder.coop.scratch import even_if_unwritten, scratch_array
from gpucoop.builder.dtypes import DType, int32, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast, number_of
from gpucoop.dialects.coop.sorts import TopKOp
from gpucoop.providers.collective import CollectiveProvider, columns_of, items_of, slot_bytes
from gpucoop.providers.sorts.base import digit_bits, valid_count
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, padded

_FOUND = 4
"""A vector with a digit, and the search that is left among the keys that have it."""


class _Search(NamedTuple):
    wanted: Value
    """How many of the candidates belong to the result."""
    candidates: Value


class _Standing(NamedTuple):
    """How the caller's items compare with the k-th best, after the search by some fields."""

    items: list[tuple[Value, Value, Value]]
    """For each: whether the earlier fields made it better, whether they tied, and its last key."""
    low: Value
    high: Value
    """The least and the greatest last key that a candidate can have."""

    def better(self) -> list[Value]:
        return [won | tied & (key < self.low) for won, tied, key in self.items]

    def no_worse(self) -> list[Value]:
        return [won | tied & (key <= self.high) for won, tied, key in self.items]

    def candidates(self) -> list[Value]:
        return [tied & (key - self.low <= self.high - self.low) for _, tied, key in self.items]


class RadixSelect(CollectiveProvider[TopKOp]):
    name = "radix_select"

    def scratch_bytes(self, op: TopKOp) -> int:
        size = op.group_type.size
        moved = max(slot_bytes(size * op.items_per_thread, [each]) for each in op.fields)
        return max(
            moved, sum(padded(count * int32.itemsize) for count in (_bins(size) + 1, _FOUND))
        )

    def results(self, op: TopKOp, group: Group) -> list[list[Value]]:
        valid, count = int32(valid_count(op)), op.items_per_thread
        k, left = math.clamp(number_of(op.k), 0, valid), valid - int32(group.rank() * count)
        search = _Search(int32(k), valid)
        tied: list[Value] = [dtypes.bool(op.valid_items is None or n < left) for n in range(count)]
        won = [dtypes.bool(False)] * count
        for field in columns_of(items_of(op.keys)):
            keys = [sort_key(each, op.descending is not None) for each in field]
            search, low, high = _narrowed(group, search, keys, tied)
            standing = _Standing(list(zip(won, tied, keys, strict=True)), low, high)
            won, tied = standing.better(), standing.candidates()
        kept = _settled(group, search, standing)
        fields = columns_of(items_of([*op.keys, *op.values]))
        first = exclusive_sum(group, _count_of(kept))
        flips = [_flip(field[0].dtype, op) * (n < len(op.keys)) for n, field in enumerate(fields)]
        return [
            _flipped(_packed(group, _flipped(field, flip), kept, first, k), flip)
            for field, flip in zip(fields, flips, strict=True)
        ]


def _flip(dtype: DType, op: TopKOp) -> int:
    """The bits in which an integer differs from its sort key.

    The sort key is moved and then flipped back, so that the integer need not stay in a register.
    """
    if not dtype.is_signed or dtype.is_float:
        return 0
    return dtype.lowest if op.descending is None else dtype.highest


def _flipped(items: list[Value], bits: int) -> list[Value]:
    return [each ^ bits for each in items] if bits else items


@func
def _narrowed(
    group: Group, search: _Search, keys: list[Value], tied: list[Value]
) -> tuple[_Search, Value, Value]:
    """Search by one field. Gives the least and the greatest key that the candidates can have."""
    dtype = dtypes.integer(max(keys[0].dtype.bits, 32), signed=False)
    low, bit, bits = dtype(0), dtype(keys[0].dtype.bits), digit_bits(group.count())
    lanes, span = _lanes_of(group), dtype(keys[0].dtype.highest)
    bins = _bins(group.count())
    counts, found = scratch_array(group, bins + 1, int32), scratch_array(group, _FOUND, int32)
    for number in range(int32(group.rank()), bins + 1, group.count()):
        counts[number] = 0
    group.sync()
    while bit > 0 and 0 < search.wanted < search.candidates:
        bit, span = bit - bits & dtype.bits - 1, span >> bits
        for key, is_tied in zip(keys, tied, strict=True):
            number = dtype(key) - low >> bit
            # The others count into a spare bin, as a branch around an atomic costs more.
            atomic.add(counts, select(is_tied, math.minimum(number, bins), bins), 1)
        group.sync()
        if group.rank() < lanes.count():
            _find_bin(lanes, counts, search.wanted, found)
        group.sync()
        digit, wanted, candidates, _ = found.load(0, _FOUND)
        search, low = _Search(wanted, candidates), low + (dtype(digit) << bit)
    return search, low, low + span


def _bins(size: int) -> int:
    """One for each digit, rounded up so that the lanes of a warp can share them evenly."""
    lanes = min(size, WARP_SIZE)
    share: int = ceil_divide(1 << digit_bits(size), lanes)
    return share * lanes


def _lanes_of(group: Group) -> Group:
    """The members who go through the bins: all, or else the first warp."""
    return group if group.type.size <= WARP_SIZE else PHYSICAL_WARP


@func
def _find_bin(lanes: Group, counts: Array, wanted: Value, found: Array) -> None:
    """Note the bin of the last key that is wanted, and the search within it. Clear the counts."""
    share = (len(counts) - 1) // lanes.count()
    first = int32(lanes.rank() * share)
    own = counts.load(first, share)
    counts.store(first, [0] * share)
    total = reduce(operator.add, own)
    left = wanted - exclusive_sum(lanes, total)
    if 0 < left <= total:
        digit, count = first, own[0]
        for following in list(own)[1:]:
            if left > count:
                digit, left, count = digit + 1, left - count, following
        found.store(0, [digit, left, count, 0])


def _masks(flags: list[Value]) -> list[Value]:
    """The flags as the bits of words."""
    bits = [uint32(flag) << n % 32 for n, flag in enumerate(flags)]
    return [reduce(operator.or_, bits[n : n + 32]) for n in range(0, len(bits), 32)]


@func
def _settled(group: Group, search: _Search, standing: _Standing) -> list[Value]:
    """The masks of the items that are kept. Of more candidates than are wanted, the first are."""
    if search.wanted >= search.candidates:
        return _masks(standing.no_worse())
    tied = _masks(standing.candidates())
    left = search.wanted - exclusive_sum(group, _count_of(tied))
    kept: list[Value] = []
    for better, word in zip(_masks(standing.better()), tied, strict=True):
        while left > 0 and word:
            better, word, left = better | word & -word, word & word - 1, left - 1
        kept = [*kept, better]
    return kept


def _count_of(masks: list[Value]) -> Value:
    return cast(reduce(operator.add, map(math.popcount, masks)), int32)


@func
def _packed(
    group: Group, items: list[Value], kept: list[Value], place: Value, k: Value
) -> list[Value]:
    """A blocked tile that starts with the kept items. The caller's go from `place` on."""
    count = len(items)
    slots = scratch_array(group, group.count() * count, items[0].dtype)
    for n, item in enumerate(items):
        if kept[n // 32] & 1 << n % 32:
            slots[place] = item
            place += 1
    group.sync()
    # Those without a result read what the first member reads, and so meet it in no bank.
    first = select(group.rank() * count < k, group.rank(), 0) * count
    return even_if_unwritten(lambda: list(slots.load(first, count)))
