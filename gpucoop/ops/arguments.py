"""What every library call does with its array arguments."""

import sys
from contextlib import nullcontext
from typing import Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.errors import Error, InvalidTypeError, InvalidValueError
from gpucoop.ops.distributed import is_dask_array
from gpucoop.runtime.interop import is_array, stream_handle, view_of
from gpucoop.runtime.views import HOST, ArrayView


def array_argument(array: Any, name: str, call: str) -> ArrayView:
    if not is_array(array):
        kind = "a Dask array" if is_dask_array(array) else type(array).__name__
        raise InvalidTypeError(
            f"argument {name!r} of {call} must be an array (NumPy, torch, CuPy, JAX, DLPack); "
            f"got {kind}"
        )
    if _is_tensor(array) and array.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise InvalidValueError(
            f"{call} has no gradient, and {name!r} requires one; "
            "pass it with .detach(), or call under torch.no_grad()"
        )
    try:
        return view_of(array)
    except Error as error:
        raise type(error)(f"argument {name!r} of {call}: {error}") from None


def float_argument(array: Any, name: str, call: str) -> ArrayView:
    view = array_argument(array, name, call)
    if not dtypes.is_float_type(element := view.layout.element):
        raise InvalidTypeError(f"{name} is float16, bfloat16, float32 or float64; got {element}")
    return view


def result_argument(array: Any, name: str, call: str) -> ArrayView:
    view = array_argument(array, name, call)
    if view.is_read_only:
        raise InvalidValueError(f"argument {name!r} of {call} is read-only")
    if problem := view.layout.self_overlap_problem:
        raise InvalidValueError(f"argument {name!r} of {call}: {problem}")
    return view


def new_array_like(
    array: Any, stream: Any, shape: tuple[int, ...] | None = None, dtype: DType | None = None
) -> Any:
    """A packed array of the same library and device, safe to write on the stream.

    By default it also has the same shape and dtype.
    """
    handle, cupy = None if stream is None else stream_handle(stream), sys.modules.get("cupy")
    if _is_tensor(array):
        theirs = dtype and getattr(sys.modules["torch"], dtype.name)
        with nullcontext() if handle is None or not array.is_cuda else _on_stream(array, handle):
            return array.new_empty(array.shape if shape is None else shape, dtype=theirs)
    view = view_of(array)
    description = (
        view.shape if shape is None else shape,
        dtype.dtype if dtype else view.layout.element,
    )
    if cupy and isinstance(array, cupy.ndarray):
        with array.device, nullcontext() if handle is None else cupy.cuda.ExternalStream(handle):
            return cupy.empty(*description)
    if view.device == HOST:
        return np.empty(*description)
    raise InvalidTypeError(
        f"results are made for torch, CuPy and NumPy; for a {type(array).__name__}, pass `out=`"
    )


def _on_stream(tensor: Any, handle: int) -> Any:
    cuda, device = sys.modules["torch"].cuda, tensor.device
    return cuda.stream(
        cuda.ExternalStream(handle, device) if handle else cuda.default_stream(device)
    )


def note_change(array: Any) -> None:
    """Lets autograd notice if it had saved this tensor for a backward pass."""
    if _is_tensor(array) and not array.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(array)


def _is_tensor(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)
