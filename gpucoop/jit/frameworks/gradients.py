"""Calls a program's backward program, for any framework that differentiates."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpucoop.builder import nested
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.jit.dispatch import GRADIENT, RESULT, Dispatcher


class Pair(NamedTuple):
    """One call of a program that has a backward program."""

    forward: Dispatcher
    named: dict[str, Any]
    """The argument of each parameter."""

    @classmethod
    def of(cls, forward: Dispatcher, given: Sequence[Any]) -> "Pair":
        names = (each.name for each in forward._signature.parameters)
        return cls(forward, dict(zip(names, given, strict=True)))

    def to_save(self, result: Any) -> dict[str, Any]:
        """Only what the backward program names is kept for it."""
        if (backward := self.forward._backward) is None:
            raise no_gradient(self.forward)
        wanted = {each.name for each in backward._signature.parameters}
        wanted -= set(getattr(backward, "_choices", [()])[0])  # It tunes those.
        return {name: x for name, x in (self.named | {RESULT: result}).items() if name in wanted}

    def places(self, is_array: Callable[[Any], bool]) -> list[tuple[str, Any]]:
        """Each array among the arguments, after its path."""
        return [each for each in _by_path(self.named).items() if is_array(each[1])]


def no_gradient(program: Dispatcher) -> InvalidValueError:
    return InvalidValueError(
        f"{program._signature.name} has no gradient, and an argument requires one; detach that, "
        "or give the program a backward program"
    )


def _by_path(named: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, thing in named.items():
        leaves, structure = nested.flatten(thing)
        found |= dict(zip(nested.paths(structure, name), leaves, strict=True))
    return found


def gradients_of(
    forward: Dispatcher, saved: dict[str, Any], gradient: Any, paths: Sequence[str]
) -> list[Any]:
    """The gradient of the argument at each of these paths; None stands for zeros."""
    backward = forward._backward
    found, own = backward(**saved, **{GRADIENT: gradient}), backward._signature.name
    if not isinstance(found, dict):
        raise InvalidTypeError(
            f"{own} returns a dict of gradients by parameter; got {describe(found)}"
        )
    given = _by_path(found)
    within_none = tuple(path + mark for path, x in given.items() if x is None for mark in ".[")
    for path in paths:
        if path not in given and not path.startswith(within_none):
            raise InvalidValueError(f"{own} gives no gradient for {path!r}, which needs one")
    return list(map(given.get, paths))
