"""Shuffles, barriers, the shared memory of other blocks, and approximate functions."""

from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, MemRefType, StringAttr, f32, i1, i32, i64
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.traits import DeviceOp, IsView, Synchronizes, Writes
from gpucoop.target import NAMED_BARRIERS


class Instruction(DeviceOp):
    REQUIRES: ClassVar[str | None] = None
    """The field of `Target` that says whether an architecture has the instruction."""

    @property
    def requirement(self) -> str | None:
        return self.REQUIRES


def verify_choice(choice: StringAttr, choices: tuple[str, ...]) -> None:
    if choice.data not in choices:
        raise VerifyException(f"expected one of {', '.join(choices)}; got {choice.data!r}")


@irdl_op_definition
class ShuffleOp(Instruction):
    """`shfl.sync`: the value of another lane. All lanes of the mask must execute it.

    The source is lane `%lane` (`"idx"`), or the own lane plus it (`"down"`), minus it (`"up"`) or
    xor it (`"bfly"`). A source outside the warp gives the own value, and one outside the mask gives
    garbage.

    ```mlir
    %other = nvvm.shfl "bfly" %mask, %value, %lane
    ```
    """

    name = "nvvm.shfl"

    mode = prop_def(StringAttr)
    mask = operand_def(i32)
    value = operand_def(i32)
    lane = operand_def(i32)
    result = result_def(i32)

    traits = traits_def(Synchronizes())
    assembly_format = "$mode $mask `,` $value `,` $lane attr-dict"

    def verify_(self) -> None:
        verify_choice(self.mode, ("idx", "down", "up", "bfly"))


@irdl_op_definition
class ReduxOp(Instruction):
    """`redux.sync`: folds an integer over the lanes of the mask, and gives each the result.

    The kinds are `add`, `min`, `max`, `umin`, `umax`, `and`, `or` and `xor`. Needs sm_80.

    ```mlir
    %total = nvvm.redux "add" %mask, %value
    ```
    """

    name = "nvvm.redux"
    REQUIRES: ClassVar = "has_redux"

    kind = prop_def(StringAttr)
    mask = operand_def(i32)
    value = operand_def(i32)
    result = result_def(i32)

    traits = traits_def(Synchronizes())
    assembly_format = "$kind $mask `,` $value attr-dict"

    def verify_(self) -> None:
        verify_choice(self.kind, ("add", "min", "max", "umin", "umax", "and", "or", "xor"))


@irdl_op_definition
class BallotOp(Instruction):
    """`vote.sync.ballot`: the lanes of the mask whose predicate holds, a bit for each.

    ```mlir
    %lanes = nvvm.ballot %mask, %fits
    ```
    """

    name = "nvvm.ballot"

    mask = operand_def(i32)
    predicate = operand_def(i1)
    result = result_def(i32)

    traits = traits_def(Synchronizes())
    assembly_format = "$mask `,` $predicate attr-dict"


@irdl_op_definition
class MatchOp(Instruction):
    """`match.any.sync`: the lanes of the mask that have the same value, a bit for each.

    With `bits`, only so many of the lowest bits are compared, by a ballot for each.

    ```mlir
    %lanes = nvvm.match %mask, %value {bits = 8}
    ```
    """

    name = "nvvm.match"

    mask = operand_def(i32)
    value = operand_def(i32)
    result = result_def(i32)
    bits = opt_attr_def(IntegerAttr)

    traits = traits_def(Synchronizes())
    assembly_format = "$mask `,` $value attr-dict"

    def verify_(self) -> None:
        if self.bits is not None and self.bits.value.data not in range(1, 33):
            raise VerifyException(f"a match compares 1 to 32 bits; got {self.bits.value.data}")


@irdl_op_definition
class WarpBarrierOp(Instruction):
    """`bar.warp.sync`: waits for the lanes of the mask.

    ```mlir
    nvvm.warp_barrier %mask
    ```
    """

    name = "nvvm.warp_barrier"

    mask = operand_def(i32)

    traits = traits_def(Synchronizes())
    assembly_format = "$mask attr-dict"


@irdl_op_definition
class BarrierOp(Instruction):
    """`bar.sync`: waits at one of the 16 named barriers, for `%threads` or for the whole block.

    ```mlir
    nvvm.barrier %id, %threads
    ```
    """

    name = "nvvm.barrier"

    number = operand_def(i32)
    threads = opt_operand_def(i32)

    traits = traits_def(Synchronizes())
    assembly_format = "$number (`,` $threads^)? attr-dict"

    def verify_(self) -> None:
        if (number := types.constant_integer(self.number) or 0) not in range(NAMED_BARRIERS):
            raise VerifyException(f"a block has the barriers 0..{NAMED_BARRIERS - 1}; got {number}")


@irdl_op_definition
class ClusterBarrierOp(Instruction):
    """`barrier.cluster.arrive`, then `.wait`: waits for the whole cluster. Needs sm_90.

    ```mlir
    nvvm.cluster_barrier
    ```
    """

    name = "nvvm.cluster_barrier"
    REQUIRES: ClassVar = "has_clusters"

    traits = traits_def(Synchronizes())
    assembly_format = "attr-dict"


