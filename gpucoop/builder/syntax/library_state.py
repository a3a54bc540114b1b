"""Where libraries keep the state that their objects and functions give to a user's code."""

import functools
import gc
import inspect
import re
import weakref
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from gpucoop.builder.introspection.bytecode import members_in
from gpucoop.builder.introspection.packages import is_users

_MOST_RESULTS = 16
"""A larger cache memoizes a function. A small one often holds settings, which may change."""
_CALLED_BY_SYNTAX = ("__getitem__", "__iter__", "__len__", "__contains__")
_TORCH_SETTINGS = re.compile(r"(is|are)_\w+_enabled|get_default_\w+|get_float32_matmul_precision")


def named_by_methods(kind: type, names: Iterable[str]) -> set[str]:
    """The attributes that a library's methods of these names use, also through other methods."""
    found: set[str] = set()
    # A module of torch's, which has `__getattr__`, would lead from `__call__` to all of its hooks.
    pending = [*names, *_CALLED_BY_SYNTAX, *["__call__"] * (not hasattr(kind, "__getattr__"))]
    while pending:
        new = _named_by_method(kind, pending.pop()) - found
        found |= new
        pending += new
    return found


@functools.lru_cache(maxsize=4096)
def _named_by_method(kind: type, name: str) -> frozenset[str]:
    entries = (vars(each).get(name) for each in kind.__mro__ if not is_users(each))
    getters = (each.fget if isinstance(each, property) else each for each in entries)
    methods = (inspect.unwrap(each) for each in getters if isinstance(each, FunctionType))
    codes = (each.__code__ for each in methods if isinstance(each, FunctionType))
    return frozenset().union(*map(members_in, codes))


def reader_of(thing: Any) -> Callable[[], Any] | None:
    """How to read the state of a thing that keeps it in no attribute."""
    if isinstance(thing, ContextVar):
        return functools.partial(_value_of, thing)
    if isinstance(thing, weakref.ref):
        return thing
    is_torchs = inspect.isroutine(thing) and getattr(thing, "__module__", None) == "torch"
    if is_torchs and _TORCH_SETTINGS.fullmatch(thing.__name__):
        return lambda: str(thing())
    return None


def _value_of(variable: ContextVar[Any]) -> tuple[Any, ...]:
    try:
        return (variable.get(),)
    except LookupError:
        return ()


def is_cache(thing: object) -> bool:
    return isinstance(thing, functools._lru_cache_wrapper)


def results_in(cache: Any) -> list[object] | None:
    """What a cache of `functools` holds, which only the garbage collector lists. None if large."""
    if (info := cache.cache_info()).currsize > _MOST_RESULTS:
        return None
    held = [x for x in gc.get_referents(cache) if x is not vars(cache) and not callable(x)]
    if info.maxsize is None:
        return [result for each in held if isinstance(each, dict) for result in each.values()]
    return [each for each in held if not _is_index(each)]


def still_holds(cache: Any, results: list[object]) -> bool:
    """False once a cache has been cleared, which is how settings are loaded again."""
    now = results_in(cache)
    return now is None or set(map(id, now)).issuperset(map(id, results))


def _is_index(thing: object) -> bool:
    """Whether it is the dict by which a bounded cache finds the links that hold its results."""
    return isinstance(thing, dict) and all(
        type(each).__module__ == "functools" for each in thing.values()
    )
