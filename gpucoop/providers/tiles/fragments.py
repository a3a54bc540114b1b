"""One thread's fragment of a tile: a list for each of its rows, of registers or of elements."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar, cast

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.instructions import word
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Value, apply, number_of
from gpucoop.builder.vectors import reinterpret
from gpucoop.dialects import nvvm
from gpucoop.dialects.tile.accesses import PackOp, UnpackOp
from gpucoop.dialects.tile.layouts import QUAD, WARP_ROWS, DistributedType, TileType, type_of_tile
from gpucoop.target import WARP_SIZE

Item = TypeVar("Item")
Rows: TypeAlias = list[list[Value]]


def in_runs(items: Sequence[Item], length: int) -> list[list[Item]]:
    return [list(items[start : start + length]) for start in range(0, len(items), length)]


def unpack(whole: SSAValue) -> list[Value]:
    op = emit_plain(UnpackOp, [whole], cast(DistributedType, whole.type).registers)
    return list(map(number_of, op.results))


def pack(type_: DistributedType, rows: Rows) -> SSAValue:
    return emit_plain(PackOp, [each.ssa for row in rows for each in row], [type_]).results[0]


def registers_of(tile: SSAValue) -> Rows:
    registers = unpack(tile)
    return in_runs(registers, len(registers) // len(type_of_tile(tile).row_offsets))


def elements_of(tile: SSAValue) -> Rows:
    return as_elements(type_of_tile(tile), registers_of(tile))


def as_elements(type_: TileType, registers: Rows) -> Rows:
    element = dtypes.from_ir(type_.element)
    return [reinterpret(row, element) for row in registers] if type_.is_packed else registers


def as_registers(type_: TileType, elements: Rows) -> Rows:
    def pair(halves: list[Value]) -> Value:
        return apply(
            nvvm.PairOp, dtypes.int32, *(word(each.view(dtypes.uint16)) for each in halves)
        )

    if not type_.is_packed:
        return elements
    if type_.run == 2:
        return [list(map(pair, in_runs(row, 2))) for row in elements]
    return [reinterpret(row, dtypes.int32) for row in elements]


def tile_of(type_: TileType, elements: Rows) -> SSAValue:
    return pack(type_, as_registers(type_, elements))


def lane() -> Value:
    """This thread's lane, unsigned so that dividing it is a shift."""
    return word(PHYSICAL_WARP.rank())


def first_row_of_warp(group: Group) -> Value:
    return (word(group.rank()) // WARP_SIZE * WARP_ROWS).view(dtypes.int32)


def place_in_warp(type_: TileType) -> tuple[Value, Value]:
    """The row and the column of this thread's first element, among its warp's."""
    row, column = lane() // QUAD, lane() % QUAD * type_.run
    return row.view(dtypes.int32), column.view(dtypes.int32)
