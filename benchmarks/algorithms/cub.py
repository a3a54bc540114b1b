"""Calls the functions of device.cu on tensors."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from benchmarks.peers import build_libraries

_PARTS = 6


@cache
def _libraries() -> list[ctypes.CDLL]:
    return build_libraries(Path(__file__).with_name("device.cu"), _PARTS)


def prepared(name: str, *tensors: torch.Tensor) -> Callable[[], None]:
    """A call on the items of the first tensor, whose workspace is already there."""
    function = next(getattr(each, name) for each in _libraries() if hasattr(each, name))
    size = ctypes.c_size_t()

    def call(workspace: int | None) -> None:
        pointers = (ctypes.c_void_p(each.data_ptr()) for each in tensors)
        if status := function(
            ctypes.c_void_p(workspace), ctypes.byref(size), tensors[0].numel(), *pointers
        ):
            raise RuntimeError(f"CUB's {name} failed with the CUDA error {status}")

    call(None)
    workspace = torch.empty(size.value + 1, dtype=torch.uint8, device="cuda")
    return lambda: call(workspace.data_ptr())
