"""Values that are spread over a group's registers."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.dtypes import DType
from gpucoop.builder.promotion import as_value
from gpucoop.builder.values import Number, Value, cast, is_number
from gpucoop.dialects.tile.layouts import TileType, type_of_tile
from gpucoop.errors import InvalidTypeError

if TYPE_CHECKING:
    from gpucoop.builder.coop.groups import Group


@dataclass(frozen=True, eq=False, repr=False)
class Distributed:
    """Like a number, it never changes, and can pass through branches and loops."""

    ssa: SSAValue
    group: "Group"
    dtype: DType
    bounds: Bounds | None = None
    """If its elements are Python integers, as indices are."""
    is_wide: bool = False
    """As that of a `Value`."""

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError(f"{self} has no truth value; branch on its elements in tile.map")

    def __eq__(self, other: object) -> NoReturn:
        raise InvalidTypeError(f"compare the elements of {self} in tile.map")

    __hash__ = object.__hash__


def _elementwise(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., "Tile"]:
    def method(*operands: Any) -> "Tile":
        from gpucoop.builder.tiles.arithmetic import map

        if not all(isinstance(each, Tile) or is_number(each) for each in operands):
            return NotImplemented  # type: ignore[no-any-return]
        result: Tile = map(function, *(operands[::-1] if reflected else operands))
        return result

    return method


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., "Tile"], ...]:
    return _elementwise(function), _elementwise(function, reflected=True)


def as_element(number: Number) -> Value:
    """A tile holds a Python float as a float32, as a tensor of torch does."""
    value = as_value(number)
    return cast(value, dtypes.float32) if value.is_weak and value.dtype.is_float else value


class Tile(Distributed):
    """A small matrix that a group of warps holds. Arithmetic is elementwise, and broadcasts."""

    __array_ufunc__ = None
    advice = "; to call a function on its elements, use tile.map"

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __neg__, __abs__ = _elementwise(operator.neg), _elementwise(operator.abs)
    __pow__ = _elementwise(operator.pow)

    def __lt__(self, other: object) -> NoReturn:
        raise InvalidTypeError(f"compare the elements of {self} in tile.map")

    __le__ = __gt__ = __ge__ = __lt__

    def __matmul__(self, other: object) -> NoReturn:
        raise InvalidTypeError(
            "a product needs its right operand in shared memory; use tile.matmul"
        )

    @property
    def type(self) -> TileType:
        return type_of_tile(self.ssa)

    @property
    def shape(self) -> tuple[int, int]:
        return self.type.shape

    def astype(self, dtype: Any) -> "Tile":
        def convert(item: Value) -> Value:
            return cast(item, wanted)

        wanted = dtypes.as_dtype(dtype)
        if wanted is self.dtype:
            return Tile(self.ssa, self.group, wanted)
        return _elementwise(convert)(self)

    def __repr__(self) -> str:
        return "<{} x {} tile of {}>".format(*self.shape, self.dtype)