@irdl_op_definition
class GridBarrierOp(Instruction):
    """A fence, an atomic addition, and a wait for those of all `%blocks`; then another fence.

    One thread of each block executes it, with its block's number. The counter is the first element
    of a global array, and is 0 when the kernel starts. The kernel is launched cooperatively.

    ```mlir
    nvvm.grid_barrier %counts, %id of %n : memref<?xi32>
    ```
    """

    name = "nvvm.grid_barrier"

    counter = operand_def(MemRefType.constr(i32))
    block = operand_def(i32)
    blocks = operand_def(i32)

    traits = traits_def(Writes("counter"), Synchronizes())
    assembly_format = "$counter `,` $block `of` $blocks attr-dict `:` type($counter)"

    def verify_(self) -> None:
        type_ = types.type_of_array(self.counter)
        if type_.get_num_dims() != 1 or types.space_of(type_) != types.GLOBAL:
            raise VerifyException(f"the counter is in a global 1-d array; got {type_}")


class MbarrierOp(Instruction):
    """An instruction on one of an array of barriers in shared memory."""

    REQUIRES: ClassVar = "has_mbarrier"

    barriers = operand_def(MemRefType)
    number = operand_def(i32)

    traits = traits_def(Writes("barriers"), Synchronizes())

    def verify_(self) -> None:
        type_ = types.type_of_array(self.barriers)
        is_row = type_.get_num_dims() == 1 and type_.element_type == i64
        if not is_row or not types.is_fixed(type_, types.SHARED):
            raise VerifyException(f"mbarriers are a shared 1-d array of i64; got {type_}")


@irdl_op_definition
class MbarrierInitOp(MbarrierOp):
    """`mbarrier.init`: sets how many threads a barrier waits for. Needs sm_80.

    ```mlir
    nvvm.mbarrier_init %barriers[%id], %threads : memref<16xi64, "shared">
    ```
    """

    name = "nvvm.mbarrier_init"

    barriers = operand_def(MemRefType)  # Repeated, since xDSL puts inherited operands last.
    number = operand_def(i32)
    threads = operand_def(i32)

    assembly_format = "$barriers `[` $number `]` `,` $threads attr-dict `:` type($barriers)"


@irdl_op_definition
class MbarrierSyncOp(MbarrierOp):
    """`mbarrier.arrive`, then `mbarrier.test_wait` until that phase is over. Needs sm_80.

    ```mlir
    nvvm.mbarrier_sync %barriers[%id] : memref<16xi64, "shared">
    ```
    """

    name = "nvvm.mbarrier_sync"

    assembly_format = "$barriers `[` $number `]` attr-dict `:` type($barriers)"


@irdl_op_definition
class MapSharedOp(Instruction):
    """`mapa`: a shared array as another block of the cluster holds it. Needs sm_90.

    ```mlir
    %peer = nvvm.mapa %slots, %id : memref<4xf32, "shared"> to memref<4xf32, "cluster">
    ```
    """

    name = "nvvm.mapa"
    REQUIRES: ClassVar = "has_clusters"

    array = operand_def(MemRefType)
    block = operand_def(i32)
    result = result_def(MemRefType)

    traits = traits_def(IsView(), Pure())
    assembly_format = "$array `,` $block attr-dict `:` type($array) `to` type($result)"

    def verify_(self) -> None:
        type_ = types.type_of_array(self.array)
        if not types.is_fixed(type_, types.SHARED) or self.result.type != peer_type(type_):
            raise VerifyException('mapa turns a "shared" array into the same one in "cluster"')


def peer_type(type_: types.ArrayType) -> types.ArrayType:
    return types.array_type(type_.element_type, types.shape_of(type_), space=types.CLUSTER)


class ApproximateOp(Instruction):
    """A function of the special-function unit, good to 2 units in the last place."""

    operand = operand_def(f32)
    result = result_def(f32)

    traits = traits_def(Pure())
    assembly_format = "$operand attr-dict"


@irdl_op_definition
class SpecialFunctionOp(Instruction):
    """`ex2`, `lg2`, `rcp`, `sqrt`, `rsqrt`, `sin`, `cos` or `tanh`, as `.approx.ftz.f32`.

    All but `tanh` take subnormal operands and results for zero.

    ```mlir
    %inverse = nvvm.approximate "rcp" %mean
    ```
    """

    name = "nvvm.approximate"

    function = prop_def(StringAttr)
    operand = operand_def(f32)
    result = result_def(f32)

    traits = traits_def(Pure())
    assembly_format = "$function $operand attr-dict"

    def verify_(self) -> None:
        verify_choice(self.function, ("ex2", "lg2", "rcp", "sqrt", "rsqrt", "sin", "cos", "tanh"))


@irdl_op_definition
class Exp2Op(ApproximateOp):
    """`ex2.approx.f32`: two to the power of the operand.

    ```mlir
    %power = nvvm.ex2 %mean
    ```
    """

    name = "nvvm.ex2"


@irdl_op_definition
class RsqrtOp(ApproximateOp):
    """`rsqrt.approx.f32`: one over the square root of the operand.

    ```mlir
    %scale = nvvm.rsqrt %mean
    ```
    """

    name = "nvvm.rsqrt"
