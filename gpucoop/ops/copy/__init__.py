"""`gp.copyto`."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.jit.lazy import inlining
from gpucoop.jit.routine import LibraryCall
from gpucoop.ops.arguments import array_argument, is_traced_array, require
from gpucoop.ops.copy.planning import Request, Side, plan_copy
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import is_array
from gpucoop.runtime.interop.masks import refuse_masks
from gpucoop.runtime.views import ArrayView
from gpucoop.target import WIDEST_ACCESS_BYTES

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


class _Copyto(LibraryCall):
    """Outside a program it also copies types that the IR lacks, in steps on types that it has."""

    subject = "copy.strided"
    has_results = False

    def __init__(self, function: Any) -> None:
        super().__init__(*self._adopt(function))

    def inline(self, *arguments: Any) -> None:
        self._call_function(*inlining.checked(self._signature, arguments))

    def _prepared(self, given: Sequence[Any]) -> Sequence[Any]:
        dst, src, casting, provider = given
        _require_casting(casting)
        if not is_array(src) and not np.isscalar(src):
            src = _converted(src, array_argument(dst, "dst", "copyto").dtype, casting)
        return dst, src, casting, provider

    def run(self, call: Call, /, *arguments: Any) -> None:
        dst, src, casting, provider = arguments
        if dst.is_read_only:
            raise InvalidValueError("the destination is read-only")
        if isinstance(src, ArrayView):
            distance = src.pointer - dst.pointer if dst.meets(src) else None
            request = Request(_side(dst, call.device), _side(src, call.device), casting, distance)
        else:
            src = _converted(src, dst.dtype, casting).tobytes()
            request = Request(_side(dst, call.device), None, casting, None, len(set(src)) == 1)
        _execute(call, request, [dst, src], provider)


@_Copyto
def copyto(
    dst: AnyArray,
    src: Any,
    casting: Const = "same_kind",
    *,
    stream: Any = None,
    provider: Const = None,
) -> None:
    """Copy `src` into `dst`, as `numpy.copyto` does, between any views on the host or the device.

    Args:
        dst: the array to write to.
        src: an array, a number or a nested list. It is broadcast to `dst`, and may overlap it.
        casting: which changes of dtype are allowed, as in NumPy.
        stream: the stream to run on, in place of the arrays' current one.
        provider: the name of a provider to force.
    """
    _require_casting(casting)
    if not np.can_cast(_type_for_casting(src, dst.dtype), dst.dtype, casting):
        raise InvalidTypeError(
            f"cannot cast {getattr(src, 'dtype', src)} to {dst.dtype} under {casting=}"
        )
    is_python_integer = type(src) is int or (
        getattr(src, "is_weak", False) and not src.dtype.is_float
    )
    if is_python_integer and (dtype := dst.dtype).dtype.kind in "iu":
        fits = (src >= dtype.lowest) & (src <= dtype.highest)
        require(fits, "the Python integer ", src, f" is out of bounds for {dtype}")
    dst.assign(src, provider)


def _type_for_casting(source: Any, wanted: Any) -> Any:
    """The source's type. As in NumPy, a Python number takes the wanted one if its kind fits."""
    if is_traced_array(source) or not getattr(source, "is_weak", not hasattr(source, "dtype")):
        return source.dtype
    is_float = isinstance(source, float) or (hasattr(source, "dtype") and source.dtype.is_float)
    return np.result_type(
        wanted.dtype, 0.0 if is_float else False if isinstance(source, bool) else 0
    )


def copy_views(
    call: Call, destination: ArrayView, source: ArrayView, casting: Casting = "no"
) -> None:
    """A copy within another library call, between arrays that do not overlap."""
    sides = _side(destination, call.device), _side(source, call.device)
    _execute(call, Request(*sides, casting), [destination, source], None)


def _require_casting(casting: Any) -> None:
    if not isinstance(casting, str) or casting not in get_args(Casting):
        raise InvalidValueError(
            f"casting is one of {', '.join(get_args(Casting))}; got {casting!r}"
        )


def _converted(data: Any, element: np.dtype[Any], casting: Casting) -> np.ndarray[Any, Any]:
    """Python data as an array. NumPy itself converts a number, whose rules go by its value."""
    refuse_masks(data, "a part of the source")
    try:
        array: np.ndarray[Any, Any] = np.asanyarray(data)
        if array.ndim == 0 and (np.isscalar(data) or isinstance(data, int)):
            np.copyto(array := np.zeros((), element), data, casting)
    except (TypeError, ValueError, OverflowError) as error:
        kind = InvalidTypeError if isinstance(error, TypeError) else InvalidValueError
        raise kind(f"cannot copy this {type(data).__name__} to {element}: {error}") from None
    if array.dtype.hasobject and not element.hasobject:
        raise InvalidTypeError(
            f"the source is an array, a number or a list of numbers; got {type(data).__name__}"
        )
    return array


def _discards_imaginary_parts(request: Request) -> bool:
    is_complex = request.source is not None and request.source.layout.element.kind == "c"
    return is_complex and request.destination.layout.element.kind not in "cb"


def _side(view: ArrayView, device: Device) -> Side:
    return Side(view.layout, view.pointer % WIDEST_ACCESS_BYTES, not device.holds(view))


def _execute(call: Call, request: Request, given: Sequence[Any], provider: str | None) -> None:
    """Plan a copy and run its steps. A forced provider is for the first, which `explain` names."""
    plan = plan_copy(request)
    if _discards_imaginary_parts(request):
        message = "casting complex numbers to real ones discards the imaginary part"
        call.warn(message, np.exceptions.ComplexWarning)
    buffers = [*given, *(call.allocate((size,), np.uint8) for size in plan.temporaries)]
    for number, step in enumerate(plan.steps):
        step.run(call, buffers, None if number else provider)
