"""The instructions of warp specialization: split barriers, TMA, register budgets."""

import math
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, StringAttr, UnitAttr, i32, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.kernel import verify_shared_array
from gpucoop.dialects.kernel.shapes import REGISTER_COUNTS
from gpucoop.dialects.nvvm.instructions import Instruction, MbarrierOp, verify_choice
from gpucoop.dialects.tensor_maps import TensorMapType, box_of
from gpucoop.dialects.traits import Reads, Synchronizes, Writes
from gpucoop.tma import box_problem

# Each op repeats `barriers` and `number`, since xDSL puts inherited operands last.
_BARRIER = "$barriers `[` $number `]`"


class TmaOp(MbarrierOp):
    REQUIRES: ClassVar = "has_tma"


@irdl_op_definition
class MbarrierArriveOp(MbarrierOp):
    """`mbarrier.arrive`. With `expect`, which needs sm_90, the phase also waits for so many bytes.

    With `by_warp`, a whole warp meets here, and one of its lanes arrives. With `multicast`, which
    needs sm_90, it arrives in every block of the cluster.

    ```mlir
    nvvm.mbarrier_arrive %barriers[%id] expect %n : memref<16xi64, "shared">
    ```
    """

    name = "nvvm.mbarrier_arrive"

    barriers = operand_def(MemRefType)
    number = operand_def(i32)
    size = opt_operand_def(i32)
    by_warp = opt_prop_def(UnitAttr)
    multicast = opt_prop_def(UnitAttr)

    assembly_format = (
        f"{_BARRIER} (`expect` $size^)? (`by_warp` $by_warp^)? (`multicast` $multicast^)? "
        "attr-dict `:` type($barriers)"
    )

    @property
    def requirement(self) -> str | None:
        return self.REQUIRES if self.size is None and self.multicast is None else TmaOp.REQUIRES

    def verify_(self) -> None:
        super().verify_()
        if self.size is not None and (self.by_warp is not None or self.multicast is not None):
            raise VerifyException("an arrival by a warp, or in a cluster, expects no bytes")


@irdl_op_definition
class MbarrierWaitOp(MbarrierOp):
    """`mbarrier.try_wait.parity`, until the phase of that parity is over. Needs sm_80.

    ```mlir
    nvvm.mbarrier_wait %barriers[%id], %one : memref<16xi64, "shared">
    ```
    """

    name = "nvvm.mbarrier_wait"

    barriers = operand_def(MemRefType)
    number = operand_def(i32)
    parity = operand_def(i32)

    assembly_format = f"{_BARRIER} `,` $parity attr-dict `:` type($barriers)"


@irdl_op_definition
class BulkLoadOp(TmaOp):
    """`cp.async.bulk`: starts copying a whole 1-d array, and tells a barrier of its bytes.

    Both addresses and the size are multiples of 16 bytes. Needs sm_90.

    ```mlir
    nvvm.bulk_load %line to %slots, %barriers[%id]
      : memref<?xf32> to memref<4xf32, "shared">, memref<16xi64, "shared">
    ```
    """

    name = "nvvm.bulk_load"

    barriers = operand_def(MemRefType)
    number = operand_def(i32)
    source = operand_def(MemRefType)
    destination = operand_def(MemRefType)

    traits = traits_def(Reads("source"), Writes("destination"))
    assembly_format = (
        f"$source `to` $destination `,` {_BARRIER} attr-dict "
        "`:` type($source) `to` type($destination) `,` type($barriers)"
    )

    def verify_(self) -> None:
        super().verify_()
        verify_shared_array(self.destination)
        source = types.type_of_array(self.source)
        if types.strides_of(source) != (1,) or types.space_of(source) != types.GLOBAL:
            raise VerifyException(f"a bulk load takes a contiguous global 1-d array; got {source}")


