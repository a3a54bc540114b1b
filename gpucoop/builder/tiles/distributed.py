"""The base of tiles and minima, which is all that branches and loops need to know of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from xdsl.ir import SSAValue

from gpucoop.builder.bounds import Bounds
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType
from gpucoop.errors import InvalidTypeError, InvalidValueError


@dataclass(frozen=True, eq=False, repr=False)
class Distributed:
    """A value in a group's registers. It never changes, and can pass through branches and loops."""

    ssa: SSAValue
    group: Group
    dtype: DType
    bounds: Bounds | None = None
    """The bounds of its elements, if they are Python integers, as indices are."""
    is_wide: bool = False
    """The `Value.is_wide` of its elements."""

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
