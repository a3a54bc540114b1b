"""The base of tiles and minima, which is all that branches and loops need to know of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

from xdsl.ir import Attribute, SSAValue

from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.promotion import NumberType
from gpucoop.errors import InvalidTypeError, InvalidValueError


@dataclass(frozen=True, eq=False, repr=False)
class Distributed:
    """A value in a group's registers. It never changes, and can pass through branches and loops."""

    ssa: SSAValue
    group: Group
    item_type: NumberType
    """The elements may be Python numbers, as indices and the results of `/` on integers are."""

    @property
    def dtype(self) -> DType:
        return self.item_type.dtype

    def ir_type_with(self, dtype: DType) -> Attribute:
        """Its type after `converted` to that dtype. Only tiles can change theirs."""
        return self.ssa.type

    def converted(self, type_: NumberType) -> Self:
        """This, with elements of a type that holds its own."""
        return self

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError(f"{self} has no truth value; use tile.where, or branch in tile.map")

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        """NumPy would take it for one object, and give that as its sum or its maximum."""
        raise InvalidTypeError(f"NumPy's functions cannot take {self}; use those of gpucoop.tile")

    def __eq__(self, other: object) -> NoReturn:
        raise InvalidTypeError(f"{self} cannot be compared")

    __hash__ = object.__hash__


def common_group(values: Sequence[Distributed | Group]) -> Group:
    first, *others = dict.fromkeys(
        each.group if isinstance(each, Distributed) else each for each in values
    )
    if others:
        raise InvalidValueError(f"these tiles belong to different groups, {first} and {others[0]}")
    return first
