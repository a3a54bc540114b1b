"""The coarse facts about a normal copy from which its provider is chosen.

Each is true only if it can be proved. Each combination is a compile of its own, so a trait that no
provider of the copy would read keeps its default.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpucoop.strided.layout import UNIT, Axis, packed_strides
from gpucoop.strided.rules import pitch_problem
from gpucoop.strided.terms import Count, coefficient_of
from gpucoop.target import SECTOR_BYTES, WIDEST_ACCESS_BYTES

Axes = Sequence[Axis[Count]]
Run = tuple[int, ...]

DESTINATION, SOURCE = "destination", "source"
LONGEST_SHORT_RUN = 32
_LARGEST_CELL = 4
_SMALL_LIMIT = 2**30 - 2**20  # Leaves room for the slots and tiles that reach past the ends.
_LONG_RUN = 128
_LEAST_TILE_SIDE, _LEAST_TILE = 16, 1024
_MANY_ROWS = 4096
_LONG_COPY = 2**20


class Traits(NamedTuple):
    disjoint: bool = False
    """The two sides share no memory."""
    small: bool = False
    """Counts and offsets fit in 32 bits."""
    aligned: bool = False
    """Runs start, and those of the destination also end, at multiples of 16 bytes."""
    misaligned: bool = False
    """The copy is one long run, which may start anywhere."""
    pitched: bool = False
    """Both sides obey the driver's rules for a memcpy."""
    packed: bool = False
    """The side that the axes are ordered by has no gaps."""
    narrow: bool = False
    """The runs are, or may well be, too short for a memcpy, a tile or a vector."""
    cell: int = 1
    """If not 1, the extent of a last axis that is contiguous on both sides and moves as one."""
    destination_run: Run = ()
    """In a transposition, axes that together are contiguous in the destination, innermost first."""
    source_run: Run = ()
    """Other axes, that are contiguous in the source."""
    short: str = ""
    """The side whose run is short, and is continued in memory by the other side's."""


class Operand(NamedTuple):
    """What matters about one side, besides its strides."""

    itemsize: int
    is_aligned: bool
    """Whether the first element lies at a multiple of 16 bytes."""
    is_on_host: bool


def orders_by_source(destination: Operand, source: Operand) -> bool:
    """Whether the source's strides order the axes. The host's side leads, as it gathers slowly."""
    return source.is_on_host and not destination.is_on_host


