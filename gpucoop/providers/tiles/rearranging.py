"""Slices and transposes of tiles."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.dialects.tile.layouts import type_of_tile
from gpucoop.dialects.tile.views import SliceOp, TransposeOp
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.accesses import load_registers, store_registers
from gpucoop.providers.tiles.places import Place

_PADDING = 8
"""The spare columns of the scratch, which keep the rows of a warp in different banks."""


def slice_of(op: SliceOp) -> list[SSAValue]:
    if (own := positions_in_thread(op)) is None:
        row, column = op.origin.get_values()
        return _through_scratch(op, lambda array: array[row:, column:])
    elements = fragments.elements_of(op.tile)
    rows = [[elements[i][j] for j in own[1]] for i in own[0]]
    return [fragments.tile_of(type_of_tile(op.result), rows)]


def positions_in_thread(op: SliceOp) -> tuple[list[int], list[int]] | None:
    """Which of its rows and columns each thread keeps. None if it needs those of others."""
    old, new = type_of_tile(op.tile), type_of_tile(op.result)
    if old.run != new.run or any(
        (a == 1) != (b == 1) for a, b in zip(old.shape, new.shape, strict=True)
    ):
        return None
    top, left = op.origin.get_values()
    rows, columns = [top + i for i in new.row_offsets], [left + j for j in new.column_offsets]
    if not set(rows) <= set(old.row_offsets) or not set(columns) <= set(old.column_offsets):
        return None
    return list(map(old.row_offsets.index, rows)), list(map(old.column_offsets.index, columns))


def transpose(op: TransposeOp) -> list[SSAValue]:
    return _through_scratch(op, lambda array: array.T)


def _through_scratch(op: SliceOp | TransposeOp, view: Callable[[Array], Array]) -> list[SSAValue]:
    old, new, group = type_of_tile(op.tile), type_of_tile(op.result), Group(op.group_type)
    shape = old.shape[0], old.shape[1] + _PADDING * (1 not in old.shape)
    array = scratch_array(group, shape, dtypes.from_ir(old.element))
    store_registers(old, fragments.registers_of(op.tile), Place(array, 0, 0, group))
    group.sync()
    return [fragments.pack(new, load_registers(new, Place(view(array), 0, 0, group)))]
