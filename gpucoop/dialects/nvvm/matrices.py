"""The instructions of the tensor cores."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects import scf, vector
from xdsl.dialects.builtin import (
    IndexType,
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
from xdsl.traits import MemoryReadEffect, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.nvvm.instructions import Instruction, verify_choice
from gpucoop.dialects.swizzles import Panels
from gpucoop.dialects.tile.accesses import PackOp
from gpucoop.dialects.tile.arithmetic import PRODUCT_TYPES, STEP_BYTES
from gpucoop.dialects.traits import Reads, Synchronizes, Writes
from gpucoop.target import MOST_WGMMA_COLUMNS, MOST_WGMMA_STEPS, WGMMA_ROWS

_KINDS: dict[Attribute, str] = {f16: "f16", bf16: "bf16", f32: "tf32", f64: "f64", i8: "s8"}
_FLOAT8_KINDS: dict[Attribute, str] = {f8E4M3FN: "e4m3", f8E5M2: "e5m2"}
"""Only wgmma takes these."""
BYTE_KINDS = ("s8", "u8")
_SUM = VarConstraint("Sum", AnyOf.get(f32, i32))


def operand_kind(element: Attribute, unsigned: UnitAttr | None) -> str:
    """PTX's name for the type of an operand."""
    return (_KINDS | _FLOAT8_KINDS)[element] if unsigned is None else "u8"


def _verify_swizzled(array: SSAValue) -> Panels:
    if not isinstance(array.type, MemRefType) or not types.swizzle_of(array.type):
        raise VerifyException(f"expected a swizzled shared array; got {array.type}")
    return types.panels_of(array.type)


def why_wgmma_cannot_read(type_: types.ArrayType) -> str | None:
    panels = types.panels_of(type_)
    if panels.is_transposed and types.bits_of(type_.element_type) != 16:
        return "only an operand of 16 bits can lie transposed; make it contiguous along k"
    if panels.first_byte % (unit := panels.width if panels.is_transposed else STEP_BYTES):
        return f"this slice of an operand would have to start at a multiple of {unit} bytes"
    return None


def _verify_operand(array: SSAValue) -> tuple[int, int]:
    """Verify an operand of wgmma, and give its rows and the tensor cores' steps along each."""
    _verify_swizzled(array)
    if problem := why_wgmma_cannot_read(type_ := types.type_of_array(array)):
        raise VerifyException(problem)
    rows = type_.get_shape()[0]
    return rows, types.bytes_of(type_) // rows // STEP_BYTES


class MatricesOp(Instruction):
    """An access of a warp to four 8 x 8 matrices of 16 bits. Each lane names one row."""

    array = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    transposes = opt_prop_def(UnitAttr)

    def verify_words(self, words: Sequence[SSAValue]) -> None:
        if _verify_swizzled(self.array).is_transposed or (len(self.indices), len(words)) != (2, 4):
            raise VerifyException(
                f"{self.name} takes two indices, for four words of an array that is not transposed"
            )


@irdl_op_definition
class LoadMatricesOp(MatricesOp):
    """`ldmatrix.x4`: each lane names 16 aligned bytes, and eight lanes' make one matrix.

    Of each of the four matrices, lane `l` gets word `l % 4` of row `l // 4`. With `trans`, each is
    first transposed, as 8 x 8 elements of 16 bits.

    ```mlir
    %words:4 = nvvm.ldmatrix %halves[%row, %bin]
      : memref<16x16xf16, #tile.swizzle<32>, "shared"> -> i32, i32, i32, i32
    ```
    """

    name = "nvvm.ldmatrix"

    words = var_result_def(i32)

    traits = traits_def(Reads("array"), Synchronizes())
    assembly_format = (
        "$array `[` $indices `]` (`trans` $transposes^)? attr-dict "
        "`:` type($array) `->` type($words)"
    )

    def verify_(self) -> None:
        self.verify_words(self.words)


