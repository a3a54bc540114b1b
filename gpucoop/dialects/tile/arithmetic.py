"""The ops that compute on tiles."""

from collections.abc import Sequence

from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import (
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    bf16,
    f8E4M3FN,
    f8E5M2,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import HasParent, IsTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import kernel, types
from gpucoop.dialects.coop.folds import operators_for
from gpucoop.dialects.coop.group_types import GroupType, type_of_group
from gpucoop.dialects.tile.accesses import TileGroupOp, verify_holder
from gpucoop.dialects.tile.layouts import (
    PRODUCT_RUN,
    QUAD,
    WARP_ROWS,
    TileType,
    operand_run,
    type_of_tile,
)
from gpucoop.dialects.traits import CooperativeOp, ElementwiseOp, Reads, Synchronizes

STEP_BYTES = 32
"""The bytes of each row that one instruction of the tensor cores takes."""
_WRITERS = (memref.StoreOp, vector.StoreOp, kernel.AtomicOp)

PRODUCT_TYPES: dict[Attribute, Attribute] = {
    f16: f32,
    bf16: f32,
    f32: f32,
    f64: f64,
    i8: i32,
    f8E4M3FN: f32,
    f8E5M2: f32,
}
"""The type of a product's sums, for each type of its operands."""


@irdl_op_definition
class FullOp(CooperativeOp):
    """A tile with one value everywhere. All threads give the same.

    ```mlir
    %flat = tile.full %mean : f32 -> !tile.registers<16x16xf32, warps 1, run 2>
    ```
    """

    name = "tile.full"

    value = operand_def()
    result = result_def(TileType)

    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($value) `->` type($result)"

    def verify_(self) -> None:
        if self.value.type != type_of_tile(self.result).element:
            raise VerifyException(f"{self.result.type} cannot hold {self.value.type}")


def broadcast_type(tiles: Sequence[TileType], element: Attribute) -> TileType:
    shape = [max(each.shape[axis] for each in tiles) for axis in (0, 1)]
    if any(each.shape[axis] not in (1, shape[axis]) for each in tiles for axis in (0, 1)):
        raise VerifyException(f"the shapes {[each.shape for each in tiles]} do not broadcast")
    if len(warps := {each.warps for each in tiles}) > 1:
        raise VerifyException(
            f"these tiles are held by different numbers of warps: {sorted(warps)}"
        )
    if len(runs := {each.run for each in tiles if each.shape[1] > 1} or {1}) > 1:
        raise VerifyException(
            f"these tiles spread their columns in runs of {min(runs)} and of {max(runs)}; "
            "load one like the other"
        )
    return TileType(shape, element, warps.pop(), runs.pop())


@irdl_op_definition
class MapOp(ElementwiseOp):
    """Applies its region to each element of its tiles, which broadcast.

    ```mlir
    %squares = tile.map %tile : !tile.registers<16x16xf32, warps 1, run 2>
        -> !tile.registers<16x16xf32, warps 1, run 2> {
    ^each(%item: f32):
      %square = arith.mulf %item, %item : f32
      tile.yield %square : f32
    }
    ```
    """

    name = "tile.map"

    tiles = var_operand_def(TileType)
    mapped = var_result_def(TileType)
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = "$tiles attr-dict `:` type($tiles) `->` type($mapped) $body"

    def verify_(self) -> None:
        tiles, last = list(map(type_of_tile, self.tiles)), self.body.block.last_op
        if not tiles or list(self.body.block.arg_types) != [each.element for each in tiles]:
            raise VerifyException("the region takes an element of each of one or more tiles")
        if not isinstance(last, YieldOp) or not last.values:
            raise VerifyException("the function of a map gives one or more numbers, by tile.yield")
        expected = [broadcast_type(tiles, element) for element in last.operand_types]
        if list(self.result_types) != expected:
            raise VerifyException(f"the results are {', '.join(map(str, expected))}")
        _verify_on_numbers(self.body, "the function of a map")

    def drop_unused_operands(self) -> None:
        """One stays if the results have their shape from it alone."""
        for item in reversed(self.body.block.args):
            others = [*self.tiles[: item.index], *self.tiles[item.index + 1 :]]
            shape = type_of_tile(self.tiles[item.index]).shape
            if item.first_use is None and shape in (type_of_tile(each).shape for each in others):
                self.operands = others
                self.body.block.erase_arg(item)


def _verify_on_numbers(body: Region, thing: str) -> None:
    *ops, _ = body.walk()
    if any(op.dialect_name() in ("tile", "coop") for op in ops):
        raise VerifyException(f"{thing} works on numbers, with no tile or group")
    if any(isinstance(op, _WRITERS) for op in ops):
        raise VerifyException(f"{thing} writes nothing; use tile.store")


@irdl_op_definition
class YieldOp(CooperativeOp):
    """Gives an element of each result of `tile.map`, or the result of an operator.

    ```mlir
    tile.yield %square : f32
    ```
    """

    name = "tile.yield"

    values = var_operand_def()

    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(MapOp, ReduceOp)))
    assembly_format = "$values attr-dict `:` type($values)"


