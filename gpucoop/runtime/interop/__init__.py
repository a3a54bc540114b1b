"""Other libraries' arrays and streams. No library is imported that the user has not."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np

from gpucoop.errors import InvalidTypeError
from gpucoop.runtime.interop import protocols
from gpucoop.runtime.interop.cupy import CuPy
from gpucoop.runtime.interop.masks import is_masked, mask_error
from gpucoop.runtime.interop.numpy import NUMPY
from gpucoop.runtime.interop.torch import Torch
from gpucoop.runtime.views import ArrayView, Library

_torch, _cupy = cache(Torch), cache(CuPy)


@cache
def viewer_for(kind: type) -> Callable[[Any], ArrayView] | None:
    """The function that views arrays of this type; None if it is no array type."""
    if is_masked(kind):
        return _refuse_masked
    if issubclass(kind, np.ndarray):
        return NUMPY.view
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kind, torch.Tensor):
        return _torch(torch).view
    # Some CuPy versions export negative strides wrongly through DLPack.
    if cupy and issubclass(kind, cupy.ndarray):
        return _cupy(cupy).view
    is_foreign = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    return _view_foreign if is_foreign and not issubclass(kind, np.generic) else None


def is_array(thing: Any) -> bool:
    return viewer_for(thing.__class__) is not None or hasattr(thing, "__cuda_array_interface__")


def view_of(array: Any) -> ArrayView:
    if not is_array(array):
        raise InvalidTypeError(
            f"expected an array (NumPy, torch, CuPy, JAX, DLPack); got {type(array).__name__}"
        )
    return (viewer_for(array.__class__) or _view_foreign)(array)


def _refuse_masked(array: Any) -> NoReturn:
    raise mask_error("this array")


def _view_foreign(array: Any) -> ArrayView:
    # DLPack wants a stream, and the current one is the least likely to disturb a capture.
    library = library_in_use()
    return protocols.view_of(array, library.current_stream if library else lambda device: 0)


def library_in_use() -> Library | None:
    """The library whose stream and memory a call follows if it takes no array."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        return _torch(torch)
    return _cupy(cupy) if cupy else None


def stream_handle(stream: Any) -> int:
    if isinstance(stream, int) and not isinstance(stream, bool) and stream >= 0:
        return stream
    for name in ("cuda_stream", "ptr"):
        if isinstance(handle := getattr(stream, name, None), int):
            return handle
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise InvalidTypeError(
        f"a stream is one of torch, CuPy or cuda.core, or a raw handle; got {stream!r}"
    )
