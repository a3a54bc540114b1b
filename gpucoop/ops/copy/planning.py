"""Checks a copy, and breaks it into steps on elements that the IR has. Nearly all take one.

Other elements move as several integers. Complex numbers are cast part by part. A cast from or to
bytes that are swapped or misaligned goes through a packed temporary.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.ops.copy.steps import DESTINATION, SOURCE, Place, Scalar, Step, make_step
from gpucoop.runtime.views import Layout, layout_of
from gpucoop.strided import rules

_COMPLEX = (np.dtype(np.complex64), np.dtype(np.complex128))


class Side(NamedTuple):
    layout: Layout
    misalignment: int
    is_on_host: bool


class Request(NamedTuple):
    destination: Side
    source: Side | None
    """The source array; None for a number, which already has the destination's dtype."""
    casting: Any
    distance: int | None = None
    """The bytes from the destination's first element to the source's, if the two share memory."""
    is_uniform: bool = False
    """Whether all bytes of a number are the same, as those of zero are."""


class Plan(NamedTuple):
    steps: list[Step]
    temporaries: list[int]
    """The size of each, in bytes."""


@lru_cache(maxsize=4096)
def plan_copy(request: Request) -> Plan:
    written = request.destination.layout
    _check_destination(written)
    planner, destination = (
        _Planner(request),
        _place(DESTINATION, request.destination, written.shape),
    )
    if request.source is not None:
        _check_source(written, request.source.layout, request.casting)
    if written.low == written.high:
        return planner.plan
    if request.source is None:
        planner.fill(destination, request.is_uniform)
        return planner.plan
    source = _place(SOURCE, request.source, written.shape)
    if request.distance != 0 or not destination.has_layout_of(source):
        planner.copy(destination, source)
    return planner.plan


def _check_destination(layout: Layout) -> None:
    element = layout.element
    if element.hasobject:
        raise InvalidTypeError(f"Python objects cannot be copied; got the dtype {element}")
    if _has_padding(element):
        raise InvalidTypeError(
            f"the bytes between the fields of {element} are not the array's; copy field by field"
        )
    if problem := layout.self_overlap_problem:
        raise InvalidValueError(problem)


def _has_padding(element: np.dtype[Any]) -> bool:
    fields = [element[name] for name in element.names or ()]
    is_short = bool(fields) and sum(each.itemsize for each in fields) != element.itemsize
    return is_short or any(_has_padding(each.base) for each in fields)


def _check_source(written: Layout, read: Layout, casting: Any) -> None:
    wanted, given = written.element, read.element
    if not np.can_cast(given, wanted, casting):
        raise InvalidTypeError(f"cannot cast {given} to {wanted} under casting={casting!r}")
    if wanted != given and not all(map(_is_number, (wanted, given))):
        raise InvalidTypeError(
            "a copy casts between bool, integers, floats of 16 to 64 bits, complex64 and "
            f"complex128; got {given} to {wanted}"
        )
    if problem := rules.shape_problem(written.shape, read.shape):
        raise InvalidValueError(problem)


def _is_number(element: np.dtype[Any]) -> bool:
    return dtypes.is_number_type(native := _native(element)) or native in _COMPLEX


def _native(element: np.dtype[Any]) -> np.dtype[Any]:
    return element if element.isnative else element.newbyteorder()


def _place(buffer: int, side: Side, shape: tuple[int, ...]) -> Place:
    """The array, broadcast to the shape."""
    element, own, strides = side.layout.element, side.layout.shape, side.layout.byte_strides
    return Place(buffer, 0, element, own, strides, *side[1:]).broadcast_to(shape)


class _Planner:
    def __init__(self, request: Request) -> None:
        self.plan = Plan([], [])
        self._overlaps = request.distance is not None

    def _add(self, destination: Place, source: Place | Scalar) -> None:
        is_direct = isinstance(source, Place) and {destination.buffer, source.buffer} == {0, 1}
        self.plan.steps.append(make_step(destination, source, not (is_direct and self._overlaps)))

    def _temporary(self, shape: tuple[int, ...], element: np.dtype[Any]) -> Place:
        layout = layout_of(element, shape)
        self.plan.temporaries.append(layout.high)
        return Place(SOURCE + len(self.plan.temporaries), 0, element, shape, layout.byte_strides)

    def fill(self, destination: Place, is_uniform: bool) -> None:
        unit = _unit(destination)
        if is_uniform:
            self._add(destination.split(unit), Scalar(0))
            return
        for offset in range(0, destination.element.itemsize, unit.itemsize):
            self._add(destination.field(unit, offset), Scalar(offset))

    def copy(self, destination: Place, source: Place) -> None:
        if destination.element == source.element:
            unit = _unit(destination, source)
            self._add(destination.split(unit), source.split(unit))
        elif not _is_plain(source):
            distinct = source.without_repeats()
            plain = self._temporary(distinct.shape, _native(source.element))
            self._copy_bytes(plain, distinct)
            self.copy(destination, plain.broadcast_to(source.shape))
        elif not _is_plain(destination):
            plain = self._temporary(source.shape, _native(destination.element))
            self.copy(plain, source)
            self._copy_bytes(destination, plain)
        else:
            self._cast(destination, source)

    def _copy_bytes(self, destination: Place, source: Place) -> None:
        """Between the same numbers, in the same byte order or not."""
        written, read = (
            each.split(_part(each)).split(np.dtype("u1")) for each in (destination, source)
        )
        self._add(written, read if destination.element == source.element else read.mirrored())

    def _cast(self, destination: Place, source: Place) -> None:
        written, read = _part(destination), _part(source)
        if destination.element.kind == source.element.kind == "c":
            self._add(destination.split(written), source.split(read))
        elif destination.element.kind == "c":
            self.copy(destination.field(written, 0), source)
            self._add(destination.field(written, written.itemsize), Scalar(None))
        elif source.element.kind != "c":
            self._add(destination, source)
        elif written.kind == "b":
            either = self._temporary(source.shape, np.dtype("u2"))
            self._add(either.split(written), source.split(read))
            self._add(destination, either)
        else:
            self.copy(destination, source.field(read, 0))


def _part(place: Place) -> np.dtype[Any]:
    """The type of a real number, or of one half of a complex one."""
    element = place.element
    return np.dtype(f"f{element.itemsize // 2}") if element.kind == "c" else element


def _unit(*places: Place) -> np.dtype[Any]:
    """The widest integer that all elements are made of, at addresses that suit it."""
    numbers = (each for place in places for each in (place.element.itemsize, place.alignment))
    return np.dtype(f"u{math.gcd(8, *numbers)}")


def _is_plain(place: Place) -> bool:
    return place.element.isnative and place.alignment % _part(place).itemsize == 0
