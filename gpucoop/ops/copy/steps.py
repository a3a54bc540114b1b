"""One run of `copy.strided`: its kind, and how to cut its operands out of a call's buffers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import as_dtype
from gpucoop.dialects.copy.layout import Axis, normalize
from gpucoop.dialects.copy.traits import Operand, orders_by_source, traits_of
from gpucoop.ops.copy.programs import Kind, OperandKind
from gpucoop.runtime.views import Layout, layout_of
from gpucoop.target import WIDEST_ACCESS_BYTES

DESTINATION, SOURCE = 0, 1
"""A call's first buffers. Its temporaries follow."""


class Place(NamedTuple):
    """An array in one of a call's buffers. The offset and the strides count bytes."""

    buffer: int
    offset: int
    element: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    misalignment: int = 0
    """Of the buffer's first element, from a multiple of 16."""
    is_on_host: bool = False

    @property
    def alignment(self) -> int:
        """What divides the address of every element."""
        return math.gcd(WIDEST_ACCESS_BYTES, self.misalignment + self.offset, *self.strides)

    def has_layout_of(self, other: "Place") -> bool:
        return (self.element, self.strides) == (other.element, other.strides)

    def field(self, element: np.dtype[Any], offset: int) -> "Place":
        return self._replace(element=element, offset=self.offset + offset)

    def split(self, part: np.dtype[Any]) -> "Place":
        """With each element as a last axis of parts."""
        shape = (*self.shape, self.element.itemsize // part.itemsize)
        return self._replace(element=part, shape=shape, strides=(*self.strides, part.itemsize))

    def mirrored(self) -> "Place":
        """With the last axis reversed."""
        *others, last = self.strides
        offset = self.offset + (self.shape[-1] - 1) * last
        return self._replace(offset=offset, strides=(*others, -last))


class Scalar(NamedTuple):
    offset: int | None
    """Where its bits start in the bytes that the call has for a source. None stands for zero."""


class _Cut(NamedTuple):
    buffer: int
    offset: int
    layout: Layout

    def of(self, buffers: Sequence[Any]) -> Any:
        whole = buffers[self.buffer]
        return whole.at(whole.pointer + self.offset, self.layout)


class Step(NamedTuple):
    kind: Kind
    destination: _Cut
    source: _Cut | Scalar

    def operands(self, buffers: Sequence[Any]) -> list[Any]:
        if isinstance(self.source, _Cut):
            return [self.destination.of(buffers), self.source.of(buffers)]
        start, size = self.source.offset, self.kind.source.dtype.itemsize
        bits = b"" if start is None else buffers[SOURCE][start : start + size]
        return [self.destination.of(buffers), int.from_bytes(bits, "little", signed=True)]


def make_step(destination: Place, source: Place | Scalar, are_disjoint: bool) -> Step:
    if isinstance(source, Scalar):
        bits, zeros = np.dtype(f"u{destination.element.itemsize}"), (0,) * len(destination.shape)
        step = make_step(
            destination._replace(element=bits),
            Place(SOURCE, 0, bits, destination.shape, zeros),
            True,
        )
        kind = step.kind._replace(source=OperandKind(as_dtype(bits), None))
        return step._replace(kind=kind, source=source)
    places = destination, source
    strides = ([stride // each.element.itemsize for stride in each.strides] for each in places)
    by_source = orders_by_source(*(_operand(each, 0) for each in places))
    normal: Any = normalize(map(Axis, destination.shape, *strides), by_source=by_source)
    cuts = [_cut(place, side, *normal) for side, place in enumerate(places, start=1)]
    operands = (_operand(place, cut.offset) for place, cut in zip(places, cuts, strict=True))
    traits = traits_of(normal.axes, *operands, disjoint=are_disjoint)
    kinds = [_kind(place, cut.layout) for place, cut in zip(places, cuts, strict=True)]
    return Step(Kind(kinds[0], kinds[1], traits), *cuts)


def _cut(place: Place, side: int, axes: list[Axis[int]], reversed_axes: list[Axis[int]]) -> _Cut:
    jump = sum((axis.extent - 1) * axis[side] for axis in reversed_axes)
    shape, strides = tuple(axis.extent for axis in axes), tuple(axis[side] for axis in axes)
    offset = place.offset + jump * place.element.itemsize
    return _Cut(place.buffer, offset, layout_of(place.element, shape, strides))


def _operand(place: Place, offset: int) -> Operand:
    is_aligned = (place.misalignment + offset) % WIDEST_ACCESS_BYTES == 0
    return Operand(place.element.itemsize, is_aligned, place.is_on_host)


def _kind(place: Place, layout: Layout) -> OperandKind:
    special = tuple(stride if abs(stride) <= 1 else None for stride in layout.strides)
    return OperandKind(as_dtype(place.element), special, place.is_on_host)
