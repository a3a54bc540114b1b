"""Elementwise functions of tiles."""

from xdsl.ir import SSAValue

from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import number_of
from gpucoop.dialects.tile.arithmetic import FullOp, MapOp
from gpucoop.dialects.tile.layouts import type_of_tile
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import elements_of


def full(op: FullOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    row = [number_of(op.value)] * len(type_.column_offsets)
    return [fragments.tile_of(type_, [row] * len(type_.row_offsets))]


def apply_map(op: MapOp) -> list[SSAValue]:
    def at(row: int, column: int) -> list[SSAValue]:
        items = [each[row % len(each)][column % len(each[0])].ssa for each in operands]
        return current_tracer().inline(op.body.block, items)

    operands, type_ = list(map(elements_of, op.tiles)), type_of_tile(op.mapped[0])
    rows, columns = range(len(type_.row_offsets)), range(len(type_.column_offsets))
    results = [[at(row, column) for column in columns] for row in rows]
    return [
        fragments.tile_of(
            type_of_tile(tile), [[number_of(each[tile.index]) for each in row] for row in results]
        )
        for tile in op.mapped
    ]
