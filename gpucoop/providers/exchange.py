"""The provider of `coop.exchange`: through shared memory, with wide blocked accesses."""

import math
from functools import partial
from typing import TypeVar

from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import even_if_unwritten, scratch_array
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.builder.vectors import from_vector, to_vector
from gpucoop.dialects import types
from gpucoop.dialects.coop.moves import ExchangeOp
from gpucoop.dialects.kernel import enclosing_kernel
from gpucoop.providers.provider import Needs, Provider
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES, Target, padded

Slot = TypeVar("Slot", Value, int)


def by_preference(op: ExchangeOp) -> list[Provider[ExchangeOp]]:
    return [Shared()]


class _Tile:
    """The group's items in shared memory, with lines padded where threads would meet in a bank."""

    def __init__(self, op: ExchangeOp) -> None:
        self.group, self.items = Group(op.group_type), types.length_of(op.items.type)
        self.dtype = dtypes.from_ir(types.element_of(op.items.type))
        self.vector = math.gcd(self.items, WIDEST_ACCESS_BYTES // self.dtype.itemsize)
        self._line = LINE_BYTES // self.dtype.itemsize
        self._padding = 0 if self.items // self.vector % 2 else self.vector
        self.slots = self.slot(op.group_type.size * self.items - 1) + 1

    def slot(self, number: Slot) -> Slot:
        return number + number // self._line * self._padding

    def blocked(self) -> list[Value]:
        """The slot of each of the caller's vectors."""
        first = self.group.rank() * self.items
        return [self.slot(first + item) for item in range(0, self.items, self.vector)]

    def striped(self) -> list[Value]:
        """The slot of each striped item. Lines are added last, to keep the offsets constant."""
        rank, size = self.group.rank(), self.group.count()
        distances = [
            (each % self._line, each - each % self._line)
            for each in range(0, self.items * size, size)
        ]
        return [self.slot(rank + within) + self.slot(lines) for within, lines in distances]


class Shared(Provider[ExchangeOp]):
    name = "shared"

    def why_unsupported(self, op: ExchangeOp, target: Target) -> str | None:
        return None

    def needs(self, op: ExchangeOp) -> Needs:
        tile, groups = _Tile(op), op.group_type.count_in_block(enclosing_kernel(op).threads)
        return Needs(groups * padded(tile.slots * tile.dtype.itemsize), op.group_type)

    def emit(self, op: ExchangeOp, target: Target) -> list[SSAValue]:
        tile = _Tile(op)
        if op.ranks is None and 1 in (tile.items, op.group_type.size):
            return [op.items]
        items = from_vector(op.items, tile.dtype)
        ranks = None if op.ranks is None else from_vector(op.ranks, dtypes.int32)
        is_member, to_blocked = tile.group.is_member(), op.order.data == "blocked"
        moved = control.cond(
            is_member, lambda: _exchange(tile, items, ranks, to_blocked), lambda: items
        )
        return [to_vector(moved)]


@func
def _exchange(
    tile: _Tile, items: list[Value], ranks: list[Value] | None, to_blocked: bool
) -> list[Value]:
    slots, vector = scratch_array(tile.group, tile.slots, tile.dtype), tile.vector
    if ranks is not None:
        for rank, item in zip(ranks, items, strict=True):
            if dtypes.uint32(rank) < tile.group.count() * tile.items:
                slots[tile.slot(rank)] = item
    elif to_blocked:
        for slot, item in zip(tile.striped(), items, strict=True):
            slots[slot] = item
    else:
        for number, slot in enumerate(tile.blocked()):
            slots.store(slot, items[number * vector : (number + 1) * vector])
    tile.group.sync()
    read = partial(_read, tile, slots, to_blocked)
    return read() if ranks is None else even_if_unwritten(read)


def _read(tile: _Tile, slots: Array, to_blocked: bool) -> list[Value]:
    if to_blocked:
        return [item for slot in tile.blocked() for item in slots.load(slot, tile.vector)]
    return [slots[slot] for slot in tile.striped()]