def matrix_of(operand: SSAValue) -> tuple[tuple[int, ...], Attribute]:
    """The shape and the element type of a tile or of a shared matrix."""
    if isinstance(type_ := operand.type, TileType):
        return type_.shape, type_.element
    if not isinstance(type_, MemRefType) or not types.swizzle_of(type_):
        raise VerifyException(f"an operand in memory is a swizzled shared array; got {type_}")
    return type_.get_shape(), type_.element_type


def product_type(left: SSAValue, right: SSAValue, warps: int) -> TileType:
    ((rows, k), element), ((columns, length), other) = matrix_of(left), matrix_of(right)
    if element != other or element not in PRODUCT_TYPES:
        raise VerifyException(
            f"both operands have the same type, a float or int8; got {element} and {other}"
        )
    step = max(STEP_BYTES // types.bytes_of(element), 2 * QUAD)
    if k % step or k > length:
        raise VerifyException(
            f"the left operand's columns are a multiple of {step}, and at most the right one's "
            f"{length}; got {k}"
        )
    if rows == 1 or columns % WARP_ROWS:
        raise VerifyException(f"each operand has a multiple of 16 rows; got {rows} and {columns}")
    tile, run = left.type, operand_run(element)
    if isinstance(tile, TileType) and (tile.warps, tile.run) != (warps, run):
        raise VerifyException(
            f"the left operand must have {warps} warps and the run {run}, which a load with "
            f"like=dtype gives; got {tile}"
        )
    return TileType((rows, columns), PRODUCT_TYPES[element], warps, PRODUCT_RUN)


@irdl_op_definition
class MatmulOp(TileGroupOp):
    """The left operand times the transposed right one, plus a tile, on the tensor cores.

    The right operand is a swizzled shared array, of which only as many columns count as the left
    one has. That is a tile, or such an array too. f32 operands lose their 13 lowest bits, which the
    attribute `tf32` must allow. i8 operands are signed unless they are `unsigned`, and their i32
    sums wrap. Of sums of 8-bit floats, `wgmma` keeps about 14 bits. The
    providers are `wgmma` and `mma`. Needs sm_80.

    With `in_flight`, which `overlap-products` sets, `wgmma` only starts the product. Until a
    `tile.wait`, its sums can only go round a loop, or be the addend of another such product.

    ```mlir
    %sums = tile.matmul %warp, %halves, %halves plus %tile
      : !coop.group<warp>, memref<16x16xf16, #tile.swizzle<32>, "shared">,
        memref<16x16xf16, #tile.swizzle<32>, "shared">,
        !tile.registers<16x16xf32, warps 1, run 2> -> !tile.registers<16x16xf32, warps 1, run 2>
    ```
    """

    name = "tile.matmul"

    group = operand_def(GroupType)
    left = operand_def()
    right = operand_def(MemRefType)
    addend = opt_operand_def(TileType)
    result = result_def(TileType)
    tf32 = opt_attr_def(UnitAttr)
    unsigned = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)
    in_flight = opt_attr_def(UnitAttr)

    traits = traits_def(Reads("left", "right"))
    assembly_format = (
        "$group `,` $left `,` $right (`plus` $addend^)? attr-dict `:` type($group) `,` "
        "type($left) `,` type($right) (`,` type($addend)^)? `->` type($result)"
    )

    def verify_(self) -> None:
        self.verify_tile_group(result := type_of_tile(self.result))
        expected = product_type(self.left, self.right, result.warps)
        for sums in (self.result, self.addend or self.result):
            if sums.type != expected:
                raise VerifyException(f"this product is a {expected}; got {sums.type}")
        if self.unsigned is not None and result.element != i32:
            raise VerifyException("only i8 operands are unsigned")
        if types.element_of(self.right.type) == f32 and self.tf32 is None:
            raise VerifyException(
                "tensor cores keep only 11 bits of a float32; allow that with the precision tf32"
            )


