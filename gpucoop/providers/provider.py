"""What every provider must answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from xdsl.ir import Attribute, Operation, SSAValue

from gpucoop.target import Target

OpType = TypeVar("OpType", bound=Operation)


class Needs(NamedTuple):
    """What an implementation takes from the block that it runs in."""

    shared_bytes: int = 0
    pool: Attribute | None = None
    """Ops of one pool, which is the type of their group, can reuse each other's bytes."""


class Provider(ABC, Generic[OpType]):
    """One way to implement one high-level op."""

    name: str

    @abstractmethod
    def refusal(self, op: OpType, target: Target) -> str | None:
        """Why this provider cannot serve, or None if it can."""

    def drawback(self, op: OpType) -> str | None:
        """Why this provider would be slow here. If so, it serves only when forced or alone."""
        return None

    def needs(self, op: OpType) -> Needs:
        return Needs()

    @abstractmethod
    def emit(self, op: OpType, target: Target) -> Sequence[SSAValue]:
        """Trace the implementation with the builder, and give what replaces the op's results."""
