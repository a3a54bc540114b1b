"""Keeps Python's garbage collector out of a compile.

A compile makes enough objects to set off a full collection, which walks all that the program has
imported. With torch, that takes longer than compiling a small kernel.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """Whoever finds it running restarts it, so threads that compile in turns cannot starve it."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        gc.enable()
        _is_paused = False


def _restart_in_child() -> None:
    """The thread that would have restarted it does not exist there."""
    if _is_paused:
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
