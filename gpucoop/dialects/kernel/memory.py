"""Shared arrays, views, tables, and arrays at an address."""

from typing import ClassVar

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, StringAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.kernel.functions import enclosing_kernel
from gpucoop.dialects.traits import AccessesElement, DeviceOp, IsView, MayFail

MAY_BE_UNWRITTEN = "kernel.may_be_unwritten"
"""An attribute of a load that is content with any value where shared memory was never written."""


@irdl_op_definition
class SharedOp(DeviceOp):
    """An uninitialized array in the block's shared memory.

    `plan-storage` gives each its place, `at` a byte offset that is a multiple of 16, or of eight
    times the width of its swizzle. The simulator reports races here, and reads of what nothing has
    written. A load with the attribute `kernel.may_be_unwritten` may read such bytes.

    ```mlir
    %padded = kernel.shared : memref<32x33xf32, "shared">
    ```
    """

    name = "kernel.shared"

    offset = opt_operand_def(IndexType)
    result = result_def(MemRefType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "(`at` $offset^)? attr-dict `:` type($result)"

    def __init__(self, type_: Attribute, offset: SSAValue | None = None) -> None:
        super().__init__(operands=[offset], result_types=[type_])

    def verify_(self) -> None:
        verify_shared_array(self.result, may_be_swizzled=True)
        offset = None if self.offset is None else types.constant_integer(self.offset)
        if offset is not None and offset not in self.offsets:
            raise VerifyException(f"{self.offset_rule}{offset}")

    @property
    def offsets(self) -> range:
        """Where the array can lie in its kernel's shared memory."""
        spare = enclosing_kernel(self).shared_bytes - types.bytes_of(self.result.type)
        return range(0, spare + 1, types.alignment_of(types.type_of_array(self.result)))

    @property
    def offset_rule(self) -> str:
        return (
            f"an offset is a multiple of {self.offsets.step} that keeps the array within the "
            f"kernel's shared_bytes, {enclosing_kernel(self).shared_bytes}; got "
        )


def verify_shared_array(array: SSAValue, *, may_be_swizzled: bool = False) -> None:
    type_ = types.type_of_array(array)
    if not types.is_shared_whole(type_) or (types.swizzle_of(type_) and not may_be_swizzled):
        raise VerifyException(
            f'expected a packed array of constant shape in the "shared" space; got {array.type}'
        )


@irdl_op_definition
class TransposeOp(DeviceOp):
    """The view of an array with its last two axes swapped.

    ```mlir
    %turned = kernel.transpose %matrix : memref<?x?xi32> -> memref<?x?xi32, strided<[1, ?], offset: ?>>
    ```
    """  # noqa: E501

    name = "kernel.transpose"

    source = operand_def(MemRefType)
    result = result_def(MemRefType)

    traits = traits_def(Pure(), IsView())
    assembly_format = "$source attr-dict `:` type($source) `->` type($result)"

    def verify_(self) -> None:
        source = types.type_of_array(self.source)
        if source.get_num_dims() < 2:
            raise VerifyException(f"a transpose takes two or more axes; got {source}")
        if self.result.type != (expected := types.transposed(source)):
            raise VerifyException(f"the result is a {expected}")


@irdl_op_definition
class AlignedOp(DeviceOp):
    """The same array, whose address is promised to be a multiple of so many bytes.

    The simulator checks that, unless the array is empty.

    ```mlir
    %same = kernel.aligned %line to 16 : memref<?xf32>
    ```
    """

    name = "kernel.aligned"

    ARRAY: ClassVar = VarConstraint("Array", base(MemRefType))

    source = operand_def(ARRAY)
    multiple = prop_def(IntegerAttr.constr(i64))
    result = result_def(ARRAY)

    traits = traits_def(Pure(), IsView())
    assembly_format = "$source `to` $multiple attr-dict `:` type($source)"

    def verify_(self) -> None:
        if self.multiple.value.data not in (1, 2, 4, 8, 16):
            raise VerifyException(
                f"the multiple is 1, 2, 4, 8 or 16; got {self.multiple.value.data}"
            )


@irdl_op_definition
class TableOp(DeviceOp):
    """A read-only array in global memory, given by its bytes in hexadecimal, the lowest first.

    ```mlir
    %squares = kernel.table "00000100040009001000" : memref<5xi16>
    ```
    """

    name = "kernel.table"

    data = prop_def(StringAttr)
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = "$data attr-dict `:` type($result)"

    def verify_(self) -> None:
        type_ = types.type_of_array(self.result)
        if not types.is_fixed(type_, types.GLOBAL):
            raise VerifyException(f"expected a packed array of constant shape; got {type_}")
        if (size := len(bytes.fromhex(self.data.data))) != types.bytes_of(type_):
            raise VerifyException(f"{type_} has {types.bytes_of(type_)} bytes; got {size}")


@irdl_op_definition
class ArrayAtOp(DeviceOp):
    """The array of a given length at a global address, which is a multiple of 16.

    Nothing may write to it while the kernel runs.

    ```mlir
    %array = kernel.array_at %row, %bin : memref<?xf32>
    ```
    """

    name = "kernel.array_at"

    address = operand_def(IndexType)
    length = operand_def(IndexType)
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = "$address `,` $length attr-dict `:` type($result)"

    def verify_(self) -> None:
        if self.result.type != types.array_type(types.element_of(self.result.type), [None]):
            raise VerifyException(f"expected an array like memref<?xi8>; got {self.result.type}")


@irdl_op_definition
class PrefetchOp(DeviceOp):
    """Starts to bring the line of an element in global memory into the L2 cache, and does not wait.

    ```mlir
    kernel.prefetch %line[%bin] : memref<?xf32>
    ```
    """

    name = "kernel.prefetch"

    array = operand_def(MemRefType)
    indices = var_operand_def(IndexType)

    traits = traits_def(MayFail(), AccessesElement())
    assembly_format = "$array `[` $indices `]` attr-dict `:` type($array)"

    def verify_(self) -> None:
        type_ = types.type_of_array(self.array)
        if not types.is_global(type_) or len(self.indices) != type_.get_num_dims():
            raise VerifyException("a prefetch takes a global array, and an index for each axis")
