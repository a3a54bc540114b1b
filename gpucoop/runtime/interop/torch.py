"""torch's tensors."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.runtime.views import HOST, ArrayView, Layout, Library, layout_of


class Torch(Library):
    pointer = "{0}.data_ptr()"
    layout = "{0}.dtype, {0}.shape, {0}.stride(), {0}.get_device(), {0}.is_neg(), in_jit_trace()"
    gradient = "{0}.requires_grad"
    gradient_mode = "is_grad_enabled(), forward_ad._current_level"
    mode = "dispatch_modes() and is_traced()"
    knows_graphs = True

    def __init__(self, torch: Any) -> None:
        self._torch, self._forward_ad = torch, torch.autograd.forward_ad
        self._in_jit_trace = getattr(torch._C, "_is_tracing", bool)  # torch is removing it.
        self.names = {
            "is_grad_enabled": torch.is_grad_enabled,
            "forward_ad": self._forward_ad,
            "dispatch_modes": torch._C._len_torch_dispatch_stack,
            "in_jit_trace": self._in_jit_trace,
            "is_traced": self._is_traced,
        }
        # The public call builds a Stream object, which would be a third of a launch's time.
        if raw_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            self.current_stream = raw_stream  # type: ignore[method-assign]
        self.note_writes = lambda tensors: [*map(torch.autograd.graph.increment_version, tensors)]
        if torch.__version__ >= "2.5":
            self.note_writes = torch._C._increment_version

    def view(self, array: Any) -> ArrayView:
        self._require_plain(array)
        try:
            layout = layout_of(array.dtype, array.shape, array.stride())
            pointer, storage = array.data_ptr(), array.untyped_storage()
            room = storage.nbytes() - (pointer - storage.data_ptr()) if storage.data_ptr() else 0
        except RuntimeError as error:
            raise InvalidTypeError(f"a tensor must be dense and strided: {error}") from None
        if layout.high > max(room, 0):
            raise InvalidValueError(
                f"this {type(array).__name__} has no memory for its {tuple(array.shape)} elements; "
                "its storage was freed, or it wraps another tensor"
            )
        return ArrayView(pointer, layout, array.get_device(), array, self)

    def _is_traced(self) -> bool:
        """Whether torch records the operators that run on real tensors. A launch is none."""
        proxy = self._torch._C._TorchDispatchModeKey.PROXY
        return bool(self._in_jit_trace() or self._torch._C._get_dispatch_mode(proxy))

    def _require_plain(self, tensor: Any) -> None:
        if self._is_traced():
            raise InvalidValueError(
                "torch.jit.trace, and make_fx on real tensors, would leave this call out of their "
                'graph; use torch.compile, torch.export or tracing_mode="fake"'
            )
        if type(tensor).__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__:
            raise InvalidTypeError(
                f"a {type(tensor).__name__} stands for other memory, or for none; pass the plain "
                "tensor, such as .to_local() of a DTensor"
            )
        if not (tensor.is_cuda or tensor.is_cpu):
            raise InvalidValueError(f"a tensor must be on the CPU or on CUDA; got {tensor.device}")
        if tensor.is_neg():
            raise InvalidValueError("this tensor is lazily negated; call .resolve_neg() first")
        if tensor.is_conj():
            raise InvalidValueError("this tensor is lazily conjugated; call .resolve_conj() first")
        if tensor.is_quantized:
            raise InvalidTypeError("this tensor is quantized; call .int_repr() or .dequantize()")

    def gradient_problem(self, array: Any) -> str | None:
        if array.requires_grad and self._torch.is_grad_enabled():
            return "requires one; add a backward program, pass .detach(), or use torch.no_grad()"
        if self._forward_ad.unpack_dual(array).tangent is not None:
            return "has a forward-mode tangent; pass it with .detach()"
        return None

    def can_repeat(self, view: ArrayView) -> bool:
        # Nothing quick to read tells a dual tensor, and only a complex one can be conjugated.
        return bool(self._forward_ad._current_level < 0 and view.layout.element.kind != "c")

    def matcher(self, arrays: Sequence[Any]) -> Callable[..., bool]:
        """The guards of `torch.compile` check several tensors faster than Python reads one."""
        guards = self._torch._C._dynamo.guards.TensorGuards(
            *arrays,
            dynamic_dims_sizes=[list(each.shape) for each in arrays],
            dynamic_dims_strides=[list(each.stride()) for each in arrays],
        )
        return guards.check  # type: ignore[no-any-return]

    def allocator(self, layout: Layout, device: int) -> Callable[[], Any]:
        torch = self._torch
        description = layout.shape, layout.strides
        dtype = getattr(torch, layout.element.name)
        # What Inductor calls takes half the time, but knows only the current device.
        quick = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
        if quick and device != HOST and torch.cuda.device_count() == 1:
            return partial(quick, *description, dtype)
        place = torch.device("cpu") if device == HOST else torch.device("cuda", device)
        return partial(torch.empty_strided, *description, dtype=dtype, device=place)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def array_of(self, view: ArrayView) -> Any:
        tensor = view.owner
        moved = (view.pointer - tensor.data_ptr()) // tensor.element_size()
        return tensor.as_strided(view.shape, view.strides, tensor.storage_offset() + moved)

    def current_stream(self, device: int) -> int:
        return int(self._torch.cuda.current_stream(device).cuda_stream)

    def on_stream(self, stream: int, device: int) -> AbstractContextManager[Any]:
        cuda = self._torch.cuda
        chosen = cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
        context: AbstractContextManager[Any] = cuda.stream(chosen)
        return context

    def keep_for(self, array: Any, stream: Any) -> bool:
        # A foreign stream may be destroyed before torch frees the tensor and records on it.
        if is_torchs := type(stream) is self._torch.cuda.Stream:
            array.record_stream(stream)
        return is_torchs
