"""Where a tile lies in an array, and where a thread's own elements of it do."""

import operator
from functools import reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.math import clamp
from gpucoop.builder.values import Condition, Integer, Value, cast, from_index
from gpucoop.dialects import types
from gpucoop.dialects.tile.accesses import LoadOp, WriteOp
from gpucoop.dialects.tile.layouts import TileType
from gpucoop.providers.tiles import fragments

_FURTHEST = 2**20
"""A bound on the offsets within any tile."""


class Place(NamedTuple):
    array: Array
    row: Integer
    column: Integer
    group: Group | None = None
    """Whose warps share out the rows. Without one, each warp has all of them."""
    is_inside: bool = False
    """Whether the whole tile is known to lie in the array, as it must in shared memory."""

    @classmethod
    def of(cls, op: LoadOp | WriteOp, type_: TileType) -> "Place":
        origin = list(map(_number, op.origin))
        row, column = origin if len(origin) == 2 else (0, *origin)[:: _axis_order(type_)]
        if types.is_global(op.array.type):
            row, column = (cast(each, dtypes.int64) for each in (row, column))
        return cls(array_of(op.array), row, column, Group(op.group_type))

    @property
    def row_of_warp(self) -> Integer:
        return self.row + fragments.first_row_of_warp(self.group) if self.group else self.row


def _number(index: SSAValue) -> Value | int:
    constant = types.constant_integer(index)
    return from_index(index) if constant is None else constant


def _axis_order(type_: TileType) -> int:
    """The step through (row, column): -1 if a 1-d array runs along the tile's rows, else 1."""
    return -1 if type_.shape[1] == 1 else 1


class Fragment:
    """One thread's elements in an array, named by their constant offsets from its first.

    Args:
        width: how many columns each lane of a quad has side by side.
    """

    def __init__(self, type_: TileType, place: Place, width: int) -> None:
        self._type, self.array = type_, place.array
        (row, column), (rows, columns) = fragments.place_in_warp(type_), type_.shape
        self._first = self._on_axes(
            place.row_of_warp + row if rows > 1 else place.row,
            place.column + column * (width // type_.run) if columns > 1 else place.column,
        )
        # The offsets that lie inside, as 32-bit bounds, so that each test is one comparison.
        is_tested = types.is_global(place.array.type) and not place.is_inside
        extents = place.array.shape if is_tested else ()
        self._bounds = [
            [cast(clamp(end - first, 0, _FURTHEST), dtypes.int32) for end in (0, extent)]
            for first, extent in zip(self._first, extents, strict=False)
        ]

    def _on_axes(self, row: Integer, column: Integer) -> tuple[Integer, ...]:
        pair = row, column
        return pair if self.array.ndim == 2 else pair[:: _axis_order(self._type)][1:]

    def index(self, row: int, column: int) -> tuple[Integer, ...]:
        return tuple(map(operator.add, self._first, self._on_axes(row, column)))

    def is_inside(self, row: int, column: int) -> Condition:
        axes = zip(self._bounds, self._on_axes(row, column), strict=False)
        tests = ((low <= offset) & (offset < high) for (low, high), offset in axes)
        return reduce(operator.and_, tests) if self._bounds else True
