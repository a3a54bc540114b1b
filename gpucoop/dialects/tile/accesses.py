"""The ops that move a tile between memory, a group's registers and a thread's own values."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import IndexType, MemRefType, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import kernel, types
from gpucoop.dialects.coop.group_types import BLOCK, ROLE, WARP, WARPS, GroupType
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.tile.layouts import DistributedType, TileType, type_of_tile
from gpucoop.dialects.traits import AccessesElement, CooperativeOp, Reads, Writes
from gpucoop.target import WARP_SIZE


def why_cannot_hold_tiles(group: GroupType) -> str | None:
    if group.kind not in (WARP, WARPS, ROLE, BLOCK) or group.size % WARP_SIZE:
        return f"a tile is held by whole warps of one block; got {group}"
    if group.is_complete and group.is_partial:
        return f"a tile is held by groups that leave no thread out; got {group}"
    return None


def verify_holder(group: GroupType, tile: TileType) -> None:
    if problem := why_cannot_hold_tiles(group):
        raise VerifyException(problem)
    if group.size not in (0, tile.warps * WARP_SIZE):
        raise VerifyException(f"this tile is held by {tile.warps} warps; got {group}")


class TileGroupOp(CollectiveOp):
    """An op on a tile that takes the tile's group, to know which rows are whose."""

    def verify_tile_group(self, tile: TileType) -> None:
        verify_holder(self.group_type, tile)


def _verify_place(array: SSAValue, origin: Sequence[SSAValue], tile: TileType) -> None:
    type_ = types.type_of_array(array)
    rank, space = len(type_.shape), types.space_of(type_)
    if space not in (types.GLOBAL, types.SHARED) or type_.element_type != tile.element:
        raise VerifyException(f"expected a global or shared array of {tile.element}; got {type_}")
    if len(origin) != rank or rank not in ((1, 2) if 1 in tile.shape else (2,)):
        raise VerifyException(
            "a tile lies in a matrix, and a row or a column may lie in a 1-d array; "
            f"got {rank} axes and an origin of {len(origin)} numbers for {tile.shape}"
        )
    sides = tile.shape if rank == 2 else (max(tile.shape),)
    for start, side, extent in zip(
        map(types.constant_integer, origin), sides, types.shape_of(type_), strict=True
    ):
        if (
            space == types.SHARED
            and extent is not None
            and (start or 0) not in range(extent - side + 1)
        ):
            raise VerifyException(
                f"a shared array holds all of a tile; got {tile.shape} in {type_}"
            )


@irdl_op_definition
class LoadOp(TileGroupOp):
    """Reads the tile at an origin. What lies outside a global array is zero.

    The array is a matrix, or for a single row or column may be 1-d. A shared one holds all of the
    tile.

    ```mlir
    %loaded = tile.load %warp, %matrix[%row, %bin]
      : !coop.group<warp>, memref<?x?xi32> -> !tile.registers<16x8xi32, warps 1, run 2>
    ```
    """

    name = "tile.load"

    group = operand_def(GroupType)
    array = operand_def(MemRefType)
    origin = var_operand_def(IndexType)
    result = result_def(TileType)

    traits = traits_def(Reads("array"))
    assembly_format = (
        "$group `,` $array `[` $origin `]` attr-dict "
        "`:` type($group) `,` type($array) `->` type($result)"
    )

    def verify_(self) -> None:
        self.verify_tile_group(tile := type_of_tile(self.result))
        _verify_place(self.array, self.origin, tile)


class WriteOp(TileGroupOp):
    group = operand_def(GroupType)
    tile = operand_def(TileType)
    array = operand_def(MemRefType)
    origin = var_operand_def(IndexType)

    traits = traits_def(Writes("array"), AccessesElement("origin"))
    assembly_format = (
        "$group `,` $tile `to` $array `[` $origin `]` attr-dict "
        "`:` type($group) `,` type($tile) `to` type($array)"
    )

    def verify_(self) -> None:
        self.verify_tile_group(tile := type_of_tile(self.tile))
        _verify_place(self.array, self.origin, tile)


@irdl_op_definition
class StoreOp(WriteOp):
    """Writes a tile where `tile.load` would read it, and leaves out what is outside a global array.

    ```mlir
    tile.store %warp, %tile to %product[%row, %bin]
      : !coop.group<warp>, !tile.registers<16x16xf32, warps 1, run 2> to memref<?x?xf32>
    ```
    """

    name = "tile.store"


@irdl_op_definition
class AtomicAddOp(WriteOp):
    """Adds each element to where `tile.store` would write it, as a relaxed atomic of the device.

    ```mlir
    tile.atomic_add %warp, %tile to %product[%row, %bin]
      : !coop.group<warp>, !tile.registers<16x16xf32, warps 1, run 2> to memref<?x?xf32>
    ```
    """

    name = "tile.atomic_add"

    def verify_(self) -> None:
        super().verify_()
        if problem := kernel.atomic_problem("add", types.type_of_array(self.array)):
            raise VerifyException(problem)


@irdl_op_definition
class IndicesOp(TileGroupOp):
    """A column of the rows' numbers, or a row of the columns'.

    ```mlir
    %rows = tile.indices %warp : !coop.group<warp> -> !tile.registers<16x1xi32, warps 1, run 1>
    ```
    """

    name = "tile.indices"

    group = operand_def(GroupType)
    result = result_def(TileType)

    assembly_format = "$group attr-dict `:` type($group) `->` type($result)"

    def verify_(self) -> None:
        self.verify_tile_group(tile := type_of_tile(self.result))
        if tile.element != i32 or 1 not in tile.shape:
            raise VerifyException(f"indices are a row or a column of i32; got {tile}")


def _verify_registers(whole: SSAValue, registers: Sequence[SSAValue]) -> None:
    expected = cast(DistributedType, whole.type).registers
    if [each.type for each in registers] != expected:
        raise VerifyException(f"a thread holds {len(expected)} of {expected[0]} of {whole.type}")


@irdl_op_definition
class PackOp(CooperativeOp):
    """Makes a tile of each thread's own registers, row by row. A 16-bit run of 2 is one i32.

    ```mlir
    %column = tile.pack %mean, %mean : f32, f32 -> !tile.registers<16x1xf32, warps 1, run 1>
    ```
    """

    name = "tile.pack"

    registers = var_operand_def()
    result = result_def(DistributedType)

    traits = traits_def(Pure())
    assembly_format = "$registers attr-dict `:` type($registers) `->` type($result)"

    def verify_(self) -> None:
        _verify_registers(self.result, self.registers)


@irdl_op_definition
class UnpackOp(CooperativeOp):
    """The inverse of `tile.pack`.

    ```mlir
    %own:8 = tile.unpack %tile : !tile.registers<16x16xf32, warps 1, run 2>
      -> f32, f32, f32, f32, f32, f32, f32, f32
    ```
    """

    name = "tile.unpack"

    whole = operand_def(DistributedType)
    registers = var_result_def()

    traits = traits_def(Pure())
    assembly_format = "$whole attr-dict `:` type($whole) `->` type($registers)"

    def verify_(self) -> None:
        _verify_registers(self.whole, self.registers)
