"""The instructions of the tensor cores."""

from typing import ClassVar

from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyOf,
    AttrSizedOperandSegments,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.nvvm.instructions import Instruction, verify_choice
from gpucoop.dialects.tile.arithmetic import PRODUCT_TYPES, STEP_BYTES
from gpucoop.dialects.traits import Reads, Synchronizes
from gpucoop.target import MOST_WGMMA_COLUMNS, MOST_WGMMA_STEPS, WGMMA_ROWS

_KINDS: dict[Attribute, str] = {f16: "f16", bf16: "bf16", f32: "tf32", f64: "f64", i8: "s8"}
BYTE_KINDS = ("s8", "u8")
_SUM = VarConstraint("Sum", AnyOf.get(f32, i32))


def operand_kind(element: Attribute, unsigned: UnitAttr | None) -> str:
    """PTX's name for the type of an operand."""
    return _KINDS[element] if unsigned is None else "u8"


def _verify_swizzled(array: SSAValue) -> tuple[int, int]:
    """Verify a swizzled operand, and give its rows and the tensor cores' steps along each."""
    type_ = array.type
    if not isinstance(type_, MemRefType) or not types.swizzle_of(type_):
        raise VerifyException(f"expected a swizzled shared array; got {type_}")
    rows = type_.get_shape()[0]
    return rows, types.bytes_of(type_) // rows // STEP_BYTES


@irdl_op_definition
class LoadMatricesOp(Instruction):
    """`ldmatrix.x4`: each lane names 16 aligned bytes, and eight lanes' make one matrix.

    Of each of the four matrices, lane `l` gets word `l % 4` of row `l // 4`.

    ```mlir
    %words:4 = nvvm.ldmatrix %halves[%row, %bin]
      : memref<16x16xf16, #tile.swizzle<32>, "shared"> -> i32, i32, i32, i32
    ```
    """

    name = "nvvm.ldmatrix"

    array = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    words = var_result_def(i32)

    traits = traits_def(Reads("array"), Synchronizes())
    assembly_format = "$array `[` $indices `]` attr-dict `:` type($array) `->` type($words)"

    def verify_(self) -> None:
        _verify_swizzled(self.array)
        if (len(self.indices), len(self.words)) != (2, 4):
            raise VerifyException("ldmatrix takes two indices, and gives four words")


@irdl_op_definition
class MmaOp(Instruction):
    """`mma.sync`: a warp's product of two fragments, plus a third. Needs sm_80.

    For `"f16"` and `"bf16"` the shape is m16n8k16, and for `"tf32"` m16n8k8: four and two i32, and
    four f32. For `"s8"` and `"u8"` it is m16n8k32, with sums of i32. For `"f64"` it is m8n8k4: one,
    one and two f64.

    ```mlir
    %sums:4 = nvvm.mma "f16" (%n, %n, %n, %n, %one, %one, %mean, %mean, %mean, %mean)
      : i32, i32, i32, i32, i32, i32, f32, f32, f32, f32 -> f32, f32, f32, f32
    ```
    """

    name = "nvvm.mma"
    REQUIRES: ClassVar = "has_mma"

    kind = prop_def(StringAttr)
    fragments = var_operand_def()
    sums = var_result_def()

    traits = traits_def(Synchronizes())
    assembly_format = "$kind `(` $fragments `)` attr-dict `:` type($fragments) `->` type($sums)"

    def verify_(self) -> None:
        verify_choice(self.kind, (*_KINDS.values(), "u8"))
        total = i32 if self.kind.data in BYTE_KINDS else f32
        factors, sums = ((f64,) * 2,) * 2 if self.kind.data == "f64" else ((i32,) * 6, (total,) * 4)
        if (self.fragments.types, self.sums.types) != ((*factors, *sums), sums):
            raise VerifyException(
                f"this takes {len(factors)} of {factors[0]}, and adds {len(sums)} of {sums[0]}"
            )