@irdl_op_definition
class StoreMatricesOp(MatricesOp):
    """`stmatrix.x4`: writes the words where `nvvm.ldmatrix` would read them. Needs sm_90.

    ```mlir
    nvvm.stmatrix (%n, %n, %n, %n) to %halves[%row, %bin]
      : memref<16x16xf16, #tile.swizzle<32>, "shared">
    ```
    """

    name = "nvvm.stmatrix"
    REQUIRES: ClassVar = "has_tma"

    array = operand_def(MemRefType)  # Repeated, since xDSL puts inherited operands last.
    indices = var_operand_def(IndexType)
    words = var_operand_def(i32)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Writes("array"), Synchronizes())
    assembly_format = (
        "`(` $words `)` `to` $array `[` $indices `]` (`trans` $transposes^)? attr-dict "
        "`:` type($array)"
    )

    def verify_(self) -> None:
        self.verify_words(self.words)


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
    a step, or the first rows of a swizzled array. Arrays of 16 bits may lie transposed. Until a
    `nvvm.wgmma_wait`, the results can only be passed on, or be the addends of another product.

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
    left = var_operand_def()
    right = operand_def(MemRefType)
    addends = var_operand_def(_SUM)
    sums = var_result_def(_SUM)
    unsigned = opt_attr_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Reads("left", "right"), Synchronizes())
    assembly_format = (
        "$steps `of` `(` $left `)` `,` $right (`plus` `(` $addends^ `)`)? attr-dict "
        "`:` `(` type($left) `)` `,` type($right) `->` type($sums)"
    )

    @property
    def kind(self) -> str:
        return operand_kind(types.element_of(self.right.type), self.unsigned)

    @property
    def has_shared_left(self) -> bool:
        return len(self.left) == 1

    def verify_(self) -> None:
        (columns, most), steps = _verify_operand(self.right), self.steps.value.data
        element = types.element_of(self.right.type)
        fits = columns <= MOST_WGMMA_COLUMNS and 0 < steps <= min(most, MOST_WGMMA_STEPS)
        if (
            element not in ((i8,) if self.unsigned else (f16, bf16, f32, i8, *_FLOAT8_KINDS))
            or not fits
        ):
            raise VerifyException(f"wgmma cannot take {steps} steps through {self.right.type}")
        if self.has_shared_left:
            rows, most = _verify_operand(self.left[0])
            fits = rows >= WGMMA_ROWS and steps <= most
            is_valid = fits and types.element_of(self.left[0].type) == element
        else:
            is_valid = self.left.types == (i32,) * 4 * steps
        if not is_valid:
            raise VerifyException(f"the left operand has 64 rows of {steps} steps of {element}")
        count, total = columns // 2, PRODUCT_TYPES[element]
        if self.sums.types != (total,) * count or len(self.addends) not in (0, count):
            raise VerifyException(f"each thread has {count} sums of {total}")
        for user in (use.operation for each in self.sums for use in each.uses):
            if not isinstance(
                user,
                WgmmaWaitOp | WgmmaOp | PackOp | vector.InsertOp | vector.BroadcastOp | scf.YieldOp,
            ):
                raise VerifyException(f"{user.name} uses these sums before a wait")


@irdl_op_definition
class WgmmaWaitOp(Instruction):
    """`wgmma.wait_group`: takes all the results of some `nvvm.wgmma`, and gives them finished.

    It waits for every product of the warp, except for so many `pending` ones that started last.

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

    pending = opt_prop_def(IntegerAttr.constr(i64))
    started = var_operand_def(_SUM)
    sums = var_result_def(_SUM)

    traits = traits_def(Synchronizes())
    assembly_format = "(`pending` $pending^)? ($started^ `->` type($sums))? attr-dict"

    @property
    def left_pending(self) -> int:
        return 0 if self.pending is None else self.pending.value.data

    @property
    def products(self) -> list[WgmmaOp]:
        """Those whose results it takes at first hand."""
        owners = dict.fromkeys(each.owner for each in self.started)
        return [owner for owner in owners if isinstance(owner, WgmmaOp)]

    def verify_(self) -> None:
        expected = {each for product in self.products for each in product.sums}
        if not expected.issubset(self.started) or len(self.sums) != len(self.started):
            raise VerifyException("a wait takes all the results of each wgmma, and gives as many")
        if self.left_pending < 0 or len(self.started) > 2 * MOST_WGMMA_COLUMNS:
            raise VerifyException("a wait leaves 0 or more products, and takes up to 512 sums")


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
class OpaqueOp(Instruction):
    """`mov`, which LLVM cannot see through, so what follows from it is not moved out of a loop.

    ```mlir
    %same = nvvm.opaque %n
    ```
    """

    name = "nvvm.opaque"

    value = operand_def(i32)
    result = result_def(i32)

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$value attr-dict"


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
