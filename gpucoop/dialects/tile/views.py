"""The ops that take a part of a swizzled array or of a tile, or transpose a tile."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, IndexType, MemRefType, i64
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.swizzles import PERIOD_ROWS, SwizzleAttr, layout_problem
from gpucoop.dialects.tile.accesses import TileGroupOp
from gpucoop.dialects.tile.layouts import TileType, type_of_tile
from gpucoop.dialects.traits import CooperativeOp, IsDeadIfUnused, IsView
from gpucoop.target import WIDEST_ACCESS_BYTES


def _verify_inside(
    whole: Sequence[int], origin: Sequence[int | None], shape: Sequence[int]
) -> None:
    axes = zip(whole, origin, shape, strict=True)
    if any((start or 0) not in range(extent - size + 1) for extent, start, size in axes):
        raise VerifyException(
            f"{tuple(shape)} from {tuple(origin)} on sticks out of {tuple(whole)}"
        )


def view_type(
    whole: types.ArrayType, origin: Sequence[int | None], shape: Sequence[int]
) -> types.ArrayType:
    """The type of a `tile.view`. None stands for a run-time number."""
    if not types.swizzle_of(whole) or len(shape) != 2:
        raise VerifyException(f"this view is a matrix in a swizzled array; got {whole}")
    _verify_inside(whole.get_shape(), origin, shape)
    panels, itemsize = types.panels_of(whole), types.bytes_of(whole.element_type)
    row, column = panels.as_it_lies(*(each or 0 for each in origin))
    if row % PERIOD_ROWS or column * itemsize % WIDEST_ACCESS_BYTES:
        steps = panels.as_it_lies(PERIOD_ROWS, WIDEST_ACCESS_BYTES // itemsize)
        raise VerifyException(
            f"a slice of this swizzled array starts at multiples of {steps}; got {tuple(origin)}"
        )
    first_byte = (panels.first_byte + column * itemsize) % panels.width
    layout = SwizzleAttr(panels.width, panels.is_transposed, panels.panel_rows, first_byte)
    if problem := layout_problem(layout, shape, itemsize):
        raise VerifyException(problem)
    return MemRefType(whole.element_type, shape, layout, whole.memory_space)


@irdl_op_definition
class ViewOp(CooperativeOp):
    """The part of a swizzled array from a row and a column on.

    It starts at, and has, a multiple of 8 rows and of 16 bytes; if transposed, the other way round.
    A number that is no constant is trusted to be a multiple of 8 rows, or of a whole panel.

    ```mlir
    %part = tile.view %halves[%row, %bin] : memref<16x16xf16, #tile.swizzle<32>, "shared">
      -> memref<8x16xf16, #tile.swizzle<32, of 16>, "shared">
    ```
    """

    name = "tile.view"

    source = operand_def(MemRefType)
    row = operand_def(IndexType)
    column = operand_def(IndexType)
    result = result_def(MemRefType)

    traits = traits_def(Pure(), IsView())
    assembly_format = (
        "$source `[` $row `,` $column `]` attr-dict `:` type($source) `->` type($result)"
    )

    def verify_(self) -> None:
        origin = list(map(types.constant_integer, (self.row, self.column)))
        shape = types.type_of_array(self.result).get_shape()
        expected = view_type(types.type_of_array(self.source), origin, shape)
        if self.result.type != expected:
            raise VerifyException(f"the result is a {expected}")


class RearrangingOp(TileGroupOp):
    """An op that gives elements of a tile other places, through shared memory where it must."""

    traits = traits_def(IsDeadIfUnused())

    def verify_kept(self, source: TileType, result: TileType) -> None:
        self.verify_tile_group(source)
        if (source.element, source.warps) != (result.element, result.warps):
            raise VerifyException(f"the element type and the warps stay; got {result}")


@irdl_op_definition
class SliceOp(RearrangingOp):
    """The part of a tile from a row and a column on, in any run.

    It is free if the run stays, and it starts at multiples of 16 rows a warp and of four runs.

    ```mlir
    %right = tile.slice %warp, %tile [0, 8] : !coop.group<warp>,
      !tile.registers<16x16xf32, warps 1, run 2> -> !tile.registers<16x8xf32, warps 1, run 2>
    ```
    """

    name = "tile.slice"

    group = operand_def(GroupType)
    tile = operand_def(TileType)
    origin = prop_def(DenseArrayBase.constr(i64))
    result = result_def(TileType)

    assembly_format = (
        "$group `,` $tile $origin attr-dict `:` type($group) `,` type($tile) `->` type($result)"
    )

    def verify_(self) -> None:
        self.verify_kept(source := type_of_tile(self.tile), result := type_of_tile(self.result))
        if len(self.origin) != 2:
            raise VerifyException("the origin is a row and a column")
        _verify_inside(source.shape, self.origin.get_values(), result.shape)


@irdl_op_definition
class TransposeOp(RearrangingOp):
    """The transpose of a tile, in any run.

    ```mlir
    %turned = tile.transpose %warp, %tile : !coop.group<warp>,
      !tile.registers<16x16xf32, warps 1, run 2> -> !tile.registers<16x16xf32, warps 1, run 2>
    ```
    """

    name = "tile.transpose"

    group = operand_def(GroupType)
    tile = operand_def(TileType)
    result = result_def(TileType)

    assembly_format = (
        "$group `,` $tile attr-dict `:` type($group) `,` type($tile) `->` type($result)"
    )

    def verify_(self) -> None:
        self.verify_kept(source := type_of_tile(self.tile), result := type_of_tile(self.result))
        if result.shape != source.shape[::-1]:
            raise VerifyException(f"the result has the shape {source.shape[::-1]}")