@irdl_op_definition
class WgmmaOp(Instruction):
    """`wgmma.fence`, `wgmma.mma_async` for each step of 32 bytes, and `commit_group`. Needs sm_90a.

    A warpgroup starts to multiply 64 rows with the transposed right array. The rows are four i32
    a step, or a swizzled array, from its row `at` on. Only `nvvm.wgmma_wait` may use the results.

    ```mlir
    %started:8 = nvvm.wgmma 1 of (%n, %n, %n, %n), %halves
      : (i32, i32, i32, i32), memref<16x16xf16, #tile.swizzle<32>, "shared">
      -> f32, f32, f32, f32, f32, f32, f32, f32
    %sums:8 = nvvm.wgmma_wait %started#0, %started#1, %started#2, %started#3, %started#4,
      %started#5, %started#6, %started#7 -> f32, f32, f32, f32, f32, f32, f32, f32
    ```
    """

    name = "nvvm.wgmma"
    REQUIRES: ClassVar = "has_wgmma"

    steps = prop_def(IntegerAttr.constr(i64))
    row = opt_prop_def(IntegerAttr.constr(i64))
    left = var_operand_def()
    right = operand_def(MemRefType)
    addends = var_operand_def(_SUM)
    sums = var_result_def(_SUM)
    unsigned = opt_attr_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Reads("left", "right"), Synchronizes())
    assembly_format = (
        "$steps `of` `(` $left `)` (`at` $row^)? `,` $right (`plus` `(` $addends^ `)`)? attr-dict "
        "`:` `(` type($left) `)` `,` type($right) `->` type($sums)"
    )

    @property
    def kind(self) -> str:
        return operand_kind(types.element_of(self.right.type), self.unsigned)

    @property
    def first_row(self) -> int:
        return 0 if self.row is None else self.row.value.data

    @property
    def has_shared_left(self) -> bool:
        return len(self.left) == 1

    def verify_(self) -> None:
        (columns, most), steps = _verify_swizzled(self.right), self.steps.value.data
        element = types.element_of(self.right.type)
        fits = columns <= MOST_WGMMA_COLUMNS and 0 < steps <= min(most, MOST_WGMMA_STEPS)
        if element not in ((i8,) if self.unsigned else (f16, bf16, f32, i8)) or not fits:
            raise VerifyException(f"wgmma cannot take {steps} steps through {self.right.type}")
        if self.has_shared_left:
            rows, most = _verify_swizzled(self.left[0])
            fits = self.first_row in range(0, rows - WGMMA_ROWS + 1, 8) and steps <= most
            is_valid = fits and types.element_of(self.left[0].type) == element
        else:
            is_valid = self.left.types == (i32,) * 4 * steps
        if not is_valid:
            raise VerifyException(f"the left operand has 64 rows of {steps} steps of {element}")
        count, total = columns // 2, PRODUCT_TYPES[element]
        if self.sums.types != (total,) * count or len(self.addends) not in (0, count):
            raise VerifyException(f"each thread has {count} sums of {total}")
        for user in (use.operation for each in self.sums for use in each.uses):
            if not isinstance(user, WgmmaWaitOp) or user.parent is not self.parent:
                raise VerifyException(f"{user.name} uses these sums before a wait in their block")


@irdl_op_definition
class WgmmaWaitOp(Instruction):
    """`wgmma.wait_group 0`: takes all the results of some `nvvm.wgmma`, and gives them finished.

    ```mlir
    %started:8 = nvvm.wgmma 1 of (%n, %n, %n, %n), %halves
      : (i32, i32, i32, i32), memref<16x16xf16, #tile.swizzle<32>, "shared">
      -> f32, f32, f32, f32, f32, f32, f32, f32
    %sums:8 = nvvm.wgmma_wait %started#0, %started#1, %started#2, %started#3, %started#4,
      %started#5, %started#6, %started#7 -> f32, f32, f32, f32, f32, f32, f32, f32
    ```
    """

    name = "nvvm.wgmma_wait"
    REQUIRES: ClassVar = "has_wgmma"

    started = var_operand_def(_SUM)
    sums = var_result_def(_SUM)

    traits = traits_def(Synchronizes())
    assembly_format = "$started `->` type($sums) attr-dict"

    @property
    def products(self) -> list[WgmmaOp]:
        owners = dict.fromkeys(each.owner for each in self.started)
        return [owner for owner in owners if isinstance(owner, WgmmaOp)]

    def verify_(self) -> None:
        expected = [each for product in self.products for each in product.sums]
        if list(self.started) != expected or len(self.sums) != len(expected):
            raise VerifyException("a wait takes all the results of each wgmma, and gives as many")


@irdl_op_definition
class PairOp(Instruction):
    """`prmt`: the low halves of two words as one, the first's lowest.

    LLVM cannot see through it, so it does not keep the halves in registers beside the pair.

    ```mlir
    %both = nvvm.pair %n, %one
    ```
    """

    name = "nvvm.pair"

    low = operand_def(i32)
    high = operand_def(i32)
    result = result_def(i32)

    traits = traits_def(Pure())
    assembly_format = "$low `,` $high attr-dict"


@irdl_op_definition
class MoveIfOp(Instruction):
    """`arith.select` for f32, as a predicated addition of -0. That may change the bits of a NaN.

    It runs on the floating-point pipe, and so leaves the narrower one of comparisons and selects.

    ```mlir
    %kept = nvvm.move_if %fits, %mean, %mean
    ```
    """

    name = "nvvm.move_if"

    condition = operand_def(i1)
    new = operand_def(f32)
    old = operand_def(f32)
    result = result_def(f32)

    traits = traits_def(Pure())
    assembly_format = "$condition `,` $new `,` $old attr-dict"
