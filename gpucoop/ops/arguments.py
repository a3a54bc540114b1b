"""What every library call does with its array arguments."""

import sys
from typing import Any

from gpucoop.errors import Error, InvalidTypeError, InvalidValueError
from gpucoop.runtime.interop import is_array, view_of
from gpucoop.runtime.views import ArrayView


def array_argument(array: Any, name: str, call: str) -> ArrayView:
    if not is_array(array):
        raise InvalidTypeError(
            f"argument {name!r} of {call} must be an array (NumPy, torch, CuPy, JAX, DLPack); "
            f"got {type(array).__name__}"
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


def note_change(array: Any) -> None:
    """Lets autograd notice if it had saved this tensor for a backward pass."""
    if _is_tensor(array) and not array.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(array)


def _is_tensor(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)
