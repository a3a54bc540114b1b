"""What a host function can do besides scalar arithmetic, loops and views."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import kernel, syntax, types
from gpucoop.dialects.flow import written_arguments
from gpucoop.dialects.swizzles import WIDTHS
from gpucoop.dialects.tensor_maps import TensorMapType
from gpucoop.dialects.traits import HostOp, IsView, MayFail, OnHost, Reads, Writes
from gpucoop.tma import box_problem

UNSIGNED_RESULTS = "host.unsigned_results"
"""An attribute of a host function: for each result, whether its integers are unsigned."""


@irdl_op_definition
class AllocOp(HostOp):
    """An uninitialized, packed array on the device or the host. It takes an extent for each `?`.

    It is freed after its last use, unless the function returns it. `unsigned` tells the caller how
    to read its integers.

    ```mlir
    %out = host.alloc(%rows) : memref<?x4xf32>
    ```
    """

    name = "host.alloc"

    extents = var_operand_def(IndexType)
    unsigned = opt_attr_def(UnitAttr)
    result = result_def(MemRefType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "(`(` $extents^ `)`)? attr-dict `:` type($result)"

    @property
    def shape(self) -> list[SSAValue | int]:
        return _filled(types.shape_of(types.type_of_array(self.result)), self.extents)

    def verify_(self) -> None:
        type_ = types.type_of_array(self.result)
        if not isinstance(type_.layout, NoneAttr):
            raise VerifyException(f"the host allocates packed arrays; got {type_}")
        if (needed := types.shape_of(type_).count(None)) != len(self.extents):
            raise VerifyException(f"{type_} takes {needed} extents; got {len(self.extents)}")
        if self.unsigned is not None and type_.element_type not in (i8, i16, i32, i64):
            raise VerifyException(f"only integers are unsigned; got {type_}")


@irdl_op_definition
class StrideOp(HostOp):
    """The stride of an axis, in elements.

    ```mlir
    %step = host.stride %x, 0 : memref<?xf32>
    ```
    """

    name = "host.stride"

    array = operand_def(MemRefType)
    axis = prop_def(IntegerAttr.constr(i64))
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$array `,` $axis attr-dict `:` type($array)"

    def verify_(self) -> None:
        if self.axis.value.data not in range(rank := len(types.type_of_array(self.array).shape)):
            raise VerifyException(f"the axis must be below the rank, {rank}")


@irdl_op_definition
class AddressOp(HostOp):
    """The address of an array's first element.

    ```mlir
    %start = host.address %x : memref<?xf32>
    ```
    """

    name = "host.address"

    array = operand_def(MemRefType)
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$array attr-dict `:` type($array)"


@irdl_op_definition
class OverlapOp(HostOp):
    """Whether two arrays share a byte. It is also true where that is too hard to find out.

    ```mlir
    %shared = host.overlap %x, %table : memref<?xf32>, memref<?x4xf32, "host">
    ```
    """

    name = "host.overlap"

    first = operand_def(MemRefType)
    second = operand_def(MemRefType)
    result = result_def(i1)

    traits = traits_def(Pure())
    assembly_format = "$first `,` $second attr-dict `:` type($first) `,` type($second)"


@irdl_op_definition
class ViewOp(HostOp):
    """An array's memory under another layout: a transposition, a reshape, a broadcast.

    The view starts `at` so many elements from the array's first. It takes an extent for each `?`
    of its shape, and a stride for each `?` of a strided layout; all are `index` values. It must lie
    between the array's lowest and highest elements.

    ```mlir
    %columns = host.view %x shape(%rows) : memref<?xf32> to memref<4x?xf32, strided<[1, 4]>>
    %some = host.view %x at %rows strides(%rows) : memref<?xf32> to memref<3xf32, strided<[?]>>
    ```
    """

    name = "host.view"

    array = operand_def(MemRefType)
    offset = opt_operand_def(IndexType)
    extents = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    result = result_def(MemRefType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsView(), Pure())
    assembly_format = (
        "$array (`at` $offset^)? (`shape` `` `(` $extents^ `)`)? (`strides` `` `(` $strides^ `)`)? "
        "attr-dict `:` type($array) `to` type($result)"
    )

    @property
    def shape(self) -> list[SSAValue | int]:
        return _filled(types.shape_of(types.type_of_array(self.result)), self.extents)

    @property
    def all_strides(self) -> list[SSAValue | int] | None:
        """The stride of each axis; None if the view is packed."""
        type_ = types.type_of_array(self.result)
        is_packed = isinstance(type_.layout, NoneAttr)
        return None if is_packed else _filled(types.strides_of(type_), self.strides)

    def verify_(self) -> None:
        source, view = types.type_of_array(self.array), types.type_of_array(self.result)
        if (source.element_type, source.memory_space) != (view.element_type, view.memory_space):
            raise VerifyException("a view keeps the element type and the memory space")
        if isinstance(view.layout, StridedLayoutAttr) and view.layout.get_offset():
            raise VerifyException("a view's start is given with `at`, and not in its type")
        strides = () if isinstance(view.layout, NoneAttr) else types.strides_of(view)
        needed = types.shape_of(view).count(None), strides.count(None)
        if needed != (len(self.extents), len(self.strides)):
            raise VerifyException(f"{view} takes {needed[0]} extents and {needed[1]} strides")


def _filled(known: types.Extents, values: Sequence[SSAValue]) -> list[SSAValue | int]:
    remaining = iter(values)
    return [next(remaining) if each is None else each for each in known]


@irdl_op_definition
class SpanOp(HostOp):
    """The memory that an array lies in, as a row of integers, and the index of its first element.

    The row starts at a multiple of 128 bytes and ends at one of 16, so a kernel can tell from an
    index how an address is aligned. What lies outside the array must not be written.

    ```mlir
    %memory, %first = host.span %x : memref<?xf32> to memref<?xi32>
    ```
    """

    name = "host.span"

    array = operand_def(MemRefType)
    memory = result_def(MemRefType)
    first = result_def(IndexType)

    traits = traits_def(IsView(), Pure())
    assembly_format = "$array attr-dict `:` type($array) `to` type($memory)"

    def verify_(self) -> None:
        if self.memory.type != (expected := span_type(types.type_of_array(self.array))):
            raise VerifyException(f"the span of {self.array.type} is {expected}")


def span_type(array: types.ArrayType) -> types.ArrayType:
    bits = IntegerType(8 * types.bytes_of(array.element_type))
    return types.array_type(bits, [None], space=types.space_of(array))


class TransferOp(HostOp):
    """Moves the bits of one array to another of the same shape, which does not overlap it."""

    source = operand_def(MemRefType)
    destination = operand_def(MemRefType)

    traits = traits_def(Reads("source"), Writes("destination"))
    assembly_format = (
        "$source `to` $destination attr-dict `:` type($source) `to` type($destination)"
    )

    def verify_(self) -> None:
        source, destination = map(types.type_of_array, self.operands)
        if (source.element_type, source.shape) != (destination.element_type, destination.shape):
            raise VerifyException(f"{self.name} keeps the element type and the shape")


@irdl_op_definition
class MemcpyOp(TransferOp):
    """One flat, 2-d or 3-d memcpy of the driver, in stream order. The last axis has stride 1.

    Rows lie at least their width apart, and slices a whole number of rows.

    ```mlir
    host.memcpy %x to %row : memref<?xf32> to memref<?xf32, "host">
    ```
    """

    name = "host.memcpy"

    def verify_(self) -> None:
        super().verify_()
        for type_ in map(types.type_of_array, self.operands):
            if len(strides := types.strides_of(type_)) not in (1, 2, 3) or strides[-1] != 1:
                raise VerifyException(
                    f"a memcpy has 1 to 3 axes, the last of stride 1; got {type_}"
                )


@irdl_op_definition
class PackOp(TransferOp):
    """Waits for the stream, and then has the processor copy between any two host arrays.

    ```mlir
    host.pack %row to %buffer : memref<?xf32, "host"> to memref<?xf32, "host">
    ```
    """

    name = "host.pack"

    def verify_(self) -> None:
        super().verify_()
        if not all(map(types.is_on_host, self.operand_types)):
            raise VerifyException("the processor reaches only host arrays")


@irdl_op_definition
class ClearOp(HostOp):
    """Sets every byte of a packed device array to 0, in stream order.

    ```mlir
    host.clear %x : memref<?xf32>
    ```
    """

    name = "host.clear"

    destination = operand_def(MemRefType)

    traits = traits_def(Writes("destination"))
    assembly_format = "$destination attr-dict `:` type($destination)"

    def verify_(self) -> None:
        type_ = types.type_of_array(self.destination)
        if not isinstance(type_.layout, NoneAttr) or types.is_on_host(type_):
            raise VerifyException(f"expected a packed device array; got {type_}")


@irdl_op_definition
class TensorMapOp(HostOp):
    """Describes an array to TMA, for tiles of the shape `box`.

    The array starts at a multiple of 16 bytes, is contiguous along its last axis, and has other
    strides that are multiples of 16 bytes. That is checked when the op executes. With `swizzled`, a
    box is one panel of a swizzled array.

    ```mlir
    %map = host.tensor_map %x box [64] : memref<?xf32>
    ```
    """

    name = "host.tensor_map"

    array = operand_def(MemRefType)
    box = prop_def(DenseArrayBase.constr(i64))
    swizzled = opt_prop_def(UnitAttr)
    result = result_def(TensorMapType)

    traits = traits_def(MayFail())
    assembly_format = "$array `box` $box (`swizzled` $swizzled^)? attr-dict `:` type($array)"

    def verify_(self) -> None:
        type_, box = types.type_of_array(self.array), self.box.get_values()
        if len(box) != len(type_.shape) or types.is_on_host(type_):
            raise VerifyException(f"expected a device array of rank {len(box)}; got {type_}")
        if problem := box_problem(box, types.bytes_of(type_.element_type)):
            raise VerifyException(problem)
        if self.swizzled is not None and box[-1] * types.bytes_of(type_.element_type) not in WIDTHS:
            raise VerifyException(f"a panel is 32, 64 or 128 bytes wide; got the box {list(box)}")


@irdl_op_definition
class ProcessorsOp(HostOp):
    """The number of the device's multiprocessors, for the grid of a persistent kernel.

    ```mlir
    %blocks = host.processors
    ```
    """

    name = "host.processors"

    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict"


class KernelUserOp(HostOp):
    callee = prop_def(SymbolRefAttr)

    @property
    def launched(self) -> kernel.FuncOp:
        found = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(found, kernel.FuncOp):
            raise VerifyException(f"there is no kernel.func named {self.callee}")
        return found


@irdl_op_definition
class ResidentBlocksOp(KernelUserOp):
    """How many blocks of a kernel the device can run at once.

    ```mlir
    %blocks = host.resident_blocks @name
    ```
    """

    name = "host.resident_blocks"

    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$callee attr-dict"

    def verify_(self) -> None:
        assert self.launched


@irdl_op_definition
class LaunchOp(KernelUserOp):
    """Runs a kernel on a grid of blocks. Each extent is a number or an `index` value.

    A grid with a zero extent runs nothing.

    ```mlir
    host.launch @name grid [%rows, 1, 1] (%x, %n) : memref<?xf32>, i32
    ```
    """

    name = "host.launch"

    static_grid = prop_def(DenseArrayBase.constr(i64))
    grid_and_arguments = var_operand_def()

    OPEN: ClassVar[int] = -1

    traits = traits_def(Reads("arguments"), Writes("written"), MayFail())

    def __init__(
        self, callee: str, grid: Sequence[SSAValue | int], arguments: Sequence[SSAValue]
    ) -> None:
        static = [extent if isinstance(extent, int) else self.OPEN for extent in grid]
        dynamic = [extent for extent in grid if not isinstance(extent, int)]
        properties = {
            "callee": SymbolRefAttr(callee),
            "static_grid": DenseArrayBase.from_list(i64, static),
        }
        super().__init__(properties=properties, operands=[[*dynamic, *arguments]])

    @property
    def grid(self) -> list[SSAValue | int]:
        dynamic = iter(self.grid_and_arguments)
        static = self.static_grid.get_values()
        return [next(dynamic) if extent == self.OPEN else extent for extent in static]

    @property
    def arguments(self) -> Sequence[SSAValue]:
        return self.grid_and_arguments[self.static_grid.get_values().count(self.OPEN) :]

    @property
    def written(self) -> list[SSAValue]:
        return [self.arguments[position] for position in written_arguments(self.launched)]

    def verify_(self) -> None:
        grid = self.grid
        if len(grid) != 3 or not all(isinstance(e, int) or e.type == IndexType() for e in grid):
            raise VerifyException("a grid has three extents, each a number or an index")
        expected = self.launched.body.block.arg_types
        if len(expected) != len(self.arguments):
            raise VerifyException(
                f"{self.callee} takes {len(expected)} arguments; got {len(self.arguments)}"
            )
        for position, (type_, argument) in enumerate(zip(expected, self.arguments, strict=True)):
            if argument.type != type_:
                raise VerifyException(
                    f"argument {position} of {self.callee} is {type_}; got {argument.type}"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_extent() -> SSAValue | int:
            value = parser.parse_optional_operand(IndexType())
            return value or parser.parse_integer(allow_negative=False)

        callee = parser.parse_symbol_name().data
        parser.parse_keyword("grid")
        grid = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_extent)
        arguments = syntax.parse_operands(parser, parser.Delimiter.PAREN)
        return cls(callee, grid, syntax.parse_types_of(parser, arguments))

    def print(self, printer: Printer) -> None:
        def print_extent(extent: SSAValue | int) -> None:
            if isinstance(extent, int):
                printer.print_int(extent)
            else:
                printer.print_ssa_value(extent)

        printer.print_string(f" {self.callee} grid ")
        with printer.in_square_brackets():
            printer.print_list(self.grid, print_extent)
        printer.print_string(" ")
        syntax.print_operands(printer, self.arguments, "()")
        syntax.print_types_of(printer, self.arguments)


@irdl_op_definition
class AssertOp(kernel.AssertionOp):
    """Raises an error, with the formatted message, if the condition is false.

    ```mlir
    host.assert %has_rows, "expected some rows; got %d" (%rows : index)
    ```
    """

    name = "host.assert"

    traits = traits_def(OnHost())


Host = Dialect(
    "host",
    [
        AllocOp,
        StrideOp,
        AddressOp,
        OverlapOp,
        ViewOp,
        SpanOp,
        MemcpyOp,
        PackOp,
        ClearOp,
        TensorMapOp,
        ProcessorsOp,
        ResidentBlocksOp,
        LaunchOp,
        AssertOp,
    ],
)
