"""Makes one object of the functions that a `lambda` gives anew each time that it is evaluated."""

from functools import lru_cache
from types import CellType, FunctionType
from typing import Any

from gpucoop.builder.dtypes import is_host_number
from gpucoop.jit.arguments import Constant

_MOST_FUNCTIONS = 1024


class _Definition:
    """A function, which equals any other with its code and the same things bound."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.contents = [each.cell_contents for each in function.__closure__ or ()]
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        bound = (*self.contents, *defaults, *function.__annotations__.values())
        self._key = id(function.__code__), id(function.__globals__), *map(_key_of, bound)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Definition) and self._key == other._key


def _key_of(thing: Any) -> object:
    if isinstance(thing, tuple):
        return type(thing), *map(_key_of, thing)
    return Constant(thing) if isinstance(thing, str) or is_host_number(thing) else id(thing)


def canonical(function: FunctionType) -> FunctionType:
    """An equivalent function, so that code which was compiled for one serves the others."""
    try:
        return _copy_of(_Definition(function))
    except ValueError:  # One of its variables has no value yet.
        return function


@lru_cache(_MOST_FUNCTIONS)
def _copy_of(definition: _Definition) -> FunctionType:
    """The copy has cells of its own, since those of the first function may yet be assigned to."""
    first, cells = definition.function, tuple(map(CellType, definition.contents))
    copy = FunctionType(
        first.__code__, first.__globals__, first.__name__, first.__defaults__, cells
    )
    copy.__kwdefaults__, copy.__annotations__ = first.__kwdefaults__, first.__annotations__
    return copy
