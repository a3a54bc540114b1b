"""Refuses side effects that would happen once, when compiling, and not each time the code runs."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from gpucoop.builder.syntax import captures
from gpucoop.builder.syntax.reach import Reach, is_inert, is_same
from gpucoop.builder.tracer import current_tracer
from gpucoop.errors import CompileError

Thing = TypeVar("Thing")

GENERATOR_MAKERS = ("default_rng", "RandomState", "Random")

_GENERATORS = ("random", "_random", "numpy.random")
_NEVER_THE_SAME = ("secrets", "time", "uuid", "cupy.random")


def made_here(thing: Thing) -> Thing:
    """Note the block in which an object came into being, unless that is known."""
    if not is_inert(thing) and not isinstance(thing, tuple) and not captures.is_outer(thing):
        tracer = current_tracer()
        tracer.containers.setdefault(id(thing), (thing, tracer.block))
    return thing


def _is_made_here(thing: Any) -> bool:
    tracer = current_tracer()
    return tracer.containers.get(id(thing), (None, None))[1] is tracer.block


def require_changeable(thing: Any) -> None:
    if not is_inert(thing) and not _is_made_here(thing):
        raise _changed(f"this {type(thing).__name__}")


def _changed(subject: str) -> CompileError:
    return CompileError(
        f"{subject} was made outside the kernel, branch, loop or callback that changes it (what "
        "follows an early jump is a branch too); such code must be stateless, or use a "
        "coop.ThreadData"
    )


@contextmanager
def plain_python(
    things: Iterable[Any], names: Iterable[str] | None = (), *, repeats: bool = False
) -> Iterator[None]:
    """For code that is run and not walked. It starts from the things, and `Reach` takes the names.

    Where it runs once for each launch it may keep notes in its own globals, as a cache does.
    """
    found = Reach(things, names)
    repeats = repeats or len(current_tracer().open_blocks) > 1
    captures.watch(found)
    for thing in found.things.values():
        _require_repeatable(thing, repeats, id(thing) in found.through_code)
    before = [probe.read() for probe in found.probes]
    yield
    for probe, seen in zip(found.probes, before, strict=True):
        if is_same(now := probe.read(), seen):
            continue
        if id(probe.owner) in found.through_code and not repeats:
            continue
        if not _is_made_here(probe.owner):
            is_named = id(probe.owner) in found.through_code and probe.name is not None
            raise _changed(repr(probe.name) if is_named else f"this {type(probe.owner).__name__}")
        all_made_here(now)


def all_made_here(thing: Thing) -> Thing:
    """As `made_here`, for an object and all inside it."""
    found = Reach([thing], None)
    for each in found.things.values():
        if id(each) not in found.through_code:
            made_here(each)
    return thing


def _require_repeatable(thing: Any, repeats: bool, is_through_code: bool) -> None:
    """Generators and clocks change where no probe can see."""
    if _is_made_here(thing):
        return
    if isinstance(thing, Iterator) and not isinstance(thing, io.IOBase):
        if repeats or not is_through_code:
            require_changeable(thing)
    elif _draws(thing, repeats):
        raise CompileError(
            "this would draw a random number, or read a clock, once while compiling, and give "
            "every thread and round the same; pass the numbers in an array"
        )


def _draws(thing: Any, repeats: bool) -> bool:
    """A kernel may make itself a generator, where that runs once."""
    if not callable(thing):
        return _is_from(type(thing), _GENERATORS)
    name = getattr(thing, "__name__", "")
    if _is_from(thing, ("torch",)):
        return name.startswith("rand")
    makes_one = name in GENERATOR_MAKERS and _is_from(thing, _GENERATORS)
    return repeats and (makes_one or _is_from(thing, _NEVER_THE_SAME))


def _is_from(thing: Any, modules: tuple[str, ...]) -> bool:
    return f"{getattr(thing, '__module__', None)}.".startswith(tuple(f"{m}." for m in modules))
