"""Kernels that walk the destination in its own order, a vector or an element at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from gpucoop.builder import host
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer
from gpucoop.dialects.copy import StridedOp
from gpucoop.providers.copy.base import Copy, CopyProvider
from gpucoop.providers.copy.rows import THREADS, Sides, kernel_axes, length_of, locate, split
from gpucoop.providers.provider import Configuration
from gpucoop.rounding import ceil_divide
from gpucoop.strided.layout import Axis
from gpucoop.target import SECTOR_BYTES, WIDEST_ACCESS_BYTES, Target


class Slots(NamedTuple):
    """How each row is cut into slots, of which a thread copies a few."""

    size: int
    """The elements in a slot."""
    per_thread: int
    grain: int = 1
    """The alignment of a row's first slot, in elements. It starts before the row if need be."""


class Vectorized(CopyProvider):
    name = "vectorized"

    def why_cannot_copy(self, copy: Copy) -> str | None:
        if copy.known_axes[-1].destination != 1:
            return "no axis of the destination is known to be contiguous"
        return None

    def slowness(self, copy: Copy) -> str | None:
        if copy.traits.source_run and copy.traits.cell == 1:
            return "the source is contiguous along another axis"
        return "the rows are shorter than a few vectors" if copy.traits.narrow else None

    def configurations(self, op: StridedOp, target: Target) -> list[Configuration]:
        """The numbers of slots for each thread. A cast has more latency to hide."""
        return [{"slots": each} for each in ((2, 1) if Copy(op).casts else (1, 2))]

    def copy(self, copy: Copy) -> None:
        sides = Sides.of(copy)
        if copy.traits.source_run:  # What is aligned then is the runs, and not these rows.
            sides = Sides._make(side._replace(is_aligned=False) for side in sides)
        size = WIDEST_ACCESS_BYTES // copy.itemsize
        # Two slots at most, so that even the shortest rows have no more than two for each element.
        grain = 1 if sides.destination.is_aligned else SECTOR_BYTES // copy.itemsize
        _launch(copy, sides, Slots(size, copy.config["slots"], grain))


class General(CopyProvider):
    name = "general"

    def configurations(self, op: StridedOp, target: Target) -> list[Configuration]:
        return [{"slots": each} for each in (4, 2, 8)]

    def copy(self, copy: Copy) -> None:
        # A single element is aligned wherever it lies.
        sides = Sides._make(side._replace(is_aligned=True) for side in Sides.of(copy))
        _launch(copy, sides, Slots(size=1, per_thread=copy.config["slots"]))


def _launch(copy: Copy, sides: Sides, slots: Slots) -> None:
    row, *outer = kernel_axes(copy)[::-1]
    grain = max(slots.grain, slots.size)
    per_row = ceil_divide(row.extent + (slots.grain - 1), grain) * (grain // slots.size)
    total = per_row * length_of(outer)
    blocks = ceil_divide(total, THREADS * slots.per_thread)
    host.launch(copy_rows, blocks, THREADS, sides, row, outer, slots, per_row, total)


@func
def copy_rows(
    sides: Sides,
    row: Axis[Integer],
    outer: Sequence[Axis[Integer]],
    slots: Slots,
    per_row: Integer,
    total: Integer,
) -> None:
    first = sides.block * (THREADS * slots.per_thread) + this_block().rank()
    pending = []  # All loads start before the first store waits for one.
    for slot in [first + round_ * THREADS for round_ in unroll(slots.per_thread)]:
        number, place = split(min(slot, total - 1), per_row) if outer else (0, slot)
        start = locate(outer, number)
        length = row.extent if slot < total else 0
        written = sides.destination.row(start.destination, length, row.destination)
        position = place * slots.size - written.start % slots.grain
        items = sides.source.row(start.source, row.extent, row.source).read(position, slots.size)
        pending.append((written, position, items))
    for written, position, items in pending:
        written.write(position, sides.converted(items))
