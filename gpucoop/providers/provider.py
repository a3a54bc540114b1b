"""What every provider must answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gpucoop.dialects.attributes import value_of
from gpucoop.target import Target

OpType = TypeVar("OpType", bound=Operation)


Configuration: TypeAlias = dict[str, int]
"""Tile shapes, stages, items per thread and the like, by name."""


def configuration_of(op: Operation) -> Configuration:
    """The op's `config` attribute."""
    chosen = op.attributes.get("config")
    entries = chosen.data if isinstance(chosen, DictionaryAttr) else {}
    return {name: value_of(each) for name, each in entries.items()}


class Needs(NamedTuple):
    """What an implementation takes from the block that it runs in."""

    shared_bytes: int = 0
    pool: Attribute | None = None
    """Ops of one pool, which is the type of their group, can reuse each other's bytes."""


class Provider(ABC, Generic[OpType]):
    """One way to implement one high-level op."""

    name: str

    @abstractmethod
    def why_unsupported(self, op: OpType, target: Target) -> str | None:
        """Why this provider cannot serve, or None if it can."""

    def why_slow(self, op: OpType) -> str | None:
        """Why this provider would be slow here. If so, it serves only when forced or alone."""
        return None

    def is_fallback(self, op: OpType, target: Target) -> bool:
        """Whether a refused provider would be much faster, and the user can make that serve."""
        return False

    def configurations(self, op: OpType, target: Target) -> Sequence[Configuration]:
        """The settings that are worth timing for this op, the default first. All are right.

        The chosen one is written on the op, where `emit` finds it with `configuration_of`.
        """
        return [{}]

    def needs(self, op: OpType) -> Needs:
        return Needs()

    @abstractmethod
    def emit(self, op: OpType, target: Target) -> Sequence[SSAValue]:
        """Trace the implementation with the builder, and give what replaces the op's results."""
