"""Views of other libraries' arrays and streams. No library is imported that the user has not."""

import sys
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np

from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.runtime.masks import is_masked, mask_error
from gpucoop.runtime.views import HOST, ArrayView, Probe, layout_from_bytes, layout_of

_DLPACK_HOST_DEVICES = (1, 3)  # Plain and pinned memory.
NO_ORDERING = -1
LEGACY_STREAM = 1  # The protocols' name for the stream that the driver calls 0.


@cache
def viewer_for(kind: type) -> Callable[[Any], ArrayView] | None:
    """The function that views arrays of this type; None if it is no array type."""
    if is_masked(kind):
        return _refuse_masked
    if issubclass(kind, np.ndarray):
        return _view_numpy
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kind, torch.Tensor):
        return _torch_viewer(torch)
    # Some CuPy versions export negative strides wrongly through DLPack.
    if cupy and issubclass(kind, cupy.ndarray):
        return _cupy_viewer(cupy)
    is_foreign = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    return _view_foreign if is_foreign and not issubclass(kind, np.generic) else None


def is_array(thing: Any) -> bool:
    return viewer_for(thing.__class__) is not None or hasattr(thing, "__cuda_array_interface__")


def view_of(array: Any) -> ArrayView:
    if not is_array(array):
        raise InvalidTypeError(
            "expected a number, None or an array (NumPy, torch, CuPy, JAX, DLPack); got "
            f"{type(array).__name__}. For any other value, annotate the parameter with gp.Const"
        )
    return (viewer_for(array.__class__) or _view_foreign)(array)


def _refuse_masked(array: Any) -> NoReturn:
    raise mask_error("this array")


def _view_numpy(array: np.ndarray[Any, Any]) -> ArrayView:
    layout = layout_from_bytes(array.dtype, array.shape, array.strides)
    return ArrayView.of(array.ctypes.data, layout, HOST, array, not array.flags.writeable)


def library_in_use() -> Probe | None:
    """The library whose stream and memory a call follows if it takes no array."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        return _torch_probe(torch)
    return _cupy_probe(cupy) if cupy else None


@cache
def _torch_probe(torch: Any) -> Probe:
    # The public call builds a Stream object, which would be a third of a launch's time.
    raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    current_stream = raw_stream or (lambda device: torch.cuda.current_stream(device).cuda_stream)

    named = cache(partial(torch.device, "cuda"))

    def allocate(device: int, size: int) -> tuple[int, Any]:
        memory = torch.empty(size, dtype=torch.uint8, device=named(device))
        return memory.data_ptr(), memory

    def identify(x: Any) -> tuple[int, Hashable]:
        is_refused = (x.requires_grad and torch.is_grad_enabled()) or x.is_neg() or x.is_conj()
        return x.data_ptr(), (x.dtype, x.shape, x.stride(), x.get_device(), is_refused)

    layout = "{0}.dtype, {0}.shape, {0}.stride(), {0}.get_device()"
    return Probe("{0}.data_ptr()", layout, current_stream, allocate, True, identify)


def _torch_viewer(torch: Any) -> Callable[[Any], ArrayView]:
    plain = _torch_probe(torch)
    # Only `.conj().imag` is lazily negated, and no part of a complex tensor has a stride of 1.
    wary = plain._replace(layout=plain.layout + ", {0}.is_neg()")

    def view(tensor: Any) -> ArrayView:
        if not (tensor.is_cuda or tensor.is_cpu):
            raise InvalidValueError(f"a tensor must be on the CPU or on CUDA; got {tensor.device}")
        if tensor.is_neg():
            raise InvalidValueError("this tensor is lazily negated; call .resolve_neg() first")
        if tensor.is_conj():
            raise InvalidValueError("this tensor is lazily conjugated; call .resolve_conj() first")
        if tensor.is_quantized:
            raise InvalidTypeError("this tensor is quantized; call .int_repr() or .dequantize()")
        try:
            pointer = tensor.data_ptr()
            layout = layout_of(tensor.dtype, tensor.shape, tensor.stride())
        except RuntimeError as error:
            raise InvalidTypeError(f"a tensor must be dense and strided: {error}") from None
        probe = plain if 1 in layout.strides else wary
        return ArrayView.of(pointer, layout, tensor.get_device(), tensor, probe=probe)

    return view


def _identify_cupy(x: Any) -> tuple[int, Hashable]:
    return x.data.ptr, (x.dtype, x.shape, x.strides, x.data.device_id)


@cache
def _cupy_probe(cupy: Any) -> Probe:
    def current_stream(device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)

    def allocate(device: int, size: int) -> tuple[int, Any]:
        with cupy.cuda.Device(device):
            memory = cupy.cuda.alloc(size)
        return memory.ptr, memory

    layout = "{0}.dtype, {0}.shape, {0}.strides, {0}.data.device_id"
    return Probe(
        "{0}.data.ptr",
        layout,
        current_stream,
        allocate,
        False,
        _identify_cupy,
        cupy.cuda.get_current_stream,
    )


def _cupy_viewer(cupy: Any) -> Callable[[Any], ArrayView]:
    probe = _cupy_probe(cupy)

    def view(array: Any) -> ArrayView:
        layout, memory = layout_from_bytes(array.dtype, array.shape, array.strides), array.data
        return ArrayView.of(memory.ptr, layout, memory.device_id, array, probe=probe)

    return view


def _view_foreign(array: Any) -> ArrayView:
    try:
        return _view_by_protocol(array)
    except (BufferError, TypeError) as error:
        raise _unshared(array, error) from None


def _unshared(array: Any, error: Exception) -> InvalidValueError:
    return InvalidValueError(f"this {type(array).__name__} cannot be shared: {error}")


def _view_by_protocol(array: Any) -> ArrayView:
    is_jax = type(array).__module__.startswith("jax")
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
        view = _view_numpy(np.asarray(array) if is_jax else np.from_dlpack(array))
        return view._replace(is_read_only=view.is_read_only or is_jax)
    # JAX takes the request for no ordering as a stream handle.
    export = _export(array, LEGACY_STREAM if is_jax else NO_ORDERING)
    layout = layout_of(export.dtype, export.shape, export.strides)
    return ArrayView.of(export.ptr, layout, export.device_id, array, export.readonly or is_jax)


def _export(array: Any, stream: int) -> Any:
    from cuda.core.utils import StridedMemoryView

    return StridedMemoryView.from_any_interface(array, stream)


def borrow(view: ArrayView, stream: int) -> Any:
    """Have a foreign array's library order its work before the stream's. Keep what this gives."""
    try:
        return _export(view.owner, stream or LEGACY_STREAM)
    except BufferError as error:
        raise _unshared(view.owner, error) from None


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
