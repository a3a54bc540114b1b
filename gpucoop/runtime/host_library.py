"""The functions that the code of a host function calls, the same on every device."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import numpy as np

from gpucoop import tma
from gpucoop.builder import dtypes
from gpucoop.errors import InvalidValueError, Location
from gpucoop.runtime.views import ArrayView, Layout, layout_of
from gpucoop.strided import rules
from gpucoop.target import LINE_BYTES, MAX_ARRAY_ELEMENTS, WIDEST_ACCESS_BYTES

Place: TypeAlias = tuple[Any, ...]
"""The fields of a `Location`, or none."""

_Slice: TypeAlias = tuple[int, int, int, bool]
"""An axis's offset, size and step, and whether the axis stays."""
_Found: TypeAlias = tuple[int, Layout] | str
"""A view's distance in bytes from its array, and its layout; or why it does not fit."""


def _fail(message: str, place: Place) -> NoReturn:
    raise InvalidValueError(message, Location(*place) if place else None)


class _InvalidView:
    """A view that does not fit its array. That is an error only once the view is used."""

    def __init__(self, problem: str, place: Place) -> None:
        self._reason = problem, place

    def __getattr__(self, name: Any) -> NoReturn:
        _fail(*self._reason)

    __getitem__ = __getattr__

    def __index__(self) -> NoReturn:
        _fail(*self._reason)


def usable(result: Any) -> Any:
    return result.pointer if isinstance(result, _InvalidView) else result


# Loops ask the same of the same layouts again and again, so what depends on those alone is kept.
_remembered = lru_cache(maxsize=4096)


def _subview(array: ArrayView, slices: tuple[_Slice, ...], place: Place) -> Any:
    if isinstance(array, _InvalidView):
        return array
    return _moved(array, _sliced_layout(array.layout, slices), place)


def _view(array: ArrayView, offset: int, shape: tuple[int, ...], strides: Any, place: Place) -> Any:
    if isinstance(array, _InvalidView):
        return array
    return _moved(array, _viewed_layout(array.layout, offset, shape, strides), place)


def _moved(array: ArrayView, found: _Found, place: Place) -> Any:
    if isinstance(found, str):
        return _InvalidView(found, place)
    return array.at(array.pointer + found[0], found[1])


@_remembered
def _sliced_layout(whole: Layout, slices: tuple[_Slice, ...]) -> _Found:
    first, shape, strides = 0, [], []
    for axis, (offset, size, step, is_kept) in enumerate(slices):
        if problem := rules.subset_problem(axis, offset, size, step, whole.shape[axis]):
            return problem
        first += offset * whole.strides[axis]
        shape += [size] * is_kept
        strides += [whole.strides[axis] * step] * is_kept
    return first * whole.element.itemsize, layout_of(whole.element, tuple(shape), tuple(strides))


@_remembered
def _viewed_layout(whole: Layout, offset: int, shape: tuple[int, ...], strides: Any) -> _Found:
    layout = layout_of(whole.element, shape, strides)
    outer = rules.Footprint(0, whole.shape, whole.strides)
    problem = rules.view_problem(rules.Footprint(offset, shape, layout.strides), outer)
    return problem or (offset * whole.element.itemsize, layout)


