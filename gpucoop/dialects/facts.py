"""What is known about an array beyond its type."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, UnitAttr
from xdsl.ir import Attribute, Operation


class Facts(NamedTuple):
    """What is known about an argument, kept as its `kernel.align`, `.small` and `.disjoint`.

    An op that makes an array on the host may have the first two, and checks them when it executes.
    """

    align: int = 1
    """The base address, and every stride that the type leaves open, is a multiple of this many
    bytes."""
    small: bool = False
    """Every extent and stride lies in 0 .. 2^31 - 1."""
    disjoint: bool = False
    """No other argument overlaps this one."""

    def common(self, other: "Facts") -> "Facts":
        """The facts that hold if either set does. Each field says more as it grows."""
        return Facts._make(map(min, self, other))

    def combined(self, other: "Facts") -> "Facts":
        """The facts that hold if both sets do."""
        return Facts._make(map(max, self, other))

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Attribute]) -> Self:
        align = attributes.get("kernel.align")
        return cls(
            align.value.data if isinstance(align, IntegerAttr) else 1,
            "kernel.small" in attributes,
            "kernel.disjoint" in attributes,
        )

    def to_attribute(self) -> DictionaryAttr:
        entries: dict[str, Attribute] = {}
        if self.align > 1:
            entries["kernel.align"] = IntegerAttr(self.align, 64)
        if self.small:
            entries["kernel.small"] = UnitAttr()
        if self.disjoint:
            entries["kernel.disjoint"] = UnitAttr()
        return DictionaryAttr(entries)


def argument_facts(function: Operation) -> list[Facts]:
    """The facts of each argument of a `kernel.func` or a `func.func`."""
    attributes = function.properties.get("arg_attrs")
    if isinstance(attributes, ArrayAttr):
        return [Facts.from_attributes(attribute.data) for attribute in attributes]
    return [Facts()] * len(function.regions[0].block.args)


def set_argument_facts(function: Operation, facts: Sequence[Facts]) -> None:
    function.properties["arg_attrs"] = ArrayAttr([each.to_attribute() for each in facts])