def traits_of(axes: Axes, destination: Operand, source: Operand, *, disjoint: bool) -> Traits:
    leading = SOURCE if orders_by_source(destination, source) else DESTINATION
    traits = Traits(
        disjoint,
        pitched=_is_pitched(axes, destination.itemsize),
        packed=_is_packed(axes, leading),
    )
    if destination.is_on_host or source.is_on_host:
        return traits._replace(narrow=traits.pitched and _starves_memcpy(axes, destination))
    traits = traits._replace(small=_is_small(axes))
    starts_aligned = destination.is_aligned and source.is_aligned
    if tuple(axes[0][1:]) == (1, 1) and len(axes) == 1 and destination.itemsize == source.itemsize:
        is_long = isinstance(axes[0].extent, int) and axes[0].extent >= _LONG_COPY
        return traits._replace(misaligned=is_long and not starts_aligned)
    size = max(destination.itemsize, source.itemsize)
    traits = _with_runs(traits, axes, size)
    if traits.source_run and traits.narrow:
        return traits
    if starts_aligned and _stays_aligned(traits, axes, WIDEST_ACCESS_BYTES // size):
        return traits._replace(aligned=True)
    is_narrow = not traits.source_run and _is_below(axes[-1].extent * size, SECTOR_BYTES)
    return traits._replace(narrow=is_narrow)


def with_unit_axis(axes: Sequence[Axis[Any]]) -> list[Axis[Any]]:
    """The axes as a memcpy sees them: where elements are strided, each is a row."""
    is_contiguous = all(isinstance(each, int) and each == 1 for each in axes[-1][1:])
    return [*axes] if is_contiguous else [*axes, UNIT]


def _is_below(count: Count, limit: int) -> bool:
    return isinstance(count, int) and count < limit


def _numbers(axes: Axes) -> list[tuple[int, ...]] | None:
    """The extents and the strides of each side, if all are known."""
    is_known = all(isinstance(each, int) for axis in axes for each in axis)
    return list(zip(*axes, strict=True)) if is_known else None


def _is_pitched(axes: Axes, size: int) -> bool:
    rows = with_unit_axis(axes)
    if len(rows) > 3 or (numbers := _numbers(rows)) is None:
        return len(rows) == 1
    return not any(pitch_problem(numbers[0], strides, size) for strides in numbers[1:])


def _is_packed(axes: Axes, side: str) -> bool:
    moving = [axis for axis in axes if getattr(axis, side) != 0]
    return [getattr(axis, side) for axis in moving] == packed_strides([a.extent for a in moving])


def _starves_memcpy(axes: Axes, destination: Operand) -> bool:
    """Whether rows are too many and short for the driver, which is slowest to scatter on hosts."""
    *outer, row = with_unit_axis(axes)
    scatters = destination.is_on_host and not _is_packed(axes, DESTINATION)
    is_narrow = _is_below(row.extent * destination.itemsize, 1024 if scatters else 16)
    return is_narrow and math.prod(axis.extent for axis in outer) > _MANY_ROWS


def _is_small(axes: Axes) -> bool:
    if (numbers := _numbers(axes)) is None:
        return False
    shape, *sides = numbers
    reaches = (sum((n - 1) * abs(s) for n, s in zip(shape, side, strict=True)) for side in sides)
    return max(math.prod(shape), *reaches) < _SMALL_LIMIT


def _with_runs(traits: Traits, axes: Axes, size: int) -> Traits:
    """Find out whether the copy is a transposition, and between which axes."""
    extent, *strides = axes[-1]
    most = min(_LARGEST_CELL, WIDEST_ACCESS_BYTES // size)
    cell = extent if strides == [1, 1] and isinstance(extent, int) and 1 < extent <= most else 1
    runs, lengths = _grow_runs(axes[:-1] if cell > 1 else axes, cell)
    if not all(runs.values()) or axes[runs[DESTINATION][0]].source == 0:
        return traits
    for side, other in ((SOURCE, DESTINATION), (DESTINATION, SOURCE)):
        if cell == 1 and _is_interleaved(side, lengths[side], axes[runs[other][0]]):
            runs[other] = runs[other][:1]
            return traits._replace(
                destination_run=runs[DESTINATION], source_run=runs[SOURCE], short=side
            )
    is_narrow = _is_below(lengths[SOURCE] * lengths[DESTINATION], _LEAST_TILE) or any(
        _is_below(length, _LEAST_TILE_SIDE) for length in lengths.values()
    )
    return traits._replace(
        destination_run=runs[DESTINATION], source_run=runs[SOURCE], cell=cell, narrow=is_narrow
    )


def _grow_runs(axes: Axes, cell: int) -> tuple[dict[str, Run], dict[str, Count]]:
    """Give out axes that continue a run: to a side whose run is still short, and else in turns."""
    runs: dict[str, Run] = {DESTINATION: (), SOURCE: ()}
    lengths: dict[str, Count] = {DESTINATION: 1, SOURCE: 1}

    def urgency(side: str) -> tuple[int, int]:
        length = lengths[side]
        return min(length, _LONG_RUN) if isinstance(length, int) else _LONG_RUN, len(runs[side])

    free = list(range(len(axes)))
    while continuing := [
        (side, n)
        for side in sorted(runs, key=urgency)
        for n in free
        if getattr(axes[n], side) == lengths[side] * cell
    ]:
        side, chosen = continuing[0]
        if not runs[side] and axes[chosen].destination == axes[chosen].source:
            break  # Both sides are contiguous along the same axis.
        free.remove(chosen)
        runs[side] += (chosen,)
        lengths[side] = lengths[side] * axes[chosen].extent
    return runs, lengths


def _is_interleaved(side: str, length: Count, long_axis: Axis[Count]) -> bool:
    """Whether the long axis continues a side's short runs. Gaps can be read, but not written."""
    pitch = getattr(long_axis, side)
    if not isinstance(pitch, int) or not isinstance(length, int):
        return False
    is_dense_enough = length <= pitch if side == SOURCE else length == pitch
    fills_tiles = not _is_below(long_axis.extent * pitch, _LEAST_TILE)
    return is_dense_enough and pitch <= LONGEST_SHORT_RUN and fills_tiles


def _stays_aligned(traits: Traits, axes: Axes, vector: int) -> bool:
    """Whether every step from run to run, and the destination's run, is whole vectors."""
    last = len(axes) - 1
    within = {DESTINATION: traits.destination_run or (last,), SOURCE: traits.source_run or (last,)}
    if traits.short:
        within[traits.short] = traits.destination_run + traits.source_run
    cells = (last,) * (traits.cell > 1)
    steps = [
        getattr(axis, side)
        for side, run in within.items()
        for n, axis in enumerate(axes)
        if n not in run + cells
    ]
    length = math.prod(coefficient_of(axes[n].extent) for n in within[DESTINATION] + cells)
    return all(coefficient_of(count) % vector == 0 for count in (length, *steps))
