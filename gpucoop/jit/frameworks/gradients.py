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
        wanted = {each.name for each in self.forward._backward._signature.parameters}
        wanted -= set(getattr(self.forward._backward, "_choices", [()])[0])  # It tunes those.
        return {name: x for name, x in (self.named | {RESULT: result}).items() if name in wanted}

    def places(self, is_array: Callable[[Any], bool]) -> list[tuple[str, int, Any]]:
        """Each array among the arguments, after its parameter and its number among those leaves."""
        return [
            (name, number, leaf)
            for name, argument in self.named.items()
            for number, leaf in enumerate(nested.flatten(argument)[0])
            if is_array(leaf)
        ]


def gradients_of(
    forward: Dispatcher, saved: dict[str, Any], gradient: Any, places: Sequence[tuple[str, int]]
) -> list[Any]:
    """The gradient of the argument at each of these places; None stands for zeros."""
    backward = forward._backward
    found, own = backward(**saved, **{GRADIENT: gradient}), backward._signature.name
    if not isinstance(found, dict):
        raise InvalidTypeError(
            f"{own} returns a dict of gradients by parameter; got {describe(found)}"
        )
    gradients = []
    for name, number in places:
        leaves = (
            [None] * (number + 1)
            if found.get(name, ...) is None
            else nested.flatten(found.get(name, ()))[0]
        )
        if number >= len(leaves):
            raise InvalidValueError(
                f"{own} gives no gradient for {name!r}, which needs one; detach that argument"
            )
        gradients.append(leaves[number])
    return gradients
