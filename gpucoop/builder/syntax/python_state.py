"""The state that plain Python can read or change, given the objects that it starts from.

It is found by name: an attribute counts if any function that can be called has that name in its
code. Of the standard library and of array libraries, only the methods of an object are followed,
and only to its own attributes.
"""

import argparse
import functools
import inspect
import os
import sys
import threading
from collections import deque
from collections.abc import (
    Callable,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    MutableSequence,
    MutableSet,
)
from functools import partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.introspection.bytecode import members_in, named_by, names_in
from gpucoop.builder.introspection.packages import is_own, is_users
from gpucoop.builder.syntax import library_state

MISSING: Any = object()

_CONSTANTS = (int, float, complex, str, bytes, range, np.generic, np.dtype, CodeType, type(None))
_BY_ANY_NAME = {"getattr", "setattr", "vars", "__dict__", "asdict", "astuple", "replace"}
_MOST_INTERNAL_ITEMS = 1024
"""A library's larger containers hold data, as a dataset does. Only their lengths are watched."""
_WRAPPED = ("__func__", "__self__", "__wrapped__", "fget", "func", "args", "keywords")
_WRAPPERS = (partial, property, staticmethod, classmethod, functools.cached_property)


class StateRef(NamedTuple):
    """One piece of Python state, such as a global, an attribute or the items of a container."""

    owner: object
    name: Hashable
    read: Callable[[], Any]
    is_internal: bool = False
    """Whether only a library's code leads to it."""

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name


class _Found(NamedTuple):
    thing: Any
    is_through_code: bool = False
    is_internal: bool = False


def is_inert(thing: object) -> bool:
    """Whether a thing can never change. Our own objects change only by emitting ops."""
    return _is_constant(thing) or (is_own(thing) and not isinstance(thing, tuple))


def _is_constant(thing: object) -> bool:
    """A row of a structured array passes for a scalar, but is a view."""
    return issubclass(type(thing), _CONSTANTS) and not isinstance(thing, np.void)


def is_array(thing: object) -> bool:
    return hasattr(type(thing), "tolist") and not _is_constant(thing)


