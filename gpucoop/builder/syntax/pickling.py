"""How kernels and helpers are pickled."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any, NamedTuple, SupportsIndex

from gpucoop.builder.introspection import source
from gpucoop.builder.introspection.bytecode import names_in
from gpucoop.builder.syntax import captures
from gpucoop.errors import CompileError, InvalidValueError

_FORMAT_VERSION = 1
"""The format of a pickle by value. `__setstate__` must read every version that was ever written."""
_FIRST_PROTOCOL_WITH_DOTTED_NAMES = 4


class Contents(NamedTuple):
    function: FunctionType
    text: str
    """The function's source, as it was when it was decorated."""
    options: dict[str, Any]
    """The other arguments of `__init__`."""


class Decorated:
    """A wrapper that pickles as a function would: by name, or with cloudpickle by value.

    An object is not told which pickler has it. So it hands over two functions that are named as its
    attributes, and the pickler's own rule for functions decides. Pickles store those two names.
    """

    __qualname__: str

    def _contents(self) -> Contents:
        raise NotImplementedError

    def _rebuild(self, function: FunctionType, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if not _is_found_by_name(self):
            return object.__new__, (type(self),), self._state()
        if int(protocol) < _FIRST_PROTOCOL_WITH_DOTTED_NAMES:
            return self.__qualname__
        return self._pickled_object, (), self._pickled_state

    @functools.cached_property
    def _pickled_object(self) -> Callable[[], object]:
        return self._attribute("_pickled_object", _Fork(self, lambda: (object.__new__, type(self))))

    @functools.cached_property
    def _pickled_state(self) -> Callable[[], object]:
        """The state, pickled apart from the object since a function's globals may lead back."""
        return self._attribute("_pickled_state", _Fork(None, lambda: (dict, self._state())))

    def _attribute(self, name: str, fork: "_Fork") -> Callable[[], object]:
        def attribute() -> object:
            return fork()

        attribute.__module__ = self.__module__
        attribute.__qualname__ = f"{self.__qualname__}.{name}"
        return attribute

    def _state(self) -> dict[str, Any]:
        function, text, options = self._contents()
        return {
            "format_version": _FORMAT_VERSION,
            "options": options,
            "function": function,
            "sources": _sources(function, text),
        }

    def __setstate__(self, given: Any) -> None:
        if (state := given() if callable(given) else given) is None:
            return
        if (version := state["format_version"]) > _FORMAT_VERSION:
            raise InvalidValueError(
                f"this gpucoop reads pickles of kernels and helpers up to format "
                f"{_FORMAT_VERSION}; got {version}, so upgrade it"
            )
        for function, origin, text in state["sources"]:
            if not _is_found_by_name(function):  # Else it is this process's own, and may be newer.
                source.adopt_text(function, origin, text)
        self._rebuild(state["function"], state["options"])


class _Fork:
    """A callable that gives `here`, and whose unpickled copy makes the call `elsewhere` gave."""

    def __init__(self, here: object, elsewhere: Callable[[], tuple[object, ...]]) -> None:
        self._here, self._elsewhere = here, elsewhere

    def __call__(self) -> object:
        return self._here

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial, self._elsewhere()


def _is_found_by_name(thing: Any) -> bool:
    try:
        return operator.attrgetter(thing.__qualname__)(sys.modules[thing.__module__]) is thing
    except (AttributeError, KeyError):
        return False


def _sources(function: FunctionType, text: str) -> list[tuple[FunctionType, str, str]]:
    """The source of the function, and of the plain helpers it names, which may be callbacks."""
    texts = {function: text}
    for each in _plain_helpers(function):
        with suppress(CompileError):  # Its file was edited, which matters only to a callback.
            texts[each] = source.text_alone(source.definition_of(each), source.lines_around(each))
    # Some versions of cloudpickle drop a function's file name.
    return [(each, each.__code__.co_filename, text) for each, text in texts.items()]


def _plain_helpers(function: FunctionType) -> list[FunctionType]:
    """The functions of the same module that a function names, that those name, and so on."""
    found = [function]
    for each in found:
        for thing in _named_by(each):
            is_helper = isinstance(thing, FunctionType) and thing.__module__ == function.__module__
            if is_helper and thing not in found:
                found.append(thing)
    return found[1:]


def _named_by(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    names = sorted({*code.co_freevars, *names_in(code)})
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    for thing in (*defaults, *(captures.read_outer(function, name) for name in names)):
        if isinstance(thing, dict | list | tuple):
            yield from thing.values() if isinstance(thing, dict) else thing
        else:
            yield thing.func if isinstance(thing, functools.partial) else thing
