"""Hands a call to torch or JAX where they trace it, own its buffers, or record its gradient.

This module is on the path of every call, so it imports neither of them.
"""

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from gpucoop.builder.dtypes import DType


def is_in_dynamo() -> bool:
    """Whether `torch.compile` is reading this code, and not running it."""
    return False


def _typed_number_in_dynamo(dtype: DType, value: Any) -> Any:
    from gpucoop.jit.frameworks import dynamo

    return dynamo.typed_number(dtype.name, value)


# Dynamo reads these in the functions' place. Asking torch would cost every call far more.
is_in_dynamo._torchdynamo_inline = lambda: True  # type: ignore[attr-defined]
DType.__call__._torchdynamo_inline = _typed_number_in_dynamo  # type: ignore[attr-defined]


def launcher_in_dynamo(kernel: Any, shape: tuple[Any, ...]) -> Callable[..., Any]:
    from gpucoop.jit.frameworks import dynamo

    stream = shape[2] if len(shape) > 2 else None
    return lambda *given, **named: dynamo.call(kernel, shape[:2], given, named, stream)


def framework_for(leaves: Sequence[Any], has_backward: bool) -> ModuleType | None:
    """The module whose `call(callee, packed, stream)` is to make a call, if any is."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and (tensors := [each for each in leaves if isinstance(each, torch.Tensor)]):
        wants_gradient = has_backward and any(each.requires_grad for each in tensors)
        if (wants_gradient and torch.is_grad_enabled()) or any(map(is_fake, tensors)):
            from gpucoop.jit.frameworks import autograd

            return autograd
    if jax and any(isinstance(each, jax.Array) for each in leaves):
        from gpucoop.jit.frameworks import xla

        return xla if xla.takes(leaves) else None
    return None


def is_fake(tensor: Any) -> bool:
    """Whether a tensor is one that torch traces with."""
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_symbolic(number: Any) -> bool:
    """Whether a number is a size that torch leaves open."""
    return type(number).__name__ == "SymInt"
