"""Patches the rows that a warp holds, in shared memory, with a lane for each patch."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpucoop.builder import control, math
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.providers.codec.rows import Row, indexed, row_at, search
from gpucoop.providers.codec.shares import Share, SharedRows
from gpucoop.target import WARP_SIZE


def candidates(positions: Column, index: Any, share: Share) -> tuple[Value, Value]:
    """The number of the first position that may lie in the share, and how many may."""
    first, last = share.first + share.begin, share.first + (share.end - 1)
    if index is not None:
        low = indexed(index, first)
        return low, int32(indexed(index, last, 1) - low)
    low, high = (search(positions, None, row)[0] for row in (first, last + 1))
    return low, int32(math.minimum(math.maximum(high - low, 0), share.size))


class Pending(NamedTuple):
    """Patches on their way. Those of several nodes share one trip through shared memory."""

    patches: trees.Patches
    share: Share
    """In the numbering of the patches."""
    low: Value
    amount: Value
    fetched: tuple[Value, Row]
    """The lane's first patch, asked for early so that it arrives with the rows themselves."""
    change: Callable[[Row], Row] = lambda row: row
    """What the nodes above have done to the rows since."""

    @classmethod
    def of(cls, patches: trees.Patches, share: Share) -> "Pending":
        share, lane = share.moved(patches.offset), share.team.rank()
        low, count = candidates(patches.rows, patches.index, share)
        none = cast(0, patches.rows.dtype), Row(cast(0, patches.dtype))
        fetched = control.cond(lane < count, lambda: _fetch(patches, low + lane), lambda: none)
        return cls(patches, share, low, count, fetched)

    def then(self, change: Callable[[Row], Row]) -> "Pending":
        return self._replace(change=lambda row: change(self.change(row)))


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
    found = slots.read()
    return (
        found
        if sets_nulls
        else [old._replace(value=new.value) for old, new in zip(rows, found, strict=True)]
    )


@func
def _scatter(pending: Pending, slots: SharedRows) -> None:
    share, number, (position, row) = pending.share, pending.share.team.rank(), pending.fetched
    while number < pending.amount:
        place = uint32(position) - uint32(share.first)
        if place < share.size:
            slots[place] = pending.change(row)
        number += WARP_SIZE
        if number < pending.amount:
            position, row = _fetch(pending.patches, pending.low + number)
