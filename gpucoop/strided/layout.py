"""The algebra of copies: the fewest axes that pair the same elements.

`gp.copyto` applies it to the numbers of real arrays, and `normalize-copies` to the terms of the IR.
"""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from gpucoop.strided.terms import Count, coefficient_of, magnitude

Number = TypeVar("Number", covariant=True)
Extent = TypeVar("Extent", int, Count)


class Axis(NamedTuple, Generic[Number]):
    """An extent, and the stride along it on each side, in elements."""

    extent: Number
    destination: Number
    source: Number


UNIT = Axis(1, 1, 1)


class NormalForm(NamedTuple):
    axes: tuple[Axis[Count], ...]
    """The axes of the copy: at least one, the outermost first."""
    reversed_axes: tuple[Axis[Count], ...]
    """The given axes that are now walked backwards, so that the copy starts at their far ends."""


def normalize(axes: Iterable[Axis[Count]], *, by_source: bool = False) -> NormalForm:
    """Drop unit axes, order the others by their strides on one side, and merge what lines up."""
    kept = [axis for axis in axes if axis.extent != 1]
    oriented = [_reversed(axis) if _runs_backwards(axis) else axis for axis in reversed(kept)]
    oriented.sort(key=lambda axis: _nesting_order(axis.source if by_source else axis.destination))
    return NormalForm(_merged(oriented[::-1]) or (UNIT,), tuple(filter(_runs_backwards, kept)))


def _runs_backwards(axis: Axis[Count]) -> bool:
    """Whether the shorter stride is negative. That side's neighbours share accesses."""
    strides = [stride for stride in (axis.destination, axis.source) if stride != 0]
    return coefficient_of(min(strides, key=magnitude, default=0)) < 0


def _reversed(axis: Axis[Count]) -> Axis[Count]:
    return Axis(axis.extent, -axis.destination, -axis.source)


def _nesting_order(stride: Count) -> tuple[object, ...]:
    """A stride's sort key. A broadcast axis goes outside; of unknown ones the later stays inner."""
    return stride == 0, magnitude(stride)


def _merged(axes: Sequence[Axis[Count]]) -> tuple[Axis[Count], ...]:
    merged: list[Axis[Count]] = []
    for axis in axes:
        past_end = axis.extent * axis.destination, axis.extent * axis.source
        if merged and merged[-1][1:] == past_end:
            axis = axis._replace(extent=merged.pop().extent * axis.extent)
        merged.append(axis)
    return tuple(merged)


def packed_strides(shape: Sequence[Extent]) -> list[Extent]:
    strides: list[Extent] = [1] * len(shape)
    for axis in reversed(range(1, len(shape))):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides
