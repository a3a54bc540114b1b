"""What the sorts share: their values, which go along with the keys."""

from abc import abstractmethod
from typing import TypeVar

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.geometry import item_numbers
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import Slots
from gpucoop.builder.dtypes import int32
from gpucoop.builder.values import Integer, Value, number_of
from gpucoop.dialects.coop.sorts import MOST_RADIX_BITS, KeyedOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.collective import (
    CollectiveProvider,
    columns_of,
    items_of,
    scratch_like,
    slot_bytes,
)
from gpucoop.target import WARP_SIZE, padded

OpType = TypeVar("OpType", bound=KeyedOp)


class SortProvider(CollectiveProvider[OpType]):
    """One field of values moves with its key. Several stay behind, and are fetched at the end."""

    @abstractmethod
    def sort(self, op: OpType, group: Group, items: list[Payload], valid: Integer) -> list[Payload]:
        """Sort a blocked tile of payloads, which start with the key."""

    def scratch_bytes(self, op: OpType) -> int:
        count = (op.group_type.size + 1) * op.items_per_thread + 1
        if len(op.values) <= 1:
            return slot_bytes(count, [*op.keys, *op.values])
        return max(slot_bytes(count, op.keys) + padded(4 * count), slot_bytes(count, op.values))

    def results(self, op: OpType, group: Group) -> list[list[Value]]:
        valid = valid_count(op)
        if len(op.values) <= 1:
            return columns_of(self.sort(op, group, items_of([*op.keys, *op.values]), valid))
        numbers = item_numbers(group, op.items_per_thread)
        items = [(*key, int32(n)) for key, n in zip(items_of(op.keys), numbers, strict=True)]
        *keys, origins = columns_of(self.sort(op, group, items, valid))
        slots = blocked_slots(group, items_of(op.values))
        if isinstance(valid, Value):  # What is past the valid items may be anything.
            origins = [select(n < valid, at, 0) for n, at in zip(numbers, origins, strict=True)]
        return keys + columns_of([slots[each] for each in origins])


def valid_count(op: KeyedOp) -> Integer:
    size = op.group_type.size * op.items_per_thread
    return size if op.valid_items is None else math.clamp(number_of(op.valid_items), 0, size)


def blocked_slots(group: Group, items: list[Payload], spare: int = 0) -> Slots:
    """A blocked tile in shared memory, for all members to read."""
    slots = scratch_like(group, group.count() * len(items) + spare, items[0])
    slots.store(group.rank() * len(items), items)
    group.sync()
    return slots


def digit_bits(group_size: int) -> int:
    """The widest digit for whose values a group has few counters a member."""
    return MOST_RADIX_BITS if group_size >= 2 * WARP_SIZE else 4 if group_size >= 4 else 2
