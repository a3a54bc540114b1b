"""Keeps Python's garbage collector out of a compile, and out of a command's start and exit.

A compile makes enough objects to set off a full collection, which walks all that the program has
imported. With torch, that takes longer than compiling a small kernel.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Whoever finds it running restarts it, so threads that compile in turns cannot starve it."""
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


@contextmanager
def collecting_afterwards() -> Iterator[None]:
    """No thread collects meanwhile. This one then frees all garbage, so none is left for later."""
    was_running = gc.isenabled()
    with collector_paused():
        try:
            yield
        finally:
            if was_running:
                gc.collect()


@contextmanager
def importing_for_a_command() -> Iterator[None]:
    """Spares a command the collections that find nothing: among its imports, and at its exit."""
    atexit.register(gc.freeze)
    with collector_paused():
        yield
