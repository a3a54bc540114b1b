"""`gp.rms_norm`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gpucoop.builder.lazy import host
from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.ops.arguments import checked_real, require, same_shape
from gpucoop.ops.batches import as_input, as_output, has_unit_stride
from gpucoop.ops.routines import LibraryRoutine

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array

_LARGEST_EPS = float(np.finfo(np.float32).max)


@LibraryRoutine.of("norm.rms")
def rms_norm(
    x: AnyArray,
    weight: AnyArray | None,
    eps: float = 1e-6,
    *,
    out: AnyArray | None = None,
    stream: Any = None,
    provider: Const = None,
) -> Any:
    """`x * rsqrt(mean(x * x) + eps) * weight` over the last axis, for numbers of any size.

    Args:
        x: an array of float16, bfloat16 or float32, with at least one axis.
        weight: a 1-d array of any of those types, as long as that axis; or None.
        out: the array to write to, which may be `x`. By default a new one, of `x`'s library.
        stream: the stream to run on, in place of the arrays' current one.
        provider: "tma" or "plain", to force one.
    """
    _check(x, {"x": x, "weight": weight, "out": out})
    eps = checked_real(eps, "eps", "a finite float32, and not negative", _LARGEST_EPS)
    is_new, out = out is None, host.empty_like(x) if out is None else out
    if host.guard(x.size == 0):
        return out
    is_safe = is_new or _is_apart(x, out) or host.guard(_are_same(x, out))
    rows = as_input(x if is_safe and has_unit_stride(x) else host.packed_copy(x), 1)
    if weight is not None:
        is_usable = has_unit_stride(weight) and (is_new or _is_apart(weight, out))
        weight = weight if is_usable else host.packed_copy(weight)
    with as_output(out, 1, in_place=has_unit_stride(out)) as written:
        host.op("norm.rms", input=rows, output=written, eps=eps, weight=weight, provider=provider)
    return out


@rms_norm.backward
@LibraryRoutine.of("norm.rms")
def rms_norm_backward(gradient: AnyArray, x: AnyArray, weight: AnyArray | None, eps: float) -> Any:
    from gpucoop.ops import norm_gradients  # Its kernels would load the compiler.

    return norm_gradients.gradients(gradient, x, weight, eps)


def _check(x: "Array", arrays: dict[str, "Array | None"]) -> None:
    if not x.ndim:
        raise InvalidValueError("x needs a last axis to normalize over; got a 0-d array")
    for name, array in arrays.items():
        if array is not None:
            if not array.dtype.is_float or array.dtype.bits not in (16, 32):
                raise InvalidTypeError(f"{name} is float16, bfloat16 or float32; got {array.dtype}")
            wanted = x.shape[-1:] if name == "weight" else x.shape
            rule = "for x of ", x.shape, f", {name} has the shape ", wanted
            require(name == "x" or same_shape(array.shape, wanted), *rule, "; got ", array.shape)


def _is_apart(array: "Array", out: "Array") -> bool:
    return (meets := host.overlap(array, out)) is False or host.guard(~meets)


def _are_same(x: "Array", out: "Array") -> Any:
    if x.ssa is out.ssa or x.dtype is not out.dtype:
        return x.ssa is out.ssa
    places = ((host.address(each), *host.strides_of(each)) for each in (x, out))
    return same_shape(*places)
