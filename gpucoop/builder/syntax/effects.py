"""Refuses side effects that would happen once, when compiling, and not each time the code runs."""

import datetime
import functools
import io
import os
import pickle
import random
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, MethodType, MethodWrapperType
from typing import Any, TypeVar

from gpucoop.builder.syntax import captures, tensor_reads
from gpucoop.builder.syntax.library_state import is_cache
from gpucoop.builder.syntax.python_state import ReachableState, StateRef, is_inert, is_same
from gpucoop.builder.tracer import current_tracer
from gpucoop.errors import CompileError

Thing = TypeVar("Thing")

GENERATOR_MAKERS = ("default_rng", "RandomState", "Random")

_GENERATORS = ("random", "_random", "numpy.random")
_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
_ADVANCING = {"next", "__next__", "send"}
_NEVER_THE_SAME = ("secrets", "time", "uuid", "cupy.random")


def made_here(thing: Thing) -> Thing:
    """Note the block in which an object came into being, unless that is known."""
    if not is_inert(thing) and not isinstance(thing, tuple) and not captures.is_outer(thing):
        tracer = current_tracer()
        tracer.containers.setdefault(id(thing), (thing, tracer.block))
    return thing


def _is_made_here(thing: object) -> bool:
    tracer = current_tracer()
    return tracer.containers.get(id(thing), (None, None))[1] is tracer.block


def require_changeable(thing: object) -> None:
    if not is_inert(thing) and not _is_made_here(thing):
        raise _changed(f"this {type(thing).__name__}")


def _changed(subject: str) -> CompileError:
    return CompileError(
        f"{subject} was made outside the kernel, branch, loop or callback that changes it, or has "
        "come through one (what follows an early jump is a branch too); such code must be "
        "stateless, so assign a new one to the variable, loop over gp.unroll(...), or in a kernel "
        "use a coop.ThreadData"
    )


@contextmanager
def plain_python(
    things: Iterable[object], names: Iterable[str] | None = (), *, repeats: bool = False
) -> Iterator[None]:
    """Watch code that is run and not walked. The things and names are as for `ReachableState`.

    Where it runs once for each launch it may keep notes in its own globals, as a cache does, or
    read a timer. A second trace then tells whether that changes what is compiled.
    """
    given, module_count = list(things), len(sys.modules)
    found = ReachableState(given, names)
    repeats = repeats or len(current_tracer().open_blocks) > 1
    captures.watch(found)
    _require_repeatable(found, given, repeats)
    generators = [n for n in found.things.values() if _is_generator(n) and not _is_made_here(n)]
    states = pickle.dumps(generators)
    before = {ref.key: (ref, ref.read()) for ref in found.refs}

    def note(ref: StateRef) -> None:
        if ref.key not in before:
            # One that no name leads to may be the code's own, as a new layer's weight is.
            ref = ref._replace(is_internal=id(ref.owner) not in found.things)
            before[ref.key] = ref, ref.read()
            captures.guard(ref)

    with tensor_reads.reported_to(note):
        yield
    if pickle.dumps(generators) != states:
        raise _drawn()
    for ref, seen in before.values():
        if not is_same(ref.read(), seen):
            _require_harmless(ref, seen, repeats, id(ref.owner) in found.through_code)
    if len(sys.modules) != module_count or any(map(is_cache, found.things.values())):
        captures.watch(ReachableState(given, names))  # It may have read what it has just made.


def _require_repeatable(found: ReachableState, given: list[Any], repeats: bool) -> None:
    """Refuse iterators and clocks, which change where no `StateRef` can see."""
    direct = {*map(id, given), *(id(n.__self__) for n in given if type(n) in _METHODS)}
    for key, thing in found.things.items():
        if _is_made_here(thing) or key in found.internal:
            continue
        if _draws(thing, found.names, repeats or key in direct):
            raise _drawn()
        is_iterator = isinstance(thing, Iterator) and not isinstance(thing, io.IOBase)
        may_advance = is_iterator and (key in direct or found.names & _ADVANCING)
        if may_advance and (repeats or key not in found.through_code):
            require_changeable(thing)
        if may_advance or _draws(thing, found.names, repeats=True):
            captures.doubt(current_tracer().location, _tells_the_time(thing, found.names))


def _require_harmless(ref: StateRef, seen: object, repeats: bool, is_through_code: bool) -> None:
    """Refuse a change of state from what was `seen`, unless the kernel may make it."""
    if _is_made_here(ref.owner):
        all_made_here(ref.read())
        return
    is_note = ref.is_internal or _fills_cache(ref, seen, repeats)
    if not is_note and (repeats or not is_through_code):
        is_named = is_through_code and ref.name is not None
        raise _changed(repr(ref.name) if is_named else f"this {type(ref.owner).__name__}")
    captures.doubt(current_tracer().location)


def _fills_cache(ref: StateRef, seen: Any, repeats: bool) -> bool:
    """Whether an attribute got its first value, and would have whichever way the kernel runs."""
    if ref.name != "__dict__":
        return seen is None and not repeats
    added = (getattr(type(ref.owner), name, None) for name in set(ref.read()) ^ set(seen))
    return not repeats or all(isinstance(each, functools.cached_property) for each in added)


def all_made_here(thing: Thing) -> Thing:
    """Apply `made_here` to an object and all inside it."""
    found = ReachableState([thing], None)
    for each in found.things.values():
        if id(each) not in found.through_code and id(each) not in found.internal:
            made_here(each)
    return thing


def _drawn() -> CompileError:
    return CompileError(
        "this would draw a random number, or read a clock, once while compiling, and give "
        "every thread and round the same; pass the numbers in an array"
    )


def _is_generator(thing: object) -> bool:
    return not callable(thing) and _is_from(type(thing), _GENERATORS)


def _draws(thing: object, names: set[str], repeats: bool) -> bool:
    """Whether it gives random numbers or the time. A helper that runs once may seed or time."""
    if not callable(thing):
        return isinstance(thing, random.SystemRandom)
    name = getattr(thing, "__name__", "")
    if _is_from(thing, ("torch",)):
        return name.startswith("rand") or name == "seed"
    makes_one = name in GENERATOR_MAKERS and _is_from(thing, _GENERATORS)
    is_new = makes_one or thing is os.urandom or _is_from(thing, _NEVER_THE_SAME)
    return repeats and (is_new or _tells_the_time(thing, names))


def _tells_the_time(thing: object, names: set[str]) -> bool:
    """Whether it gives the time of day, of which a seed often takes the whole seconds."""
    if thing is datetime.datetime or thing is datetime.date:
        return not names.isdisjoint({"now", "utcnow", "today"})
    return any(thing is each for each in (time.time, time.time_ns, time.localtime, time.gmtime))


def _is_from(thing: object, modules: tuple[str, ...]) -> bool:
    return f"{getattr(thing, '__module__', None)}.".startswith(tuple(f"{m}." for m in modules))
