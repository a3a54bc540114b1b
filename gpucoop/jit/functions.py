"""Makes one object of the functions that a `lambda` or a `partial` gives anew each time."""

from collections.abc import Callable
from functools import lru_cache, partial
from types import CellType, FunctionType
from typing import Any

from gpucoop.builder.dtypes import is_host_number
from gpucoop.jit.arguments import Constant

MERGED_TYPES = (FunctionType, partial)
_MOST_FUNCTIONS = 1024


class _Definition:
    """A function, which equals any other with its code and the same things bound."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.contents: Any
        """What may yet change in the function, as it is now."""
        if isinstance(function, partial):
            keywords = tuple(function.keywords.items())
            self.contents = canonical(function.func), function.args, keywords
            self._key = _key_of(self.contents)
        else:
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


def canonical(function: Any) -> Any:
    """An equivalent function, so that code which was compiled for one serves the others.

    Anything else is given back as it is.
    """
    if type(function) not in MERGED_TYPES:
        return function
    try:
        return _copy_of(_Definition(function))
    except ValueError:  # One of its variables has no value yet.
        return function


@lru_cache(_MOST_FUNCTIONS)
def _copy_of(definition: _Definition) -> Callable[..., Any]:
    """The copy has cells and keywords of its own, since the first function's may yet change."""
    if isinstance(first := definition.function, partial):
        inner, arguments, keywords = definition.contents
        return partial(inner, *arguments, **dict(keywords))
    cells = tuple(map(CellType, definition.contents))
    copy = FunctionType(
        first.__code__, first.__globals__, first.__name__, first.__defaults__, cells
    )
    copy.__kwdefaults__ = dict(first.__kwdefaults__ or {})
    copy.__annotations__ = first.__annotations__
    return copy
