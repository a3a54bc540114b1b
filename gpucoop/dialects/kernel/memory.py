"""Shared arrays, tables, arrays at an address, atomics and fences."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.kernel.functions import enclosing_kernel
from gpucoop.dialects.traits import AccessesElement, DeviceOp, Reads, Synchronizes, Writes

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
class AtomicOp(DeviceOp):
    """Reads an element and updates it in one indivisible, relaxed step. Gives the old value.

    The kinds are `add`, `min`, `max`, `exchange`; for integers also `umin`, `umax`, `and`, `or`,
    `xor`; `load`, which takes no value; and `compare_exchange`, which takes the expected bits
    and then the new value.

    ```mlir
    %old = kernel.atomic add %counts[%bin], %one : memref<?xi32>
    ```
    """

    name = "kernel.atomic"

    kind = prop_def(StringAttr)
    array = operand_def(MemRefType)
    indices_and_values = var_operand_def()
    result = result_def()

    traits = traits_def(Reads("array"), Writes("changed"), Synchronizes(), AccessesElement())

    def __init__(
        self, kind: str, array: SSAValue, indices: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        super().__init__(
            properties={"kind": StringAttr(kind)},
            operands=[array, [*indices, *values]],
            result_types=[types.element_of(array.type)],
        )

    @property
    def changed(self) -> SSAValue | None:
        return None if self.kind.data == "load" else self.array

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.indices_and_values[: types.type_of_array(self.array).get_num_dims()]

    @property
    def values(self) -> Sequence[SSAValue]:
        return self.indices_and_values[len(self.indices) :]

    def verify_(self) -> None:
        kind, type_ = self.kind.data, types.type_of_array(self.array)
        if problem := atomic_problem(kind, type_):
            raise VerifyException(problem)
        count = {"load": 0, "compare_exchange": 2}.get(kind, 1)
        expected = [IndexType()] * type_.get_num_dims() + [type_.element_type] * count
        if [operand.type for operand in self.indices_and_values] != expected:
            raise VerifyException(
                f"atomic {kind} on {type_} takes an index for each axis and {count} of its elements"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, name = parser.parse_identifier(), parser.parse_unresolved_operand()
        square = parser.Delimiter.SQUARE
        indices = parser.parse_comma_separated_list(
            square, lambda: parser.parse_operand(IndexType())
        )
        has_values = parser.parse_optional_punctuation(",")
        values = syntax.parse_operands(parser, parser.Delimiter.NONE) if has_values else []
        (array,) = syntax.parse_types_of(parser, [name])
        element = types.element_of(array.type)
        return cls(kind, array, indices, [parser.resolve_operand(each, element) for each in values])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.kind.data} ")
        printer.print_ssa_value(self.array)
        syntax.print_operands(printer, self.indices, "[]")
        printer.print_string(", " if self.values else "")
        syntax.print_operands(printer, self.values)
        syntax.print_types_of(printer, [self.array])


def atomic_problem(kind: str, array: types.ArrayType) -> str | None:
    integer_kinds = ("umin", "umax", "and", "or", "xor")
    if kind not in ("add", "min", "max", "exchange", "compare_exchange", "load", *integer_kinds):
        return f"unknown atomic kind {kind!r}"
    if types.space_of(array) == types.LOCAL:
        return "atomics work on global and shared arrays, not on a thread's own data"
    if array.element_type == i1 or (kind in integer_kinds and types.is_float(array.element_type)):
        return f"atomic {kind} does not work on elements of type {array.element_type}"
    return None


@irdl_op_definition
class FenceOp(DeviceOp):
    """Orders the thread's earlier memory accesses before its later ones, for the whole device.

    ```mlir
    kernel.fence
    ```
    """

    name = "kernel.fence"
    traits = traits_def(Synchronizes())
    assembly_format = "attr-dict"