def _span(array: ArrayView) -> tuple[ArrayView, int]:
    (low, high), size = array.span, array.layout.element.itemsize
    start, end = low & -LINE_BYTES, -(-high & -WIDEST_ACCESS_BYTES)
    layout = layout_of(f"i{size}", ((end - start) // size if high > low else 0,))
    return array.at(start, layout), (array.pointer - start) // size


def _check_copy(destination: ArrayView, source: Any, stated: Sequence[Any], place: Place) -> None:
    wanted, given = destination.shape, source.shape if stated else ()
    fixed = [axis for axis, extent in enumerate(stated) if extent is None]
    problem = None if 0 in wanted and 0 in given else rules.shape_problem(wanted, given, fixed)
    if problem := problem or rules.self_overlap_problem(wanted, destination.strides):
        _fail(problem, place)


def _check_pack(destination: ArrayView, source: ArrayView, place: Place) -> bool:
    """Tells whether there is anything to move."""
    if destination.shape != source.shape:
        _fail(f"a transfer keeps the shape; got {source.shape} to {destination.shape}", place)
    return 0 not in source.shape


def _check_memcpy(destination: ArrayView, source: ArrayView, place: Place) -> bool:
    """The simulator too keeps to the driver's rules."""
    if not _check_pack(destination, source, place):
        return False
    for side in (destination, source):
        if problem := rules.pitch_problem(side.shape, side.strides, side.layout.element.itemsize):
            _fail(problem, place)
    return True


@_remembered
def _check_extents(shape: tuple[int, ...], place: Place) -> tuple[int, ...]:
    if problem := rules.extents_problem(shape):
        _fail(problem, place)
    if math.prod(each or 1 for each in shape) > MAX_ARRAY_ELEMENTS:
        _fail(f"an array has at most 2^48 elements; got the shape {shape}", place)
    return shape


def _tensor_map(
    call: Any, array: ArrayView, box: tuple[int, ...], is_swizzled: bool, place: Place
) -> Any:
    itemsize = array.dtype.itemsize
    if 0 in array.shape:
        return b""  # Kernels load nothing from an empty array.
    if problem := tma.array_problem(array.pointer, array.shape, array.strides, itemsize):
        _fail(problem, place)
    return call.tensor_map(array, itemsize, box, box[-1] * itemsize if is_swizzled else 0)


_alignment = _remembered(Layout.alignment)


def facts_of(array: ArrayView, known_strides: tuple[int | None, ...]) -> tuple[int, bool]:
    """The array's alignment, and whether it is small. An empty one is neither, for TMA's sake."""
    if 0 in array.shape:
        return 1, False
    return math.gcd(array.pointer, _alignment(array.layout, known_strides)), array.layout.is_small


def _check_facts(
    array: ArrayView, known_strides: Any, alignment: int, is_small: bool, place: Place
) -> None:
    if not isinstance(array, _InvalidView) and 0 not in array.shape:
        found = facts_of(array, known_strides)
        if found[0] % alignment or is_small > found[1]:
            stated = f"{'small, and ' * is_small}aligned to {alignment} bytes"
            _fail(f"this array is said to be {stated}; got the strides {array.strides}", place)


def _load(call: Any, array: ArrayView, indices: Sequence[int], dtype: str, place: Place) -> Any:
    for axis, (index, extent) in enumerate(zip(indices, array.shape, strict=True)):
        if not 0 <= index < extent:
            _fail(f"index {index} is out of bounds for axis {axis} with size {extent}", place)
    element = _subview(array, tuple((index, 1, 1, False) for index in indices), place)
    number = call.read(element).view(dtypes.BY_NAME[dtype].dtype).item()
    return -number if dtype == "bool" else number


def copy_bits(destination: ArrayView, source: ArrayView) -> None:
    """Copy between two host arrays with the processor."""
    bits = f"u{source.layout.element.itemsize}"
    np.copyto(destination.as_numpy().view(bits), source.as_numpy().view(bits))


def _divide(dividend: int, divisor: int) -> int:
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


@np.errstate(all="ignore")
def _rounded(number: float, dtype: str) -> float:
    return float(dtypes.BY_NAME[dtype].dtype.type(number))


@np.errstate(all="ignore")
def _on_floats(name: str, *numbers: float) -> float:
    """NumPy's functions give infinity or NaN, as a kernel does, where Python's would raise."""
    return math.erf(*numbers) if name == "erf" else float(getattr(np, name)(*numbers))


def _to_integer(number: float, dtype: str) -> int:
    kind = dtypes.BY_NAME[dtype]
    return 0 if math.isnan(number) else int(min(max(number, kind.lowest), kind.highest))


def _bitcast(number: float, source: str, target: str) -> Any:
    bits = np.array(number, dtypes.BY_NAME[source].dtype).view(dtypes.BY_NAME[target].dtype)
    return float(bits) if dtypes.BY_NAME[target].is_float else int(bits)


NAMES: dict[str, Any] = {
    "DTYPES": dtypes.BY_NAME,
    "fail": _fail,
    "subview": _subview,
    "view": _view,
    "span": _span,
    "tensor_map": _tensor_map,
    "load": _load,
    "facts_of": facts_of,
    "check_facts": _check_facts,
    "check_copy": _check_copy,
    "check_pack": _check_pack,
    "check_memcpy": _check_memcpy,
    "check_extents": _check_extents,
    "divide": _divide,
    "rounded": _rounded,
    "on_floats": _on_floats,
    "to_integer": _to_integer,
    "bitcast": _bitcast,
}
