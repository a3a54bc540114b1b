"""One run of `copy.strided`: its kind, and how to cut its operands out of a call's buffers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import as_dtype
from gpucoop.builder.lazy import host
from gpucoop.jit.arguments import Classified, Const, ScalarKind
from gpucoop.jit.routine import Routine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayKind, Layout, layout_of
from gpucoop.strided.layout import Axis, normalize
from gpucoop.strided.traits import Operand, Traits, orders_by_source, traits_of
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
    """The bytes from a multiple of 16 to the buffer's first element."""
    is_on_host: bool = False

    @property
    def alignment(self) -> int:
        """What divides the address of every element."""
        return math.gcd(WIDEST_ACCESS_BYTES, self.misalignment + self.offset, *self.strides)

    def has_layout_of(self, other: "Place") -> bool:
        return (self.element, self.strides) == (other.element, other.strides)

    def broadcast_to(self, shape: tuple[int, ...]) -> "Place":
        axes = zip(self.shape, self.strides, strict=True)
        strides = (0,) * len(shape) + tuple(0 if extent == 1 else stride for extent, stride in axes)
        return self._replace(shape=shape, strides=strides[len(strides) - len(shape) :])

    def without_repeats(self) -> "Place":
        axes = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=tuple(extent if stride else 1 for extent, stride in axes))

    def field(self, element: np.dtype[Any], offset: int) -> "Place":
        return self._replace(element=element, offset=self.offset + offset)

    def split(self, part: np.dtype[Any]) -> "Place":
        """The view with each element as a last axis of parts."""
        shape = (*self.shape, self.element.itemsize // part.itemsize)
        return self._replace(element=part, shape=shape, strides=(*self.strides, part.itemsize))

    def mirrored(self) -> "Place":
        """The view with the last axis reversed."""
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
    kinds: tuple[ArrayKind, ArrayKind | ScalarKind]
    traits: Traits
    destination: _Cut
    source: _Cut | Scalar

    def run(self, call: Call, buffers: Sequence[Any], provider: str | None) -> None:
        if isinstance(self.source, _Cut):
            source = self.source.of(buffers)
        else:
            start, size = self.source.offset, self.kinds[1].dtype.itemsize
            bits = b"" if start is None else buffers[SOURCE][start : start + size]
            source = int.from_bytes(bits, "little", signed=True)
        sides = map(Classified, self.kinds, ([self.destination.of(buffers)], [source]))
        copy.run(call, *sides, self.traits, provider)


@Routine
def copy(destination: Any, source: Any, traits: Const, provider: Const) -> None:
    """Copy between two sides that are in normal form already, with these traits."""
    sides = {"source": source, "destination": destination}
    host.op("copy.strided", **sides, traits=traits, provider=provider)


def make_step(destination: Place, source: Place | Scalar, are_disjoint: bool) -> Step:
    if isinstance(source, Scalar):
        bits, zeros = np.dtype(f"u{destination.element.itemsize}"), (0,) * len(destination.shape)
        step = make_step(
            destination._replace(element=bits),
            Place(SOURCE, 0, bits, destination.shape, zeros),
            True,
        )
        return step._replace(kinds=(step.kinds[0], ScalarKind(as_dtype(bits))), source=source)
    places = destination, source
    strides = ([stride // each.element.itemsize for stride in each.strides] for each in places)
    sides = list(enumerate(places, start=1))  # Their positions in an `Axis`.
    by_source = orders_by_source(*(_operand(each, 0) for each in places))
    normal: Any = normalize(map(Axis, destination.shape, *strides), by_source=by_source)
    axes, offsets = normal.axes, [_start(place, side, normal) for side, place in sides]
    traits = traits_of(axes, *map(_operand, places, offsets), disjoint=are_disjoint)
    axes, traits = _with_batch(axes, traits)
    shape, *normal_strides = zip(*axes, strict=True)
    layouts = [layout_of(place.element, shape, normal_strides[side - 1]) for side, place in sides]
    written, read = map(_kind, places, layouts)
    cuts = map(_Cut, (place.buffer for place in places), offsets, layouts)
    return Step((written, read), traits, *cuts)


def _start(place: Place, side: int, normal: Any) -> int:
    jump: int = sum((axis.extent - 1) * axis[side] for axis in normal.reversed_axes)
    return place.offset + jump * place.element.itemsize


def _with_batch(axes: tuple[Any, ...], traits: Traits) -> tuple[tuple[Any, ...], Traits]:
    """A single matrix counts as a batch of one, which spares it a compile of its own."""
    runs = traits.destination_run, traits.source_run
    if not runs[0] or len(axes) > sum(map(len, runs)) + (traits.cell > 1):
        return axes, traits
    written, read = (tuple(axis + 1 for axis in run) for run in runs)
    batch = Axis(1, WIDEST_ACCESS_BYTES, WIDEST_ACCESS_BYTES)  # Any strides that keep alignment.
    return (batch, *axes), traits._replace(destination_run=written, source_run=read)


def _operand(place: Place, offset: int) -> Operand:
    is_aligned = (place.misalignment + offset) % WIDEST_ACCESS_BYTES == 0
    return Operand(place.element.itemsize, is_aligned, place.is_on_host)


def _kind(place: Place, layout: Layout) -> ArrayKind:
    special = tuple(stride if abs(stride) <= 1 else None for stride in layout.strides)
    return ArrayKind(as_dtype(place.element), special, is_on_host=place.is_on_host)
