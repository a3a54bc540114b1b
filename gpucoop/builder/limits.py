"""Limits on what is unrolled, so that no compile seems to hang."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from gpucoop.errors import InvalidValueError

Item = TypeVar("Item")

MOST_ITEMS = 1024
"""The most items of a thread in one load, store, collective or tile: four times its registers."""
MOST_ITERATIONS = 16384
"""The most iterations of an unrolled loop, times those of the unrolled loops around it."""

_copies = ContextVar("copies", default=1)
"""How many copies the enclosing unrolled loops make of the code that is being traced."""


def items(count: int) -> int:
    if count > MOST_ITEMS:
        raise InvalidValueError(
            f"the limit is {MOST_ITEMS} items for each thread at a time; got {count}. "
            "Take them in a loop over range(...)"
        )
    return count


def unrolled(things: Iterable[Item]) -> Iterator[Item]:
    """Iterate over the things, unless they are too many. An iterator is counted as it goes."""
    outer = _copies.get()
    if isinstance(things, Sized):
        _require_few(outer * len(things))
    return _counted(things, outer)


def _counted(things: Iterable[Item], outer: int) -> Iterator[Item]:
    for count, thing in enumerate(things, 1):
        _require_few(outer * count)
        yield thing


@contextmanager
def unrolling(things: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Iterate as `unrolled` does, and count the iterations against the loops traced inside."""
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
