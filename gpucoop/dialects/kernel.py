"""Device functions, and what one thread can do by itself."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self, TypeAlias

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    irdl_to_attr_constraint,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    MemoryAllocEffect,
    Pure,
    SymbolOpInterface,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.formats import verify_format
from gpucoop.dialects.locations import error_at
from gpucoop.target import (
    MAX_BLOCK_SHAPE,
    MAX_BLOCK_THREADS,
    MAX_CLUSTER_BLOCKS,
    WIDEST_ACCESS_BYTES,
)

Shape: TypeAlias = tuple[int, ...]
AXES = ("x", "y", "z")
MAX_REPORTED_VALUES = 30


def launch_shape_problem(block: Shape, cluster: Shape) -> str | None:
    """Why no GPU can run blocks and clusters of these shapes, if that is so."""
    for name, shape in (("block", block), ("cluster", cluster)):
        if len(shape) != 3 or min(shape) < 1:
            return f"a {name} has three positive extents; got {list(shape)}"
    if math.prod(block) > MAX_BLOCK_THREADS:
        return f"a block has at most {MAX_BLOCK_THREADS} threads; got {list(block)}"
    for axis, extent, limit in zip(AXES, block, MAX_BLOCK_SHAPE, strict=True):
        if extent > limit:
            return f"a block's {axis} extent is at most {limit}; got {extent}"
    if math.prod(cluster) > MAX_CLUSTER_BLOCKS:
        return f"a cluster has at most {MAX_CLUSTER_BLOCKS} blocks; got {list(cluster)}"
    return None


@irdl_op_definition
class FuncOp(IRDLOperation):
    """A kernel: the code that each thread of a launch runs.

    The block shape, and the cluster shape if there is one, are part of the kernel. Arguments are
    scalars and global arrays. An array's attributes promise what its type cannot say:
    `kernel.align` (the base address and each open stride is a multiple of so many bytes),
    `kernel.small` (extents and strides lie in 0 .. 2^31 - 1) and `kernel.disjoint` (no other
    argument overlaps it). `propagate-facts` fills them in.

    ```mlir
    kernel.func @name(%x: memref<?xf32>, %n: i32) block [128, 1, 1] cluster [2, 1, 1] {
      kernel.return
    }
    ```
    """

    name = "kernel.func"

    sym_name = prop_def(StringAttr)
    block_shape = prop_def(DenseArrayBase.constr(i64))
    cluster_shape = prop_def(DenseArrayBase.constr(i64))
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    def __init__(self, name: str, block: Shape, cluster: Shape, body: Region) -> None:
        properties = {
            "sym_name": StringAttr(name),
            "block_shape": DenseArrayBase.from_list(i64, block),
            "cluster_shape": DenseArrayBase.from_list(i64, cluster),
        }
        super().__init__(properties=properties, regions=[body])

    @property
    def block(self) -> Shape:
        return tuple(self.block_shape.get_values())

    @property
    def cluster(self) -> Shape:
        return tuple(self.cluster_shape.get_values())

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def shared_bytes(self) -> int:
        """The shared memory of a block, once `plan-storage` has laid it out."""
        size = self.attributes.get("shared_bytes")
        return size.value.data if isinstance(size, IntegerAttr) else 0

    def verify_(self) -> None:
        if problem := launch_shape_problem(self.block, self.cluster):
            raise VerifyException(problem)
        if self.shared_bytes not in range(0, 2**20, WIDEST_ACCESS_BYTES):
            raise VerifyException(
                f"shared_bytes is a multiple of 16 below 2^20; got {self.shared_bytes}"
            )
        if not isinstance(self.body.block.last_op, ReturnOp):
            raise VerifyException("a kernel ends with kernel.return")
        for argument, facts in zip(self.body.block.args, argument_facts(self), strict=True):
            type_ = argument.type
            is_array = isinstance(type_, MemRefType) and types.space_of(type_) == types.GLOBAL
            if not is_array and not types.is_scalar(type_):
                raise VerifyException(f"a kernel takes scalars and global arrays; got {type_}")
            if facts.align < 1 or facts.align.bit_count() != 1:
                raise VerifyException(f"kernel.align is a power of two; got {facts.align}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_shape() -> Shape:
            square = parser.Delimiter.SQUARE
            return tuple(parser.parse_comma_separated_list(square, parser.parse_integer))

        name = parser.parse_symbol_name().data
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN,
            lambda: (parser.parse_argument(), parser.parse_optional_attr_dict()),
        )
        parser.parse_keyword("block")
        block = parse_shape()
        cluster = parse_shape() if parser.parse_optional_keyword("cluster") else (1, 1, 1)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls(name, block, cluster, parser.parse_region([each for each, _ in arguments]))
        op.arg_attrs = ArrayAttr([DictionaryAttr(facts) for _, facts in arguments])
        op.attributes.update(attributes.data if attributes else {})
        return op

    def print(self, printer: Printer) -> None:
        def print_argument(position: int) -> None:
            printer.print_ssa_value(argument := self.body.block.args[position])
            printer.print_string(f": {argument.type}")
            if self.arg_attrs is not None:
                printer.print_op_attributes(self.arg_attrs.data[position].data)

        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        with printer.in_parens():
            printer.print_list(range(len(self.body.block.args)), print_argument)
        printer.print_string(f" block {list(self.block)}")
        if self.cluster != (1, 1, 1):
            printer.print_string(f" cluster {list(self.cluster)}")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)


def enclosing_kernel(op: Operation) -> FuncOp:
    around: Operation | None = op
    while around is not None:
        if isinstance(around, FuncOp):
            return around
        around = around.parent_op()
    raise error_at(op, f"{op.name} belongs inside a kernel.func")


def kernels_of(module: Operation) -> list[FuncOp]:
    top: Block = module.regions[0].block
    return [op for op in top.ops if isinstance(op, FuncOp)]


@irdl_op_definition
class ReturnOp(IRDLOperation):
    """Ends a kernel.

    ```mlir
    kernel.return
    ```
    """

    name = "kernel.return"
    traits = traits_def(IsTerminator(), HasParent(FuncOp))
    assembly_format = "attr-dict"


class AxisOp(IRDLOperation):
    """A coordinate or an extent of the launch, along `x`, `y` or `z`."""

    axis_name = prop_def(StringAttr)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    def __init__(self, axis: str) -> None:
        super().__init__(properties={"axis_name": StringAttr(axis)}, result_types=[IndexType()])

    @property
    def axis(self) -> int:
        return AXES.index(self.axis_name.data)

    def verify_(self) -> None:
        if self.axis_name.data not in AXES:
            raise VerifyException(f"the axis is x, y or z; got {self.axis_name.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_identifier())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.axis_name.data}")


@irdl_op_definition
class ThreadIndexOp(AxisOp):
    """The thread's coordinate in its block, as an `index`.

    ```mlir
    %thread = kernel.thread_idx x
    ```
    """

    name = "kernel.thread_idx"


@irdl_op_definition
class BlockIndexOp(AxisOp):
    """The block's coordinate in the grid, as an `index`.

    ```mlir
    %block = kernel.block_idx y
    ```
    """

    name = "kernel.block_idx"


@irdl_op_definition
class GridExtentOp(AxisOp):
    """The number of blocks along an axis of the grid, as an `index`.

    ```mlir
    %blocks = kernel.grid_dim x
    ```
    """

    name = "kernel.grid_dim"


@irdl_op_definition
class SharedOp(IRDLOperation):
    """An uninitialized array in the block's shared memory.

    `plan-storage` gives each its place, `at` a byte offset that is a multiple of 16.

    ```mlir
    %tile = kernel.shared : memref<32x33xf32, "shared">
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
        verify_shared_array(self.result)
        offset = None if self.offset is None else types.constant_integer(self.offset)
        if offset is not None and offset not in self.offsets:
            raise VerifyException(f"{self.offset_rule}{offset}")

    @property
    def offsets(self) -> range:
        """Where the array can lie in its kernel's shared memory."""
        spare = enclosing_kernel(self).shared_bytes - types.bytes_of(self.result.type)
        return range(0, spare + 1, WIDEST_ACCESS_BYTES)

    @property
    def offset_rule(self) -> str:
        return (
            f"an offset is a multiple of {WIDEST_ACCESS_BYTES} that keeps the array within the "
            f"kernel's shared_bytes, {enclosing_kernel(self).shared_bytes}; got "
        )


def verify_shared_array(array: SSAValue) -> None:
    if not types.is_fixed(types.type_of_array(array), types.SHARED):
        raise VerifyException(
            f'expected a packed array of constant shape in the "shared" space; got {array.type}'
        )


@irdl_op_definition
class AtomicOp(IRDLOperation):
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

    def __init__(
        self, kind: str, array: SSAValue, indices: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        super().__init__(
            properties={"kind": StringAttr(kind)},
            operands=[array, [*indices, *values]],
            result_types=[types.element_of(array.type)],
        )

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
class FenceOp(IRDLOperation):
    """Orders the thread's earlier memory accesses before its later ones, for the whole device.

    ```mlir
    kernel.fence
    ```
    """

    name = "kernel.fence"
    assembly_format = "attr-dict"


@irdl_op_definition
class RemainderOp(IRDLOperation):
    """The exact remainder of a division of floats, with the dividend's sign, as C's `fmod`.

    ```mlir
    %rest = kernel.fmod %mean, %mean : f32
    ```
    """

    name = "kernel.fmod"

    T: ClassVar = VarConstraint("T", irdl_to_attr_constraint(AnyFloat))

    dividend = operand_def(T)
    divisor = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$dividend `,` $divisor attr-dict `:` type($result)"


class FormatOp(IRDLOperation):
    """An op that carries a printf format and the values to fill it with."""

    format = prop_def(StringAttr)

    def verify_values(self, values: Sequence[SSAValue]) -> None:
        if len(values) > MAX_REPORTED_VALUES:
            raise VerifyException(f"at most {MAX_REPORTED_VALUES} values fit; got {len(values)}")
        verify_format(self.format.data, [value.type for value in values])


@irdl_op_definition
class PrintOp(FormatOp):
    """Prints a line. The format takes `%d`, `%u`, `%x`, `%e`, `%f` and `%g`, whatever the width.

    ```mlir
    kernel.print "row %d has mean %.3f" (%row, %mean : index, f32)
    ```
    """

    name = "kernel.print"

    values = var_operand_def()

    assembly_format = "$format (` ` `(` $values^ `:` type($values) `)`)? attr-dict"

    def __init__(self, format_: str, values: Sequence[SSAValue]) -> None:
        super().__init__(properties={"format": StringAttr(format_)}, operands=[values])

    def verify_(self) -> None:
        self.verify_values(self.values)


class AssertionOp(FormatOp):
    """A condition, and the message to give if it is false."""

    condition = operand_def(i1)
    values = var_operand_def()

    assembly_format = "$condition `,` $format (` ` `(` $values^ `:` type($values) `)`)? attr-dict"

    def __init__(self, condition: SSAValue, format_: str, values: Sequence[SSAValue]) -> None:
        super().__init__(properties={"format": StringAttr(format_)}, operands=[condition, values])

    def verify_(self) -> None:
        self.verify_values(self.values)


@irdl_op_definition
class AssertOp(AssertionOp):
    """Reports an error if the condition is false.

    The simulator stops there. On a GPU the thread goes on, and the host raises the error at its
    next call.

    ```mlir
    kernel.assert %fits, "row %d is too long" (%row : index)
    ```
    """

    name = "kernel.assert"


Kernel = Dialect(
    "kernel",
    [
        FuncOp,
        ReturnOp,
        ThreadIndexOp,
        BlockIndexOp,
        GridExtentOp,
        SharedOp,
        AtomicOp,
        FenceOp,
        RemainderOp,
        PrintOp,
        AssertOp,
    ],
)
