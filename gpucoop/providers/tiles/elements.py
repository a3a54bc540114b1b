"""Elementwise functions and row reductions of tiles."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import TypeVar

from xdsl.ir import SSAValue

from gpucoop.builder import math
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.instructions import shuffle
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.tile.arithmetic import FullOp, MapOp, ReduceOp
from gpucoop.dialects.tile.layouts import TileType, type_of_tile
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import Rows, elements_of

Item = TypeVar("Item")

_OPERATORS = {"sum": operator.add, "min": math.minimum, "max": math.maximum}


def _tile_of(type_: TileType, elements: Rows) -> SSAValue:
    return fragments.pack(type_, fragments.as_registers(type_, elements))


def full(op: FullOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    row = [number_of(op.value)] * len(type_.column_offsets)
    return [_tile_of(type_, [row] * len(type_.row_offsets))]


def apply_map(op: MapOp) -> list[SSAValue]:
    def at(row: int, column: int) -> list[SSAValue]:
        items = [each[row % len(each)][column % len(each[0])].ssa for each in operands]
        return current_tracer().inline(op.body.block, items)

    operands, type_ = list(map(elements_of, op.tiles)), type_of_tile(op.mapped[0])
    rows, columns = range(len(type_.row_offsets)), range(len(type_.column_offsets))
    results = [[at(row, column) for column in columns] for row in rows]
    return [
        _tile_of(
            type_of_tile(tile), [[number_of(each[tile.index]) for each in row] for row in results]
        )
        for tile in op.mapped
    ]


def reduce_rows(op: ReduceOp) -> list[SSAValue]:
    def of_row(items: list[Value]) -> Value:
        dtype = items[0].dtype
        items = [each.astype(sum_dtype(dtype)) for each in items] if dtype.is_float else items
        # Two chains halve the latency, and still let each product fuse with its sum.
        own = fold_in_pairs(combine, [reduce(combine, items[n::2]) for n in (0, 1) if items[n:]])
        return (across_quad(combine, own) if spans_quad else own).astype(dtype)

    combine, spans_quad = _OPERATORS[op.kind.data], type_of_tile(op.tile).shape[1] > 1
    return [_tile_of(type_of_tile(op.result), [[of_row(row)] for row in elements_of(op.tile)])]


def fold_in_pairs(combine: Callable[[Item, Item], Item], items: list[Item]) -> Item:
    """Folds a power of two of items as a balanced tree."""
    while len(items) > 1:
        items = list(map(combine, items[::2], items[1::2]))
    return items[0]


def across_quad(combine: Callable[[Value, Value], Value], own: Value) -> Value:
    """Gives each of a row's four lanes the result of all."""
    for distance in (1, 2):
        own = combine(own, shuffle("bfly", -1, own, distance))
    return own
