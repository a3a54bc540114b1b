"""What an op declares about itself, so that no pass has to keep a list of ops.

An op that declares no memory effect is taken to write every array that it is given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Operation, SSAValue
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, OpTrait
from xdsl.utils.exceptions import VerifyException


@dataclass(frozen=True, init=False)
class _OperandEffect(MemoryEffect):
    kind: ClassVar[MemoryEffectKind]
    operands: tuple[str, ...]

    def __init__(self, *operands: str) -> None:
        object.__setattr__(self, "operands", operands)

    def get_effects(self, op: Operation) -> set[EffectInstance]:  # type: ignore[override]
        found = (getattr(op, name) for name in self.operands)
        groups = (each if isinstance(each, Sequence) else [each] for each in found)
        return {EffectInstance(self.kind, each) for group in groups for each in group if each}


class Reads(_OperandEffect):
    """The op reads the arrays that these operands or properties give."""

    kind = MemoryEffectKind.READ


class Writes(_OperandEffect):
    """The op may write the arrays that these operands or properties give."""

    kind = MemoryEffectKind.WRITE


class Synchronizes(MemoryEffect):
    """The op waits for other threads, or orders memory accesses, so any memory may change at it."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.READ), EffectInstance(MemoryEffectKind.WRITE)}


class MayFail(MemoryEffect):
    """The op may raise an error, so it stays even if nothing uses it."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.WRITE)}


class IsDeadIfUnused(OpTrait):
    """The op synchronizes only to make its results, so it can go if nothing uses those."""


class IsView(OpTrait):
    """The op's first result is memory of its first operand."""


@dataclass(frozen=True)
class AccessesElement(OpTrait):
    """The op touches its operand `array` at one place, and has an index for each axis."""

    indices: str = "indices"


class OnHost(OpTrait):
    """The op stands only in host functions."""


class OnDevice(OpTrait):
    """The op stands only in kernels."""


class KnownAttributes(OpTrait):
    """The op refuses misspelt options, which xDSL would ignore. Names with a dot are the user's."""

    def verify(self, op: Operation) -> None:
        assert isinstance(op, IRDLOperation)
        known = [*op.get_irdl_definition().attributes, "config", "refused"]
        for name in op.attributes:
            if name not in known and "." not in name:
                raise VerifyException(
                    f"{op.name} takes the attributes {', '.join(known)}; got {name}"
                )


class DialectType:
    """A type that only the ops of its own dialect may give or pass on."""

    name: ClassVar[str]


class HostOp(IRDLOperation):
    traits = traits_def(OnHost())


class DeviceOp(IRDLOperation):
    traits = traits_def(OnDevice())


class LibraryOp(HostOp):
    """A host op on whole arrays, which a provider turns into kernels and launches."""

    traits = traits_def(KnownAttributes())


class CooperativeOp(DeviceOp):
    """A device op on groups or tiles, which passes lower."""

    traits = traits_def(KnownAttributes())


class ElementwiseOp(CooperativeOp):
    """One whose region takes an element of each operand, and yields one of each result."""

    def drop_unused_operands(self) -> None:
        raise NotImplementedError


def arrays_with_effect(op: Operation, kind: MemoryEffectKind) -> list[SSAValue] | None:
    """The arrays that the op itself declares this effect on. None if it declares no effects."""
    if not (traits := op.get_traits_of_type(MemoryEffect)):  # type: ignore[type-abstract]
        return None
    own = () if op.regions else traits
    effects = (effect for trait in own for effect in trait.get_effects(op) or ())
    return [
        each.value for each in effects if each.kind is kind and isinstance(each.value, SSAValue)
    ]
