"""The functions that the code of a host function calls, the same on every device."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from gpucoop import tma
from gpucoop.builder import dtypes
from gpucoop.errors import InvalidValueError, Location
from gpucoop.runtime.views import ArrayView, layout_of
from gpucoop.strided import rules
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES

Place: TypeAlias = tuple[Any, ...]
"""The fields of a `Location`, or none."""


def _fail(message: str, place: Place) -> NoReturn:
    raise InvalidValueError(message, Location(*place) if place else None)


class _InvalidView:
    """A view that does not fit its array. That is an error only once the view is used."""

    def __init__(self, problem: str, place: Place) -> None:
        self._reason = problem, place

    def __getattr__(self, name: Any) -> NoReturn:
        _fail(*self._reason)

    __getitem__ = __getattr__


def usable(result: Any) -> Any:
    return result.pointer if isinstance(result, _InvalidView) else result


def _subview(array: ArrayView, slices: Sequence[tuple[int, int, int, bool]], place: Place) -> Any:
    """Takes an offset, a size and a step for each axis, and whether the axis stays."""
    if isinstance(array, _InvalidView):
        return array
    first, shape, strides = 0, [], []
    for axis, (offset, size, step, is_kept) in enumerate(slices):
        if problem := rules.subset_problem(axis, offset, size, step, array.shape[axis]):
            return _InvalidView(problem, place)
        first += offset * array.strides[axis]
        shape += [size] * is_kept
        strides += [array.strides[axis] * step] * is_kept
    element = array.layout.element
    layout = layout_of(element, tuple(shape), tuple(strides))
    return array.at(array.pointer + first * element.itemsize, layout)


def _view(array: ArrayView, offset: int, shape: tuple[int, ...], strides: Any, place: Place) -> Any:
    if isinstance(array, _InvalidView):
        return array
    element = array.layout.element
    layout = layout_of(element, shape, strides)
    whole = rules.Footprint(0, array.shape, array.strides)
    if problem := rules.view_problem(rules.Footprint(offset, shape, layout.strides), whole):
        return _InvalidView(problem, place)
    return array.at(array.pointer + offset * element.itemsize, layout)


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


def _check_extents(shape: tuple[int, ...], place: Place) -> tuple[int, ...]:
    if problem := rules.extents_problem(shape):
        _fail(problem, place)
    return shape


def _tensor_map(
    encode: Callable[..., bytes],
    array: ArrayView,
    itemsize: int,
    box: tuple[int, ...],
    is_swizzled: bool,
    place: Place,
) -> bytes:
    pointer, shape, strides = array[:3]
    if 0 in shape:
        return b""  # Kernels load nothing from an empty array.
    if problem := tma.array_problem(pointer, shape, strides, itemsize):
        _fail(problem, place)
    return encode(pointer, shape, strides, itemsize, box, box[-1] * itemsize if is_swizzled else 0)


def copy_bits(destination: ArrayView, source: ArrayView) -> None:
    """Copy between two host arrays with the processor."""
    bits = f"u{source.layout.element.itemsize}"
    np.copyto(destination.as_numpy().view(bits), source.as_numpy().view(bits))


def _divide(dividend: int, divisor: int) -> int:
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


NAMES: dict[str, Any] = {
    "DTYPES": dtypes.BY_NAME,
    "fail": _fail,
    "subview": _subview,
    "view": _view,
    "span": _span,
    "tensor_map": _tensor_map,
    "check_copy": _check_copy,
    "check_pack": _check_pack,
    "check_memcpy": _check_memcpy,
    "check_extents": _check_extents,
    "divide": _divide,
    "divide_floats": np.errstate(all="ignore")(lambda a, b: np.float64(a) / b),
}
