"""Lets a process fork while its other threads work.

Those threads do not exist in the child, so what they hold stays held there: a lock of ours, of
llvmlite's, or of a module that is half imported. A fork therefore waits for the work that takes
such locks, and the child frees the rest.
"""

# These take locks before a fork too. Hooks run in reverse order, so ours waits before theirs lock.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import TypeVar

Result = TypeVar("Result")


_entrance = threading.RLock()
"""The lock that a fork holds while it waits, so that a stream of new work cannot starve it."""
_working: dict[int, "threading.Lock"] = {}
"""Each thread that a fork must wait for, and a lock that it holds until it is done."""
_foreign_locks: list[AbstractContextManager[object]] = []
_own_locks: list["threading.Lock"] = []
_forking = threading.local()


@contextmanager
def holding_off_forks() -> Iterator[None]:
    """Make another thread's fork wait until this ends. It nests, and many threads can be in it."""
    if (thread := threading.get_ident()) in _working:
        yield
        return
    with (until_done := threading.Lock()):
        try:
            with _entrance:
                _working[thread] = until_done
            yield
        finally:
            _working.pop(thread, None)


def fork_safe_lock() -> "threading.Lock":
    """A lock that is free in a forked child. It lives for good.

    If what it guards could be found half done there, take it under `holding_off_forks`.
    """
    _own_locks.append(lock := threading.Lock())
    return lock


def once(make: Callable[[], Result]) -> Callable[[], Result]:
    """As `functools.cache`, but threads that call it together all get the same result."""
    made: dict[None, Result] = {}
    return lambda: made[None] if made else made.setdefault(None, make())


def take_for_forks(lock: AbstractContextManager[object]) -> None:
    """Have forks take another library's reentrant lock, which a finalizer may take anywhere."""
    _foreign_locks.append(lock)


def _before_fork() -> None:
    _forking.held = ExitStack()
    _forking.held.enter_context(_entrance)
    for thread, until_done in _working.copy().items():
        if thread != threading.get_ident():
            with until_done:
                pass
    for lock in _foreign_locks:
        _forking.held.enter_context(lock)


def _after_fork() -> None:
    if held := vars(_forking).pop("held", None):  # The fork may have begun before this import.
        held.close()


def _after_fork_in_child() -> None:
    _after_fork()
    for lock in filter(lambda each: each.locked(), _own_locks):
        lock.release()
    if sys.version_info < (3, 12):  # Later ones have no lock in a `cached_property`.
        for each in _cached_properties():
            vars(each)["lock"] = threading.RLock()


def _cached_properties() -> Iterator["cached_property[object]"]:
    modules = [module for name, module in sys.modules.items() if name.startswith("gpucoop.")]
    classes = {each for module in modules for each in vars(module).values() if _is_class(each)}
    return (
        each for kind in classes for each in vars(kind).values() if type(each) is cached_property
    )


def _is_class(thing: object) -> bool:
    return issubclass(type(thing), type)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
