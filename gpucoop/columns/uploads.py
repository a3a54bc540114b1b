"""Small helpers for putting things on a device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpucoop.errors import DeviceError, FormatError, InvalidValueError
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView, layout_of


def uploaded(array: np.ndarray[Any, Any], call: Call) -> ArrayView:
    """The driver has taken the bytes when this returns, unless they are pinned."""
    copy, source = call.allocate(array.shape, array.dtype), view_of(np.ascontiguousarray(array))
    flat = layout_of(np.uint8, (array.nbytes,))
    if array.nbytes:
        call.memcpy(copy.at(copy.pointer, flat), source.at(source.pointer, flat))
    return copy


def require_room(device: Device, size: float, thing: str) -> None:
    if size > device.total_bytes:
        raise InvalidValueError(
            f"{thing} would take {size:,.0f} bytes, and the device has {device.total_bytes:,}"
        )


@contextmanager
def preparing(device: Device, arrays: Any = ()) -> Iterator[Call]:
    """A call that ends with a wait, so that what it has made suits every stream.

    If its kernels find a column corrupt, that is an error in the data.
    """
    try:
        with device.call(arrays, None, keeping=()) as call:
            yield call
            device.wait(call.stream)
            device.raise_reported(call.stream)
    except DeviceError as error:
        if not error.message.startswith("a column is corrupt"):
            raise
        raise FormatError(error.message.partition(" (in ")[0]) from None