def is_tensor(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_container(thing: object) -> bool:
    return is_array(thing) or isinstance(thing, Mapping | MutableSequence | MutableSet)


def contents(container: Any) -> Any:
    """A copy of what a container holds now, as nested tuples."""
    if isinstance(container, np.ndarray | np.void) and not container.dtype.hasobject:
        return container.dtype, container.shape, container.tobytes()
    if is_array(container):
        return (container.tolist(),)
    return tuple(container.items() if isinstance(container, Mapping) else container)


def is_same(now: Any, before: Any) -> bool:
    """Whether two readings of some state would compile alike. 1, 1.0 and True would not."""
    if now is before or type(now) is not type(before):
        return now is before
    if isinstance(now, tuple | list):
        return len(now) == len(before) and all(map(is_same, now, before))
    if isinstance(now, float | np.floating):
        return float(now).hex() == float(before).hex()
    if _is_constant(now):
        return bool(now == before)
    if isinstance(now, partial):
        return is_same(*((each.func, each.args, contents(each.keywords)) for each in (now, before)))
    if inspect.isroutine(now):  # A method is made anew each time it is read.
        return bool(now == before)
    return is_array(now) and is_same(contents(now), contents(before))


def outer_name(function: FunctionType, name: str) -> StateRef:
    """The state behind a name that is not local to the function. Unbound, it reads as MISSING."""
    if name in (free := function.__code__.co_freevars):
        cell = (function.__closure__ or ())[free.index(name)]
        return StateRef(cell, name, partial(_in_cell, cell))
    return StateRef(function.__globals__, name, partial(function.__globals__.get, name, MISSING))


def definition_refs(function: FunctionType) -> Iterator[StateRef]:
    """A function's code and defaults, which IPython's autoreload replaces in the same object."""
    yield _attribute(function, "__code__")
    for name in "__defaults__", "__kwdefaults__":
        if defaults := getattr(function, name):
            yield _attribute(function, name)
            if isinstance(defaults, dict):
                yield items_ref(defaults)


def _in_cell(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


class ReachableState:
    """All that code can get at from some things. With `names=None`, every attribute of theirs."""

    def __init__(self, things: Iterable[object], names: Iterable[str] | None = ()) -> None:
        self.things: dict[int, object] = {}
        self.refs: list[StateRef] = []
        """The pieces of state. An object's come after the one that leads to it."""
        self.through_code: set[int] = set()
        """The things that only a function's outer names lead to, and those names' owners."""
        self.internal: set[int] = set()
        """The things that only a library's code leads to."""
        self.names, self._takes_all = set(names or ()), names is None
        self._members = set(self.names)
        """Those of the names that follow a dot."""
        self._objects: list[object] = []
        self._followed: set[tuple[int, str]] = set()
        self._pending = deque(map(_Found, things))
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for thing in self._objects:
                self._follow_attributes(thing)

    def _visit(self, thing: Any, is_through_code: bool, is_internal: bool) -> None:
        if is_inert(thing) or id(thing) in self.things:
            return
        self.things[id(thing)] = thing
        if is_through_code:
            self.through_code.add(id(thing))
        if is_internal:
            self.internal.add(id(thing))
        if read := library_state.reader_of(thing):
            self._add_ref(StateRef(thing, "()", read))
        elif isinstance(thing, FunctionType):
            self._follow_code(thing)
        elif isinstance(thing, _WRAPPERS) or inspect.isroutine(thing):
            self._follow_wrapper(thing)
        else:
            if isinstance(thing, tuple | frozenset):
                self._add(thing, thing, is_internal)
            elif is_container(thing) and not is_tensor(thing):  # `tensor_reads` has those.
                self._add_ref(items_ref(thing, is_internal))
            self._objects.append(thing)

    def _add(self, parent: object, things: Iterable[object], is_internal: bool = False) -> None:
        is_through_code = id(parent) in self.through_code
        self._pending.extend(_Found(each, is_through_code, is_internal) for each in things)

    def _add_ref(self, ref: StateRef) -> None:
        self.refs.append(ref)
        self._add(ref.owner, [ref.read()], ref.is_internal)

    def _follow_wrapper(self, wrapper: object) -> None:
        self._add(wrapper, [getattr(wrapper, name, None) for name in _WRAPPED])
        if library_state.is_cache(wrapper) and (results := library_state.results_in(wrapper)):
            self.through_code.add(id(wrapper))
            read = partial(library_state.still_holds, wrapper, results)
            self._add_ref(StateRef(wrapper, len(results), read, is_internal=True))
            self._add(wrapper, results, is_internal=True)
        elif not isinstance(getattr(wrapper, "__self__", sys), ModuleType):
            self.names.add(name := getattr(wrapper, "__name__", ""))
            self._members.add(name)

    def _follow_code(self, function: FunctionType) -> None:
        if function is os.getenv:
            self._pending.append(_Found(os.environ, is_through_code=True))
        if not is_users(function):
            return
        names = names_in(function.__code__)
        if "globals" in names:
            names |= {each for each in function.__code__.co_consts if isinstance(each, str)}
        self.names |= names
        self._members |= members_in(function.__code__)
        self._takes_all |= bool(names & _BY_ANY_NAME)
        for name in sorted({*function.__code__.co_freevars, *names & function.__globals__.keys()}):
            ref = outer_name(function, name)
            self.through_code.add(id(ref.owner))
            self._add_ref(ref)
        self.through_code.add(id(function))
        for ref in definition_refs(function):
            self._add_ref(ref)
        self._add(function, map(sys.modules.get, named_by(function.__code__, "IMPORT_NAME")))
        if function.__dict__:
            self._objects.append(function)

    def _follow_attributes(self, thing: object) -> None:
        """Add the attributes that code may name, without running any property."""
        if isinstance(thing, type):
            self._follow_class(thing, is_called=True)
        elif isinstance(thing, ModuleType) and not is_users(thing):
            self._add(thing, map(vars(thing).get, self._new(thing, self._members)))
        else:
            self._follow_fields(thing)
            self._follow_class(type(thing), is_called=False)

    def _follow_fields(self, thing: object) -> None:
        is_open = is_users(thing) or isinstance(thing, SimpleNamespace | argparse.Namespace)
        is_open &= not isinstance(thing, ModuleType)
        fields = fields_of(thing)
        wanted = fields if self._takes_all and is_open else fields & self.names
        if is_open and self._new(thing, {"__dict__"}):
            self._add_ref(StateRef(thing, "__dict__", lambda: tuple(_attributes(thing))))
        for name in self._new(thing, wanted | (_held_for_getattr(thing) & self.names)):
            self._add_ref(_attribute(thing, name))
        if fields and not is_container(thing):
            used = library_state.named_by_methods(type(thing), self._members)
            for name in self._new(thing, fields & used):
                self._add_ref(_attribute(thing, name)._replace(is_internal=True))

    def _follow_class(self, kind: type, *, is_called: bool) -> None:
        for each in filter(is_users, kind.__mro__):
            entries = vars(each)
            special = {name for name in entries if _is_special(name, entries[name], is_called)}
            for name in self._new(each, special | (entries.keys() & self.names)):
                self._add_ref(StateRef(each, name, partial(entries.get, name, MISSING)))

    def _new(self, owner: object, names: set[str]) -> list[str]:
        """The names that have not been followed from this owner yet. They now count as followed."""
        new = sorted(name for name in names if (id(owner), name) not in self._followed)
        self._followed.update((id(owner), name) for name in new)
        return new


def items_ref(container: object, is_internal: bool = False) -> StateRef:
    if is_internal and _size(container) > _MOST_INTERNAL_ITEMS:
        return StateRef(container, "size", partial(_size, container), is_internal)
    return StateRef(container, None, partial(contents, container), is_internal)


def _size(container: Any) -> int:
    return int(container.size) if hasattr(container, "ndim") else len(container)


def _attribute(owner: object, name: str) -> StateRef:
    return StateRef(owner, name, partial(getattr, owner, name, MISSING))


def _is_special(name: str, method: object, is_called: bool) -> bool:
    """Whether Python may call the method without its name, as `+` calls `__add__`.

    Those that `dataclass` generates are left out: they name every field, so all would be watched.
    """
    is_written = isinstance(method, FunctionType) and method.__code__.co_filename != "<string>"
    if name in ("__init__", "__post_init__", "__new__"):
        return is_called
    return is_written and name.startswith("__") and name != "__repr__"


def _held_for_getattr(thing: object) -> set[str]:
    """The keys of the dicts in which a library may keep attributes, as torch's modules do."""
    if (method := getattr(type(thing), "__getattr__", None)) is None or is_users(method):
        return set()
    attributes = _attributes(thing).values()
    return {key for each in attributes if isinstance(each, dict) for key in each}


def fields_of(thing: object) -> set[str]:
    entries = (entry for kind in type(thing).__mro__ for entry in vars(kind).items())
    slots = (name for name, each in entries if isinstance(each, MemberDescriptorType))
    return {*_attributes(thing), *slots}


def _attributes(thing: object) -> dict[str, object]:
    """An object's `__dict__`, if it has one. Plainly asking could run a `__getattr__`."""
    return vars(thing) if type(thing).__dictoffset__ or isinstance(thing, threading.local) else {}
