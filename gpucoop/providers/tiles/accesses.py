"""Loads and stores of tiles, as each thread's own accesses."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Value, cast, from_index, number_of, to_index
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.tile.accesses import IndicesOp, LoadOp, StoreOp
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.dialects.tile.layouts import WARP_ROWS, TileType, type_of_tile
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.target import WIDEST_ACCESS_BYTES


def load(op: LoadOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    registers = load_registers(type_, array_of(op.array), *_corner(op, type_))
    return [fragments.pack(type_, registers)]


def load_registers(type_: TileType, array: Array, row: Any, column: Any) -> Rows:
    """The row and the column are those at which this warp's part starts."""
    if _suits_ldmatrix(type_, array, column):
        return _load_matrices(type_, array, row, column)
    places = _places(type_, array, row, column)
    elements = [
        [item for place in runs for item in _read(array, place, type_.run)] for runs in places
    ]
    return fragments.as_registers(type_, elements)


def store(op: StoreOp) -> list[SSAValue]:
    type_, array, group = type_of_tile(op.tile), array_of(op.array), Group(op.group_type)
    places, elements = _places(type_, array, *_corner(op, type_)), fragments.elements_of(op.tile)

    def write_all() -> None:
        for runs, items in zip(places, elements, strict=True):
            for place, run in zip(runs, in_runs(items, type_.run), strict=True):
                _write(array, place, run)

    # Of the threads that hold the same element, the first stores it.
    firsts = fragments.first_row_of_warp(group) + (own := fragments.place_in_warp(type_))[0], own[1]
    tests = (first == 0 for first, extent in zip(firsts, type_.shape, strict=True) if extent == 1)
    control.cond(reduce(operator.and_, tests, True), write_all)
    return []


def indices(op: IndicesOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    row, column = fragments.place_in_warp(type_)
    row += fragments.first_row_of_warp(Group(op.group_type))
    first = row * (type_.shape[0] > 1) + column * (type_.shape[1] > 1)
    numbers = [[first + (i + j) for j in type_.column_offsets] for i in type_.row_offsets]
    return [fragments.pack(type_, numbers)]


def _corner(op: LoadOp | StoreOp, type_: TileType) -> tuple[Any, Any]:
    origin = [_number(each) for each in op.origin]
    row, column = origin if len(origin) == 2 else (0, *origin)[:: _axis_order(type_)]
    if type_.shape[0] > 1:
        row += fragments.first_row_of_warp(Group(op.group_type))
    return row, column


def _number(index: SSAValue) -> Value | int:
    constant = types.constant_integer(index)
    return from_index(index) if constant is None else constant


def _axis_order(type_: TileType) -> int:
    """It is -1 if a 1-d array runs along the tile's rows."""
    return -1 if type_.shape[1] == 1 else 1


def _places(type_: TileType, array: Array, row: Any, column: Any) -> list[list[tuple[Any, ...]]]:
    """The index of each run's first element."""
    own = fragments.place_in_warp(type_)
    row, column = (
        start + place if extent > 1 else start
        for start, place, extent in zip((row, column), own, type_.shape, strict=True)
    )
    rows = [row + offset for offset in type_.row_offsets]
    columns = [column + offset for offset in type_.column_offsets[:: type_.run]]
    if array.ndim == 2:
        return [[(i, j) for j in columns] for i in rows]
    return [[(i, j)[:: _axis_order(type_)][1:] for j in columns] for i in rows]


def _is_shared(array: Array) -> bool:
    return types.space_of(array.type) == types.SHARED


def _each_element(array: Array, place: tuple[Any, ...], count: int) -> list[tuple[Any, Any]]:
    """The index of each element of a run in a global array, and whether it lies inside."""
    indices = [(*place[:-1], place[-1] + step) for step in range(count)]

    def is_inside(index: Any, extent: Any) -> Value:
        return cast(index, dtypes.uint64) < cast(extent, dtypes.uint64)

    shape = array.shape
    return [(each, reduce(operator.and_, map(is_inside, each, shape))) for each in indices]


def _read(array: Array, place: tuple[Any, ...], count: int) -> Sequence[Value]:
    if _is_shared(array):
        return list(array.load(place, count)) if count > 1 else [array[place]]
    return [
        control.cond(is_inside, partial(array.__getitem__, index), partial(array.dtype, 0))
        for index, is_inside in _each_element(array, place, count)
    ]


def _write(array: Array, place: tuple[Any, ...], run: list[Value]) -> None:
    if _is_shared(array):
        array.store(place, run)
        return
    for (index, is_inside), item in zip(_each_element(array, place, len(run)), run, strict=True):
        control.cond(is_inside, partial(array.__setitem__, index, item))


def _suits_ldmatrix(type_: TileType, array: Array, column: Any) -> bool:
    (rows, columns), itemsize = type_.shape, array.dtype.itemsize
    is_whole = rows > 1 and type_.run * itemsize == 4 and columns * itemsize % STEP_BYTES == 0
    is_aligned = isinstance(column, int) and column * itemsize % WIDEST_ACCESS_BYTES == 0
    return is_whole and is_aligned and types.swizzle_of(array.type) > 0


def _load_matrices(type_: TileType, array: Array, row: Any, column: int) -> Rows:
    """One instruction takes 32 bytes of 16 rows."""
    lane, unit = fragments.lane(), WIDEST_ACCESS_BYTES // array.dtype.itemsize
    own_row, own_column = (
        each.view(dtypes.int32) for each in (lane % WARP_ROWS, lane // WARP_ROWS * unit)
    )
    dtype = dtypes.from_ir(type_.registers[0])
    rows: Rows = []
    for band in type_.row_offsets[::2]:
        words: list[Value] = []
        for step in range(column, column + type_.shape[1], 2 * unit):
            place = map(to_index, (row + own_row + band, own_column + step))
            op = emit_plain(nvvm.LoadMatricesOp, [array.ssa, *place], [i32] * 4)
            words += [number_of(each).view(dtype) for each in op.results]
        rows += words[0::2], words[1::2]
    return rows