@irdl_op_definition
class WaitOp(CooperativeOp):
    """Waits until only so many of the latest `nvvm.wgmma` are in flight, and gives finished sums.

    A `tile.matmul` starts one of those for each 16 rows that a warp holds.

    ```mlir
    %finished = tile.wait 0 (%tile : !tile.registers<16x16xf32, warps 1, run 2>)
      -> !tile.registers<16x16xf32, warps 1, run 2>
    ```
    """

    name = "tile.wait"

    pending = prop_def(IntegerAttr.constr(i64))
    started = var_operand_def(TileType)
    finished = var_result_def(TileType)

    traits = traits_def(Synchronizes())
    assembly_format = (
        "$pending (`(` $started^ `:` type($started) `)`)? (`->` type($finished)^)? attr-dict"
    )

    def verify_(self) -> None:
        if self.started.types != self.finished.types or self.pending.value.data < 0:
            raise VerifyException("a wait gives the tiles that it takes, and leaves 0 or more")


@irdl_op_definition
class ReduceOp(CooperativeOp):
    """Reduces each row of a tile to a column; or with `across` its group, each column to a row.

    The operators are those of `coop.reduce`, or `"region"` for one that takes two elements. That
    must be associative and commutative. 16-bit floats are summed in f32, and rounded once.

    ```mlir
    %sums = tile.reduce "sum" %tile : !tile.registers<16x16xf32, warps 1, run 2>
      -> !tile.registers<16x1xf32, warps 1, run 1>
    %most = tile.reduce "max" %tile across %warp : !coop.group<warp>
      : !tile.registers<16x16xf32, warps 1, run 2> -> !tile.registers<1x16xf32, warps 1, run 2>
    ```
    """

    name = "tile.reduce"

    kind = prop_def(StringAttr)
    tile = operand_def(TileType)
    group = opt_operand_def(GroupType)
    result = result_def(TileType)
    combiner = region_def()

    traits = traits_def(Synchronizes())
    assembly_format = (
        "$kind $tile (`across` $group^ `:` type($group))? attr-dict "
        "`:` type($tile) `->` type($result) (`by` $combiner^)?"
    )

    def verify_(self) -> None:
        tile, kind = type_of_tile(self.tile), self.kind.data
        if kind == "region":
            self._verify_combiner(tile.element)
        elif self.combiner.blocks or kind not in operators_for(tile.element):
            known = ", ".join(operators_for(tile.element))
            raise VerifyException(f"{tile.element} is reduced by {known} or a region; got {kind}")
        if self.group is not None:
            verify_holder(type_of_group(self.group), tile)
        if self.result.type != (expected := reduced_type(tile, int(self.group is None))):
            raise VerifyException(f"the result is a {expected}")

    def _verify_combiner(self, element: Attribute) -> None:
        block = self.combiner.first_block
        last = block and block.last_op
        is_typed = block and block.arg_types == (element,) * 2 and isinstance(last, YieldOp)
        if not is_typed or not last or last.operand_types != (element,):
            raise VerifyException(f"the operator takes two of {element}, and gives one")
        _verify_on_numbers(self.combiner, "an operator")


def reduced_type(tile: TileType, axis: int) -> TileType:
    shape = (tile.shape[0], 1) if axis else (1, tile.shape[1])
    return TileType(shape, tile.element, tile.warps, tile.run)
