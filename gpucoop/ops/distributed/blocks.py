"""What every task does with its block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpucoop.locks import fork_safe_lock
from gpucoop.ops.arguments import array_argument
from gpucoop.ops.copy import copyto
from gpucoop.runtime.views import HOST

_turn = fork_safe_lock()


@contextmanager
def taking_turns() -> Iterator[None]:
    """A worker's threads share a device. Together they would each compile the same kernels, and
    each take the memory that the limits allow."""
    with _turn:
        yield


def as_rows(block: Any) -> Any:
    """A view of device memory, or a NumPy array that lasts as long as the block."""
    view = array_argument(block, "a block of X", "KMeans")
    return view.as_numpy() if view.device == HOST else view


def host_copy(array: Any, name: str, call: str) -> np.ndarray[Any, Any]:
    view = array_argument(array, name, call)
    if view.device == HOST:  # This may be a client without a GPU.
        return view.as_numpy().copy()
    copyto(copy := np.empty(view.shape, view.layout.element), array)
    return copy
