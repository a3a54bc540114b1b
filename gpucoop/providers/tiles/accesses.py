"""Loads and stores of tiles, as each thread's own accesses."""

import operator
from collections.abc import Sequence
from functools import partial, reduce

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.math import clamp
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Integer, Value, cast, from_index, number_of, to_index
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.tile.accesses import IndicesOp, LoadOp, StoreOp
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.dialects.tile.layouts import WARP_ROWS, TileType, type_of_tile
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.target import WIDEST_ACCESS_BYTES

_FURTHEST = 2**20
"""A bound on the offsets within any tile."""


def load(op: LoadOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    registers = load_registers(type_, array_of(op.array), *_corner(op, type_))
    return [fragments.pack(type_, registers)]


def load_registers(type_: TileType, array: Array, row: Integer, column: Integer) -> Rows:
    """Loads this thread's registers of a tile, whose warp's part starts at `row` and `column`."""
    if isinstance(column, int) and _suits_ldmatrix(type_, array, column):
        return _load_matrices(type_, array, row, column)
    own = _Fragment(type_, array, row, column)
    rows = [[item for j in own.runs for item in own.read(i, j)] for i in type_.row_offsets]
    return fragments.as_registers(type_, rows)


def store(op: StoreOp) -> list[SSAValue]:
    type_, group = type_of_tile(op.tile), Group(op.group_type)
    fragment = _Fragment(type_, array_of(op.array), *_corner(op, type_))

    def write_all() -> None:
        for i, items in zip(type_.row_offsets, fragments.elements_of(op.tile), strict=True):
            for j, run in zip(fragment.runs, in_runs(items, type_.run), strict=True):
                fragment.write(i, j, run)

    # Of the threads that hold the same element, the first stores it.
    row, column = fragments.place_in_warp(type_)
    places = zip((fragments.first_row_of_warp(group) + row, column), type_.shape, strict=True)
    is_first = reduce(operator.and_, (place == 0 for place, extent in places if extent == 1), True)
    control.cond(is_first, write_all)
    return []


def indices(op: IndicesOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    row, column = fragments.place_in_warp(type_)
    row += fragments.first_row_of_warp(Group(op.group_type))
    first = row * (type_.shape[0] > 1) + column * (type_.shape[1] > 1)
    numbers = [[first + (i + j) for j in type_.column_offsets] for i in type_.row_offsets]
    return [fragments.pack(type_, numbers)]


def _corner(op: LoadOp | StoreOp, type_: TileType) -> tuple[Integer, Integer]:
    origin = [_number(each) for each in op.origin]
    row, column = origin if len(origin) == 2 else (0, *origin)[:: _axis_order(type_)]
    if types.is_global(op.array.type):
        row, column = (cast(each, dtypes.int64) for each in (row, column))
    if type_.shape[0] > 1:
        row += fragments.first_row_of_warp(Group(op.group_type))
    return row, column


def _number(index: SSAValue) -> Value | int:
    constant = types.constant_integer(index)
    return from_index(index) if constant is None else constant


def _axis_order(type_: TileType) -> int:
    """The step through (row, column): -1 if a 1-d array runs along the tile's rows, else 1."""
    return -1 if type_.shape[1] == 1 else 1


class _Fragment:
    """One thread's elements in an array, named by their constant offsets from its first."""

    def __init__(self, type_: TileType, array: Array, row: Integer, column: Integer) -> None:
        self._type, self._array = type_, array
        self._is_shared = types.space_of(array.type) == types.SHARED
        self.runs = type_.column_offsets[:: type_.run]
        places = zip((row, column), fragments.place_in_warp(type_), type_.shape, strict=True)
        self._first = self._on_axes(*(start + own if n > 1 else start for start, own, n in places))
        # The offsets that lie inside, as 32-bit bounds, so that each test is one comparison.
        self._bounds = [
            [cast(clamp(end - first, 0, _FURTHEST), dtypes.int32) for end in (0, extent)]
            for first, extent in zip(
                self._first, () if self._is_shared else array.shape, strict=False
            )
        ]

    def _on_axes(self, row: Integer, column: Integer) -> tuple[Integer, ...]:
        pair = row, column
        return pair if self._array.ndim == 2 else pair[:: _axis_order(self._type)][1:]

    def _index(self, row: int, column: int) -> tuple[Integer, ...]:
        return tuple(map(operator.add, self._first, self._on_axes(row, column)))

    def _is_inside(self, row: int, column: int) -> Value:
        axes = zip(self._bounds, self._on_axes(row, column), strict=True)
        return reduce(
            operator.and_, ((low <= offset) & (offset < high) for (low, high), offset in axes)
        )

    def read(self, row: int, column: int) -> Sequence[Value]:
        array, count = self._array, self._type.run
        if self._is_shared:
            return list(array.load(self._index(row, column), count))
        zero = partial(array.dtype, 0)
        return [
            control.cond(
                self._is_inside(row, j), partial(array.__getitem__, self._index(row, j)), zero
            )
            for j in range(column, column + count)
        ]

    def write(self, row: int, column: int, run: list[Value]) -> None:
        if self._is_shared:
            self._array.store(self._index(row, column), run)
            return
        for j, item in enumerate(run, column):
            control.cond(
                self._is_inside(row, j), partial(self._array.__setitem__, self._index(row, j), item)
            )


def _suits_ldmatrix(type_: TileType, array: Array, column: int) -> bool:
    (rows, columns), itemsize = type_.shape, array.dtype.itemsize
    is_whole = rows > 1 and type_.run * itemsize == 4 and columns * itemsize % STEP_BYTES == 0
    is_aligned = column * itemsize % WIDEST_ACCESS_BYTES == 0
    return is_whole and is_aligned and types.swizzle_of(array.type) > 0


def _load_matrices(type_: TileType, array: Array, row: Integer, column: int) -> Rows:
    """Loads a tile by `ldmatrix`, which takes 32 bytes of 16 rows at a time."""
    lane, unit = fragments.lane(), WIDEST_ACCESS_BYTES // array.dtype.itemsize
    own_row, own_column = (
        each.view(dtypes.int32) for each in (lane % WARP_ROWS, lane // WARP_ROWS * unit)
    )
    dtype = dtypes.from_ir(type_.registers[0])
    rows: Rows = []
    for first_row in type_.row_offsets[::2]:
        words: list[Value] = []
        for step in range(column, column + type_.shape[1], 2 * unit):
            place = map(to_index, (row + own_row + first_row, own_column + step))
            op = emit_plain(nvvm.LoadMatricesOp, [array.ssa, *place], [i32] * 4)
            words += [number_of(each).view(dtype) for each in op.results]
        rows += words[0::2], words[1::2]
    return rows
