"""The part of a call that a framework's graph cannot hold. The graph has a name for it instead."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from gpucoop.builder import nested
from gpucoop.errors import InvalidTypeError
from gpucoop.jit.arguments import Constant

if TYPE_CHECKING:
    from gpucoop.jit.dispatch import Dispatcher

Bound: TypeAlias = "tuple[Dispatcher, Sequence[Any]]"
"""A program, and an argument for each of its parameters."""


class Callee(Protocol):
    """A program, or a tuner of one. Its arguments come packed in containers of its own choice."""

    def _candidates(self, packed: Any) -> Iterator[Bound]:
        """Each way to make the call, without a look at the arrays."""

    def _untimed(self, packed: Any) -> Bound:
        """The way to make it on these views, which have no memory."""

    def _chosen(self, packed: Any, stream: Any) -> Bound:
        """The way to make it on these arrays."""


class _Open:
    """Stands for a leaf that is supplied later."""


class Nest(NamedTuple):
    """Some containers, without those of their leaves that a framework must hold itself."""

    structure: nested.Structure
    leaves: tuple[Any, ...]

    @classmethod
    def of(cls, thing: Any, is_open: Callable[[Any], bool]) -> tuple["Nest", list[Any]]:
        """Also gives the leaves that are left open."""
        leaves, structure = nested.flatten(thing)
        kept = tuple(_Open if is_open(each) else each for each in leaves)
        return cls(structure, kept), list(filter(is_open, leaves))

    def around(self, supplied: Sequence[Any]) -> Any:
        remaining = iter(supplied)
        leaves = (next(remaining) if each is _Open else each for each in self.leaves)
        return nested.unflatten(self.structure, leaves)

    @property
    def key(self) -> tuple[Any, ...]:
        """It tells nests apart for as long as they live."""
        return self.structure, *map(_key_of, self.leaves)


class Site(NamedTuple):
    callee: Callee
    arguments: Nest

    @classmethod
    def of(
        cls, callee: Callee, packed: Any, is_open: Callable[[Any], bool]
    ) -> tuple["Site", list[Any]]:
        """Also gives the leaves that each run supplies."""
        arguments, supplied = Nest.of(packed, is_open)
        return cls(callee, arguments), supplied

    def packed(self, supplied: Sequence[Any]) -> Any:
        return self.arguments.around(supplied)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.callee, *self.arguments.key


def _key_of(leaf: Any) -> Hashable:
    try:
        return Constant(leaf)
    except InvalidTypeError:
        return id(leaf)
