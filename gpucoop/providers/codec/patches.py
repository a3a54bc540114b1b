"""Patches the rows that a warp holds, in shared memory, with a lane for each patch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpucoop.builder import control
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.math import clamp
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.providers.codec.rows import Row, indexed, row_at, search
from gpucoop.providers.codec.shares import Share, SharedRows
from gpucoop.target import WARP_SIZE


def candidates(positions: Column, index: Any, share: Share) -> tuple[Value, Value]:
    """The number of the first position that may lie in the share, and how many may."""
    first = share.first + share.begin
    if index is not None:
        low, high = indexed(index, first, share.end - share.begin)
        return low, int32(high - low)
    low, high = (search(positions, None, row)[0] for row in (first, share.first + share.end))
    return low, int32(clamp(high - low, 0, share.size))


class Pending(NamedTuple):
    """Patches on their way. Those of several nodes share one trip through shared memory."""

    patches: trees.Patches
    share: Share
    """In the numbering of the patches."""
    low: Value
    amount: Value
    change: Callable[[Row], Row]
    """What the nodes above their owner do to the rows before they are patched."""
    fetched: Any = None
    """The lane's first patch."""

    @classmethod
    def of(cls, patches: trees.Patches, share: Share, change: Callable[[Row], Row]) -> "Pending":
        share = share.moved(patches.offset)
        return cls(patches, share, *candidates(patches.rows, patches.index, share), change)

    def requested(self) -> "Pending":
        """Asks for the first patches before the rows, so that both arrive together."""
        patches, lane = self.patches, self.share.team.rank()
        none = cast(0, patches.rows.dtype), Row(cast(0, patches.dtype))
        fetched = control.cond(
            lane < self.amount, lambda: _fetch(patches, self.low + lane), lambda: none
        )
        return self._replace(fetched=fetched)


def _fetch(patches: trees.Patches, number: Value) -> tuple[Value, Row]:
    return row_at(patches.rows, number).value, row_at(patches.values, number)


def patched(
    rows: list[Row], pending: list[Pending], share: Share, *, sets_nulls: bool
) -> list[Row]:
    """The rows with the patches applied, in order."""
    slots = SharedRows(share, rows[0].value.dtype, has_nulls=sets_nulls)
    slots.write(rows)
    for each in pending:
        share.team.sync()
        _scatter(each, slots)
    share.team.sync()
    if sets_nulls:
        return slots.read()
    return [Row(new.value, old.is_valid) for old, new in zip(rows, slots.read(), strict=True)]


@func
def _scatter(pending: Pending, slots: SharedRows) -> None:
    share, (position, row) = pending.share, pending.fetched
    number = share.team.rank_as(int32)
    while number < pending.amount:
        place = uint32(position) - uint32(share.first)
        if place < share.size:
            slots[place] = pending.change(row)
        number += WARP_SIZE
        if number < pending.amount:
            position, row = _fetch(pending.patches, pending.low + number)
