"""Launches a thread for each of some rows."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from gpucoop.builder.lazy import host, lang
from gpucoop.rounding import ceil_divide

_THREADS = 256


def launch_over(count: Any, function: Callable[..., None], *arguments: Any) -> None:
    """In a routine, call a device function with each number below a count, and the arguments."""

    @wraps(function)
    def kernel(count: Any, *arguments: Any) -> None:
        number = lang.this_grid().rank()
        lang.cond(number < count, lambda: function(number, *arguments))

    host.launch(kernel, ceil_divide(count, _THREADS), _THREADS, count, *arguments)
