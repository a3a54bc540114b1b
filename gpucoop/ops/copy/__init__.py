"""`gp.copyto`."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from gpucoop.dialects.copy import StridedOp
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.explain import Explanation, Rehearsal, explains
from gpucoop.jit.library import Runner, compiled, require_provider
from gpucoop.ops.arguments import array_argument, note_change
from gpucoop.ops.copy.planning import Plan, Request, Side, plan_copy
from gpucoop.ops.shortcuts import Shortcuts
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import is_array
from gpucoop.runtime.masks import refuse_masks
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView
from gpucoop.target import WIDEST_ACCESS_BYTES

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

_shortcuts = Shortcuts()


def copyto(
    dst: Any,
    src: Any,
    casting: Casting = "same_kind",
    *,
    stream: Any = None,
    provider: str | None = None,
) -> None:
    """Copy `src` into `dst`, as `numpy.copyto` does, between any views on the host or the device.

    Args:
        dst: the array to write to.
        src: an array, a number or a nested list. It is broadcast to `dst`, and may overlap it.
        casting: which changes of dtype are allowed, as in NumPy.
        stream: the stream to run on, in place of the arrays' current one.
        provider: the name of a provider to force.
    """
    if provider is not None or not _shortcuts.run((dst, src), casting, stream):
        job = _prepare(dst, src, casting, provider)
        plan = plan_copy(job.request)
        if _discards_imaginary_parts(job.request):
            message = "casting complex numbers to real ones discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        elif provider is None and len(plan.steps) == 1 and len(job.arrays) == 2:
            program = job.device.load(compiled(plan.steps[0].kind, job.device))
            direct = job.device.direct_call(program, job.arrays)
            _shortcuts.remember(job.arrays, casting, plan.steps[0].operands(job.arrays), direct)
        with job.device.call(job.arrays, stream) as call:
            _execute(Runner(job.device, call), plan, job.buffers, provider)
    note_change(dst)


@explains(copyto)
def _explain(
    dst: Any,
    src: Any,
    casting: Casting = "same_kind",
    *,
    stream: Any = None,
    provider: str | None = None,
) -> Explanation:
    job = _prepare(dst, src, casting, provider)
    _execute(rehearsal := Rehearsal(job.device), plan_copy(job.request), job.buffers, provider)
    return rehearsal.explanation(StridedOp.name)


def copy_views(
    runner: Runner, destination: ArrayView, source: ArrayView, casting: Casting = "no"
) -> None:
    """A copy within another library call, between arrays that do not overlap."""
    sides = _side(destination, runner.device), _side(source, runner.device)
    _execute(runner, plan_copy(Request(*sides, casting)), [destination, source], None)


class _Job(NamedTuple):
    device: Device
    request: Request
    arrays: list[ArrayView]
    buffers: list[Any]
    """The destination, and the source: a view, or the bytes of a number."""


def _prepare(dst: Any, src: Any, casting: Casting, provider: str | None) -> _Job:
    if not isinstance(casting, str) or casting not in get_args(Casting):
        raise InvalidValueError(
            f"casting is one of {', '.join(get_args(Casting))}; got {casting!r}"
        )
    require_provider(provider, StridedOp.name)
    written = array_argument(dst, "dst", "copyto")
    if written.is_read_only:
        raise InvalidValueError(f"the destination, of type {type(dst).__name__}, is read-only")
    if not is_array(src):
        src = _converted(src, written.layout.element, casting)
        if not src.ndim:
            device = device_for([written])
            bits = src.tobytes()
            request = Request(_side(written, device), None, casting, None, len(set(bits)) == 1)
            return _Job(device, request, [written], [written, bits])
    arrays = [written, read := array_argument(src, "src", "copyto")]
    device = device_for(arrays)
    sides = _side(written, device), _side(read, device)
    distance = read.pointer - written.pointer if written.meets(read) else None
    return _Job(device, Request(*sides, casting, distance), arrays, arrays)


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


def _execute(runner: Runner, plan: Plan, given: Sequence[Any], provider: str | None) -> None:
    """A forced provider is for the first step, which is the one that `explain` names."""
    buffers = [*given, *(runner.allocate((size,), np.uint8) for size in plan.temporaries)]
    for step in plan.steps:
        runner.run(step.kind._replace(provider=provider), step.operands(buffers))
        provider = None