def _verify_box(array: SSAValue, rank: int) -> types.ArrayType:
    verify_shared_array(array, may_be_swizzled=True)
    tile = types.type_of_array(array)
    if rank < len(tile.shape) or not tile.shape:
        raise VerifyException(f"the origin has a number for each axis of {tile}")
    if types.is_transposed(tile):
        raise VerifyException(f"TMA takes a tile as it lies, and not transposed; got {tile}")
    if problem := box_problem(box_of(tile, rank), types.bytes_of(tile.element_type)):
        raise VerifyException(problem)
    return tile


@irdl_op_definition
class TensorLoadOp(TmaOp):
    """`cp.async.bulk.tensor`: starts loading a tile, and tells a barrier of its bytes.

    The destination has the map's tile shape, without any leading extents of 1, and lies at a
    multiple of 128 bytes. Of a swizzled one, a load fills one `panel`. With `multicast`, it lands
    at that place in every block of the cluster, and tells the barrier of each. With `expected`, it
    only names the tile that a multicast is to bring, for the simulator to check. Needs sm_90.

    ```mlir
    nvvm.tensor_load %map[%n] to %slots, %barriers[%id]
      : memref<4xf32, "shared">, memref<16xi64, "shared">
    ```
    """

    name = "nvvm.tensor_load"

    barriers = operand_def(MemRefType)
    number = operand_def(i32)
    map = operand_def(TensorMapType)
    destination = operand_def(MemRefType)
    origin = var_operand_def(i32)
    panel = opt_prop_def(IntegerAttr.constr(i64))
    expected = opt_prop_def(UnitAttr)

    multicast = opt_prop_def(UnitAttr)

    traits = traits_def(Writes("destination"))
    assembly_format = (
        f"$map `[` $origin `]` `to` $destination (`panel` $panel^)? `,` {_BARRIER} "
        "(`multicast` $multicast^)? (`expected` $expected^)? attr-dict "
        "`:` type($destination) `,` type($barriers)"
    )

    @property
    def bytes(self) -> range:
        """The part of the destination that it fills."""
        tile = types.type_of_array(self.destination)
        size = math.prod(box_of(tile, 0)) * types.bytes_of(tile.element_type)
        start = 0 if self.panel is None else self.panel.value.data * size
        return range(start, start + size)

    def verify_(self) -> None:
        super().verify_()
        tile = _verify_box(self.destination, len(self.origin))
        if self.bytes.start not in range(types.bytes_of(tile)):
            raise VerifyException(f"{tile} has no such panel")


@irdl_op_definition
class TensorStoreOp(Instruction):
    """`cp.async.bulk.tensor` and `commit_group`: starts storing a tile of one panel.

    The map describes the array. No number of the origin is negative. What sticks out is left out,
    but only in units of 16 bytes, so it may write past the end of a row. Needs sm_90.

    ```mlir
    nvvm.tensor_store %slots to %line, %map[%n] : memref<4xf32, "shared"> to memref<?xf32>
    ```
    """

    name = "nvvm.tensor_store"
    REQUIRES: ClassVar = "has_tma"

    source = operand_def(MemRefType)
    array = operand_def(MemRefType)
    map = operand_def(TensorMapType)
    origin = var_operand_def(i32)

    traits = traits_def(Reads("source"), Writes("array"))
    assembly_format = (
        "$source `to` $array `,` $map `[` $origin `]` attr-dict `:` type($source) `to` type($array)"
    )

    def verify_(self) -> None:
        tile, array = map(types.type_of_array, (self.source, self.array))
        _verify_box(self.source, len(self.origin))
        if box_of(tile, 0) != tile.get_shape() or len(self.origin) != array.get_num_dims():
            raise VerifyException(
                "a store takes one panel, and a number for each axis of its array"
            )


@irdl_op_definition
class AwaitStoresOp(Instruction):
    """`cp.async.bulk.wait_group`: waits for all of this thread's `tensor_store`s.

    With `read`, it waits only until they have read their tiles. Needs sm_90.

    ```mlir
    nvvm.await_stores read
    ```
    """

    name = "nvvm.await_stores"
    REQUIRES: ClassVar = "has_tma"

    only_reads = opt_prop_def(UnitAttr)

    traits = traits_def(Synchronizes())
    assembly_format = "(`read` $only_reads^)? attr-dict"


