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
    """Stands in a site for a leaf that each run supplies."""


class Site(NamedTuple):
    callee: Callee
    structure: nested.Structure
    leaves: tuple[Any, ...]

    @classmethod
    def of(
        cls, callee: Callee, packed: Any, is_open: Callable[[Any], bool]
    ) -> tuple["Site", list[Any]]:
        """Also gives the leaves that are left open."""
        leaves, structure = nested.flatten(packed)
        kept = tuple(_Open if is_open(each) else each for each in leaves)
        return cls(callee, structure, kept), list(filter(is_open, leaves))

    def packed(self, supplied: Sequence[Any]) -> Any:
        remaining = iter(supplied)
        leaves = (next(remaining) if each is _Open else each for each in self.leaves)
        return nested.unflatten(self.structure, leaves)

    @property
    def key(self) -> tuple[Any, ...]:
        """It tells sites apart for as long as they live."""
        return self.callee, self.structure, *map(_key_of, self.leaves)


def _key_of(leaf: Any) -> Hashable:
    try:
        return Constant(leaf)
    except InvalidTypeError:
        return id(leaf)
