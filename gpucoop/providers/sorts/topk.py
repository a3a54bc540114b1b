"""Top-k by radix selection: from the highest digit down, keep the bin that holds the k-th key."""

from typing import NamedTuple

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.counts import histogram
from gpucoop.builder.coop.geometry import item_numbers
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.keys import digit_of, sort_key
from gpucoop.builder.coop.moves import exchange
from gpucoop.builder.coop.scan import exclusive_sum
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.coop.sorts import TopKOp
from gpucoop.providers.collective import CollectiveProvider, columns_of, items_of, slot_bytes
from gpucoop.providers.sorts.base import digit_bits, valid_count


class _Search(NamedTuple):
    wanted: Value
    """How many of the candidates belong to the result."""
    candidates: Value


class RadixSelect(CollectiveProvider[TopKOp]):
    name = "radix_select"

    def scratch_bytes(self, op: TopKOp) -> int:
        size = op.group_type.size
        moved = max(slot_bytes(size * op.items_per_thread, [each]) for each in op.fields)
        return max(moved, 4 << digit_bits(size))

    def results(self, op: TopKOp, group: Group) -> list[list[Value]]:
        valid, numbers = valid_count(op), item_numbers(group, op.items_per_thread)
        search = _Search(math.clamp(number_of(op.k), 0, int32(valid)), int32(valid))
        tied: list[Value] = [dtypes.bool(op.valid_items is None or n < valid) for n in numbers]
        won = [dtypes.bool(False)] * len(tied)
        for field in columns_of(items_of(op.keys)):
            keys = [sort_key(each, op.descending is not None) for each in field]
            search, known, bound = _narrowed(group, search, keys, tied)
            won = [a | b & (key & known < bound) for a, b, key in zip(won, tied, keys, strict=True)]
            tied = [b & (key & known == bound) for b, key in zip(tied, keys, strict=True)]
        places = _places(group, won, tied, search.wanted)
        return [
            list(exchange(group, column, "scatter_to_blocked", ranks=places))
            for column in columns_of(items_of([*op.keys, *op.values]))
        ]


@func
def _narrowed(
    group: Group, search: _Search, keys: list[Value], tied: list[Value]
) -> tuple[_Search, Value, Value]:
    """Search by one field. Gives a mask of the highest bits, and those bits of the k-th key."""
    dtype, bits = keys[0].dtype, digit_bits(group.count())
    known, bound, bit = dtype(0), dtype(0), int32(dtype.bits)
    while bit > 0 and 0 < search.wanted < search.candidates:
        bit -= bits
        digits = [
            select(is_tied & (key & known == bound), digit_of(key, bit, bits), -1)
            for key, is_tied in zip(keys, tied, strict=True)
        ]
        digit, search = _bin_of(group, digits, 1 << bits, search.wanted)
        known = known | dtype((1 << bits) - 1) << dtype(bit)
        bound = bound | dtype(digit) << dtype(bit)
    return search, known, bound


@func
def _bin_of(group: Group, digits: list[Value], bins: int, wanted: Value) -> tuple[Value, _Search]:
    """The digit of the last key that is wanted, and the search that is left among those with it."""
    counts = histogram(group, digits, bins=bins)
    starts, found = exclusive_sum(group, counts), scratch_array(group, 4, int32)
    for digit, start, count in zip(item_numbers(group, len(counts)), starts, counts, strict=True):
        if start < wanted <= start + count:
            found.store(0, [digit, wanted - start, count, 0])
    group.sync()
    digit, left, candidates, _ = found.load(0, 4)
    return digit, _Search(left, candidates)


def _places(group: Group, won: list[Value], tied: list[Value], wanted: Value) -> list[Value]:
    """Where each item goes, or -1. The earliest of the tied ones fill what is still wanted."""
    flags = (ThreadData.of([int32(each) for each in column]) for column in (won, tied))
    winners, ties = exclusive_sum(group, tuple(flags))
    return [
        select(
            won[n] | tied[n] & (ties[n] < wanted), winners[n] + math.minimum(ties[n], wanted), -1
        )
        for n in range(len(won))
    ]