@irdl_op_definition
class CopyAsyncOp(Instruction):
    """`cp.async`: a thread starts to copy 4, 8 or 16 aligned bytes to shared memory. Needs sm_80.

    Only the first `%present` bytes are read, and the others become zero.

    ```mlir
    nvvm.cp_async 16 of %line[%bin], %n to %slots[%row] : memref<?xf32> to memref<4xf32, "shared">
    ```
    """

    name = "nvvm.cp_async"
    REQUIRES: ClassVar = "has_mma"

    size = prop_def(IntegerAttr.constr(i64))
    source = operand_def(MemRefType)
    origin = var_operand_def(IndexType)
    present = operand_def(i32)
    destination = operand_def(MemRefType)
    place = var_operand_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Reads("source"), Writes("destination"))
    assembly_format = (
        "$size `of` $source `[` $origin `]` `,` $present `to` $destination `[` $place `]` "
        "attr-dict `:` type($source) `to` type($destination)"
    )

    def verify_(self) -> None:
        verify_shared_array(self.destination, may_be_swizzled=True)
        source, destination = map(types.type_of_array, (self.source, self.destination))
        size, itemsize = self.size.value.data, types.bytes_of(source.element_type)
        if (
            types.space_of(source) != types.GLOBAL
            or source.element_type != destination.element_type
        ):
            raise VerifyException(f"the source is a global array of {destination.element_type}")
        if (len(self.origin), len(self.place)) != (
            len(source.shape),
            len(destination.shape),
        ) or not (self.origin and self.place):
            raise VerifyException("each side has an index for each of one or more axes")
        if (
            size not in (4, 8, 16)
            or size < itemsize
            or (size > itemsize and types.strides_of(source)[-1] != 1)
        ):
            raise VerifyException(
                f"a copy takes 4, 8 or 16 contiguous bytes; got {size} of {source}"
            )


@irdl_op_definition
class AwaitCopiesOp(MbarrierOp):
    """`cp.async.mbarrier.arrive`: the barrier's phase also waits for this thread's `cp_async`.

    With `arrive`, which is `.noinc`, their end is one of the arrivals that the barrier counts. It
    does not order the thread's plain stores, although the race checker takes it to.

    ```mlir
    nvvm.await_copies %barriers[%id] arrive : memref<16xi64, "shared">
    ```
    """

    name = "nvvm.await_copies"

    arrives = opt_prop_def(UnitAttr)

    assembly_format = f"{_BARRIER} (`arrive` $arrives^)? attr-dict `:` type($barriers)"


@irdl_op_definition
class ProxyFenceOp(Instruction):
    """`fence.proxy.async`: orders earlier accesses to shared memory before TMA's.

    With `global` it covers global memory too.

    ```mlir
    nvvm.proxy_fence
    ```
    """

    name = "nvvm.proxy_fence"
    REQUIRES: ClassVar = "has_tma"

    is_global = opt_prop_def(UnitAttr)

    traits = traits_def(Synchronizes())
    assembly_format = "(`global` $is_global^)? attr-dict"


@irdl_op_definition
class SetRegistersOp(Instruction):
    """`setmaxnreg`: a whole warpgroup raises (`"inc"`) or lowers (`"dec"`) its register count.

    A raise waits until the block's pool has enough. Needs sm_90a.

    ```mlir
    nvvm.setmaxnreg "inc" 232
    ```
    """

    name = "nvvm.setmaxnreg"
    REQUIRES: ClassVar = "shares_registers"

    direction = prop_def(StringAttr)
    count = prop_def(IntegerAttr.constr(i64))

    assembly_format = "$direction $count attr-dict"

    def verify_(self) -> None:
        verify_choice(self.direction, ("inc", "dec"))
        if (count := self.count.value.data) not in REGISTER_COUNTS:
            raise VerifyException(f"a register count is a multiple of 8 in 24..256; got {count}")
