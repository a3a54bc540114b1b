"""The outer names that a trace read. If one is bound to something else, the trace is stale."""

import builtins
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CellType, CodeType, FunctionType
from typing import Any

MISSING: Any = object()

_current: ContextVar["Captures | None"] = ContextVar("captures", default=None)


class Captures:
    def __init__(self) -> None:
        self._globals: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}
        self._cells: dict[int, tuple[CellType, Any]] = {}
        self._watched: set[FunctionType] = set()

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def __bool__(self) -> bool:
        return bool(self._globals or self._cells)

    def are_current(self) -> bool:
        for namespace, name, seen in self._globals.values():
            if namespace.get(name, MISSING) is not seen:
                return False
        return not self._cells or all(
            _contents(cell) is seen for cell, seen in self._cells.values()
        )


def is_own(function: FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] == "gpucoop"


def _is_own_module(thing: Any) -> bool:
    """Every kernel names `gp` and `coop`, and no launch should pay for watching them."""
    return inspect.ismodule(thing) and thing.__name__.partition(".")[0] == "gpucoop"


def read_outer(function: FunctionType, name: str) -> Any:
    """What a name that is not local to the function means there; MISSING if nothing."""
    captures = None if is_own(function) else _current.get()
    if name in (free := function.__code__.co_freevars):
        cell = (function.__closure__ or ())[free.index(name)]
        found = _contents(cell)
        if captures is not None:
            captures._cells[id(cell)] = cell, found
        return found
    namespace = function.__globals__
    found = namespace.get(name, MISSING)
    if captures is not None and not _is_own_module(found):
        captures._globals[id(namespace), name] = namespace, name, found
    return getattr(builtins, name, MISSING) if found is MISSING else found


def watch(function: Any) -> None:
    """Record the outer names of a function that will run as plain Python, out of our sight."""
    captures = _current.get()
    while inspect.ismethod(function) or isinstance(function, functools.partial):
        function = function.__func__ if inspect.ismethod(function) else function.func
    if captures is None or not inspect.isfunction(function):
        return
    if function in captures._watched or is_own(function):
        return
    captures._watched.add(function)
    global_names = names_in(function.__code__) & function.__globals__.keys()
    for name in (*function.__code__.co_freevars, *global_names):
        found = read_outer(function, name)
        if getattr(found, "__module__", None) == function.__module__:
            watch(found)


def names_in(code: CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(names_in, nested))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
