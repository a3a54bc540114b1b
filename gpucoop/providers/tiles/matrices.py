"""Moves tiles between swizzled arrays and registers by `ldmatrix` and `stmatrix`.

Each takes 32 bytes of 16 rows at a time, as four matrices: upper and lower rows, twice.
"""

from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import UnitAttr, i32

from gpucoop.builder import dtypes
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import number_of, to_index
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.dialects.tile.layouts import HALF_ROWS, TileType
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import Rows
from gpucoop.providers.tiles.places import Place
from gpucoop.target import WIDEST_ACCESS_BYTES


def suits(type_: TileType, place: Place) -> bool:
    (rows, columns), array, itemsize = type_.shape, place.array, place.array.dtype.itemsize
    is_whole = rows > 1 and type_.run * itemsize == 4 and columns * itemsize % STEP_BYTES == 0
    if not is_whole or not types.swizzle_of(array.type) or array.dtype is dtypes.bool:
        return False
    _, start = (panels := types.panels_of(array.type)).as_it_lies(place.row, place.column)
    is_aligned = isinstance(start, int) and start * itemsize % WIDEST_ACCESS_BYTES == 0
    return is_aligned and (itemsize == 2 or not panels.is_transposed)


def load(type_: TileType, place: Place) -> Rows:
    dtype, rows = dtypes.from_ir(type_.registers[0]), Rows([] for _ in type_.row_offsets)
    for upper, _, operands, options in _instructions(type_, place):
        op = emit_plain(nvvm.LoadMatricesOp, operands, [i32] * 4, **options)
        for n, each in enumerate(op.results):
            rows[upper + n % 2].append(number_of(each).view(dtype))
    return rows


def store(type_: TileType, registers: Rows, place: Place) -> None:
    for upper, first, (array, *index), options in _instructions(type_, place):
        words = [registers[upper + n % 2][first + n // 2].view(dtypes.int32).ssa for n in range(4)]
        emit(nvvm.StoreMatricesOp.build(operands=[array, index, words], properties=options))


def _instructions(type_: TileType, place: Place) -> Iterator[tuple[int, int, list[Any], Any]]:
    """For each: the first of the thread's rows and registers that it moves, and its operands."""
    lane, array, panels = fragments.lane(), place.array, types.panels_of(place.array.type)
    unit, options = WIDEST_ACCESS_BYTES // array.dtype.itemsize, {}
    row, column = lane & HALF_ROWS, lane // (2 * HALF_ROWS) * unit
    if panels.is_transposed:
        array, column, options = array.T, column + lane % HALF_ROWS, {"transposes": UnitAttr()}
    else:
        row += lane % HALF_ROWS
    row, column = place.row_of_warp + row.view(dtypes.int32), column.view(dtypes.int32)
    for m_tile, first_row in enumerate(type_.m_tiles):
        for step, first in enumerate(range(0, type_.shape[1], 2 * unit)):
            index = panels.as_it_lies(row + first_row, column + (place.column + first))
            yield 2 * m_tile, 2 * step, [array.ssa, *map(to_index, index)], options
