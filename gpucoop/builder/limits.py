"""Limits on what is written out item by item, so that no compile seems to hang."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from gpucoop.errors import InvalidValueError

MOST_ITEMS = 1024
"""For each thread, in one load, store, collective or tile. It has registers for a quarter."""
MOST_ITERATIONS = 16384
"""Of a loop that is written out, times those of such loops around it."""

_copies = ContextVar("copies", default=1)
"""How often the code that is being traced is written out."""


def items(count: int) -> int:
    if count > MOST_ITEMS:
        raise InvalidValueError(
            f"the limit is {MOST_ITEMS} items for each thread at a time; got {count}. "
            "Take them in a loop over range(...)"
        )
    return count


def unrolled(things: Iterable[Any]) -> Iterator[Any]:
    """The things, unless they are too many. Those without a length are counted as they come."""
    outer = _copies.get()
    if isinstance(things, Sized):
        _require_few(outer * len(things))
    return _counted(things, outer)


def _counted(things: Iterable[Any], outer: int) -> Iterator[Any]:
    for count, thing in enumerate(things, 1):
        _require_few(outer * count)
        yield thing


@contextmanager
def unrolling(things: Iterable[Any]) -> Iterator[Iterator[Any]]:
    """As `unrolled`, for a loop whose body is traced in this context."""
    iterations = unrolled(things)
    token = _copies.set(_copies.get() * max(len(things) if isinstance(things, Sized) else 1, 1))
    try:
        yield iterations
    finally:
        _copies.reset(token)


def _require_few(iterations: int) -> None:
    if iterations > MOST_ITERATIONS:
        raise InvalidValueError(
            f"the limit is {MOST_ITERATIONS} rounds that are written out, in a loop and those "
            f"around it; got {iterations}. A loop over range(...), or over an argument, stays a "
            "loop"
        )
