"""Radix sort from the lowest digit up: rank the keys, move them through shared memory, repeat."""

from abc import abstractmethod

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.geometry import item_numbers
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.keys import digit_of, sort_key
from gpucoop.builder.coop.sorts import rank_digits
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, number_of
from gpucoop.dialects.coop.sorts import RadixSortOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.sorts.base import SortProvider, digit_bits
from gpucoop.providers.sorts.ranks import relaid, scattered


class _RadixSort(SortProvider[RadixSortOp]):
    """Its name is that of the provider that ranks."""

    is_warp_striped: bool

    @abstractmethod
    def digit_bits(self, op: RadixSortOp) -> int: ...

    @func
    def sort(
        self, op: RadixSortOp, group: Group, items: list[Payload], valid: Integer
    ) -> list[Payload]:
        bits, count, is_striped = self.digit_bits(op), len(items), self.is_warp_striped
        numbers, end = item_numbers(group, count, is_striped), number_of(op.end_bit)
        items = relaid(group, items, to_striped=True) if is_striped else items
        begin = number_of(op.begin_bit)
        # The last pass makes the tile blocked, so there is one even for no bits.
        for bit in range(begin, math.maximum(end, begin + 1), bits):
            keys = [sort_key(item[0], op.descending is not None) for item in items]
            digits = [digit_of(key, bit, math.minimum(end - bit, bits)) for key in keys]
            if op.valid_items is not None:  # With the last digit, the other items stay last.
                digits = [
                    select(n < valid, x, (1 << bits) - 1)
                    for n, x in zip(numbers, digits, strict=True)
                ]
            ranks = rank_digits(group, digits, bits, is_striped, self.name)[0]
            slots = scattered(group, items, ranks)
            if is_striped and bit + bits < end:
                items = [slots[n] for n in numbers]
            else:
                items = slots.load(group.rank() * count, count)
        return items


class SortByMatch(_RadixSort):
    name, is_warp_striped = "match", True

    def digit_bits(self, op: RadixSortOp) -> int:
        return digit_bits(op.group_type.size)


class SortByCounters(_RadixSort):
    name, is_warp_striped = "counters", False

    def digit_bits(self, op: RadixSortOp) -> int:
        return 4
