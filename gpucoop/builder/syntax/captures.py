"""What a trace read from outside the kernel. If any of it changes, the trace is stale."""

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar

from gpucoop.builder.introspection.packages import is_own, is_users
from gpucoop.builder.syntax import python_state
from gpucoop.builder.syntax.python_state import MISSING, ReachableState, StateRef, is_same
from gpucoop.errors import Location

Part = TypeVar("Part")
Guard: TypeAlias = tuple[StateRef, Any]

_current: ContextVar["Captures | None"] = ContextVar("captures", default=None)


class Captures:
    """The outside state that one trace has read, with a guard for each piece."""

    def __init__(self) -> None:
        self._guards: dict[Hashable, Guard] = {}
        """How to read each piece of state again, and what it was."""
        self._outer: dict[int, object] = {}
        """The objects that outlive the trace."""
        self.doubts: list[Location | None] = []
        """Where plain Python changed outside state or read a timer, so may not do so again."""
        self.reads_the_time = False

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
        kept = {key: _after_trace(guard) for key, guard in self._guards.items()}
        self._guards = {key: guard for key, guard in kept.items() if guard is not None}
        self._outer.clear()

    def __bool__(self) -> bool:
        return bool(self._guards)

    @property
    def refs(self) -> list[StateRef]:
        return [ref for ref, _ in self._guards.values()]

    def are_current(self) -> bool:
        return _all_hold(self._guards.values())

    def keep_guards_of(self, earlier: "Captures") -> None:
        """A trace that has added to a cache knows better which of its keys count."""
        self._guards |= {key: each for key, each in earlier._guards.items() if _all_hold([each])}

    def adopt(self, thing: object) -> None:
        if not python_state.is_inert(thing) and id(thing) not in self._outer:
            self._outer[id(thing)] = thing
            if isinstance(thing, partial):
                self.guard(python_state.items_ref(thing.keywords))
                thing = thing.func, *thing.args
            for item in thing if isinstance(thing, tuple | frozenset) else ():
                self.adopt(item)

    def guard(self, ref: StateRef) -> None:
        if ref.key not in self._guards:
            self._guards[ref.key] = ref, (seen := ref.read())
            self.adopt(seen)


def _after_trace(guard: Guard) -> Guard | None:
    """The guard to keep; None for what the trace itself changed, such as a count of calls.

    A mapping that only gained keys may be a cache or settings with defaults, so its values count.
    """
    ref, seen = guard
    if _all_hold([guard]):
        return guard
    if ref.name is None and isinstance(owner := ref.owner, Mapping):
        keys = list(owner)
        if is_same(python_state.contents(owner)[: len(seen)], seen):
            ref = ref._replace(read=lambda: [owner.get(key, MISSING) for key in keys])
            return ref, ref.read()
    return None


def _all_hold(guards: Iterable[Guard]) -> bool:
    try:
        for ref, seen in guards:
            if (now := ref.read()) is not seen and not is_same(now, seen):
                return False
    except Exception:  # An item or an attribute is gone. The next trace will say which.
        return False
    return True


def adopt(*things: object) -> None:
    """Note that these objects come from outside the kernel."""
    if (captures := _current.get()) is not None:
        captures.adopt(things)


def doubt(location: Location | None, reads_the_time: bool = False) -> None:
    if (captures := _current.get()) is not None:
        captures.doubts.append(location)
        captures.reads_the_time |= reads_the_time


def is_outer(thing: object) -> bool:
    captures = _current.get()
    is_lasting = isinstance(thing, ModuleType | type | CellType)
    return captures is not None and (is_lasting or id(thing) in captures._outer)


def guard(ref: StateRef) -> None:
    if (captures := _current.get()) is not None:
        captures.guard(ref)


def read_outer(function: FunctionType, name: str) -> Any:
    """What a name that is not local to the function means there; MISSING if nothing."""
    ref = python_state.outer_name(function, name)
    found = ref.read()
    # Every kernel names `gp` and `coop`, and no launch should pay for watching them.
    if not is_own(function) and not (isinstance(found, ModuleType) and is_own(found)):
        guard(ref)
    is_global = name not in function.__code__.co_freevars
    return getattr(builtins, name, MISSING) if found is MISSING and is_global else found


def read_part(owner: object, name: Hashable, read: Callable[[], Part]) -> Part:
    """Read and guard one attribute or item, and nothing else of its owner."""
    found = read()
    if isinstance(owner, tuple) or not is_outer(owner):
        return found
    is_frozen = getattr(getattr(type(owner), "__dataclass_params__", None), "frozen", False)
    if not is_frozen and (not isinstance(owner, ModuleType | type) or is_users(owner)):
        guard(StateRef(owner, name, read))
    adopt(found)
    return found


def read_whole(thing: object) -> None:
    """Note that any item of a container may have been read, or any field of a dataclass.

    The same goes for those inside it, except arrays, which nothing reads unnoticed.
    """
    if _current.get() is None:
        return
    pending, seen = [thing], set()
    while pending:
        if python_state.is_inert(each := pending.pop()) or id(each) in seen:
            continue
        seen.add(id(each))
        if is_outer(each) and python_state.is_container(each):
            guard(python_state.items_ref(each))
        pending += (part for part in _parts_of(each) if not python_state.is_array(part))


def _parts_of(thing: object) -> Iterable[object]:
    if hasattr(type(thing), "__dataclass_fields__"):
        names = python_state.fields_of(thing)
        return [read_part(thing, name, partial(getattr, thing, name, None)) for name in names]
    if isinstance(thing, dict):
        return thing.values()
    return thing if isinstance(thing, tuple | list) else ()


def watch(found: ReachableState) -> None:
    """Note what plain Python, which runs out of our sight, may read."""
    for ref in found.refs:
        if id(ref.owner) in found.through_code or is_outer(ref.owner):
            guard(ref)
