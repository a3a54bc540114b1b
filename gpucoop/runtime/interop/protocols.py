"""The arrays of any other library, by DLPack or by the CUDA array interface."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpucoop.errors import InvalidValueError
from gpucoop.runtime.interop import dlpack
from gpucoop.runtime.interop.masks import mask_error
from gpucoop.runtime.interop.numpy import NUMPY
from gpucoop.runtime.views import ArrayView, layout_from_bytes, layout_of

LEGACY_STREAM = 1  # The protocols' name for the stream that the driver calls 0.


def view_of(array: Any, current_stream: Callable[[int], int]) -> ArrayView:
    if isinstance(own := getattr(array, "_gpucoop_view", None), ArrayView):
        return replace(own, owner=array, is_whole=True)
    try:
        view = _by_dlpack(array, current_stream) if _has_dlpack(array) else _by_interface(array)
    except (AttributeError, BufferError, TypeError) as error:
        raise _unshared(array, error) from None
    return replace(view, is_read_only=True) if _is_jax(array) else view


def _has_dlpack(array: Any) -> bool:
    return hasattr(array, "__dlpack__")


def _is_jax(array: Any) -> bool:
    return type(array).__module__.startswith("jax")


def _unshared(array: Any, error: Exception) -> InvalidValueError:
    return InvalidValueError(f"this {type(array).__name__} cannot be shared: {error}")


def _by_dlpack(array: Any, current_stream: Callable[[int], int]) -> ArrayView:
    place, device = array.__dlpack_device__()
    if place in (dlpack.CPU, dlpack.PINNED):
        return NUMPY.view(np.asarray(array) if _is_jax(array) else np.from_dlpack(array))
    if place not in (dlpack.CUDA, dlpack.MANAGED):
        raise BufferError(f"it is neither on the host nor on CUDA; its device type is {place}")
    return dlpack.view_in(dlpack.request(array, current_stream(device) or LEGACY_STREAM), array)


def _by_interface(array: Any) -> ArrayView:
    from gpucoop.runtime.driver import device_of

    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise mask_error("this array")
    element, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    strides, stream = interface.get("strides"), interface.get("stream")
    layout = (
        layout_from_bytes(element, shape, tuple(strides)) if strides else layout_of(element, shape)
    )
    pointer, is_read_only = interface["data"]
    stream = 0 if stream == LEGACY_STREAM else stream
    return ArrayView(pointer, layout, device_of(pointer), array, None, is_read_only, stream)


def borrow(view: ArrayView, stream: int) -> Any:
    """Have a foreign array's library order its work before the stream's. Keep what this gives."""
    if view.stream is not None or not _has_dlpack(view.owner):
        return view.owner
    try:
        return dlpack.request(view.owner, stream or LEGACY_STREAM)
    except BufferError as error:
        raise _unshared(view.owner, error) from None
