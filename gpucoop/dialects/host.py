"""What a host function can do besides scalar arithmetic, loops and views."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    MemRefType,
    NoneAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, SymbolTable
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import kernel, syntax, types


@irdl_op_definition
class AllocOp(IRDLOperation):
    """An uninitialized, packed array in device memory. It takes one extent for each `?`.

    ```mlir
    %out = host.alloc(%rows) : memref<?x4xf32>
    ```
    """

    name = "host.alloc"

    extents = var_operand_def(IndexType)
    result = result_def(MemRefType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "(`(` $extents^ `)`)? attr-dict `:` type($result)"

    def verify_(self) -> None:
        type_ = types.type_of_array(self.result)
        if not isinstance(type_.layout, NoneAttr) or types.space_of(type_) != types.GLOBAL:
            raise VerifyException(f"the host allocates packed global arrays; got {type_}")
        if (needed := types.shape_of(type_).count(None)) != len(self.extents):
            raise VerifyException(f"{type_} takes {needed} extents; got {len(self.extents)}")


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Runs a kernel on a grid of blocks. Each extent is a number or an `index` value.

    A grid with a zero extent runs nothing.

    ```mlir
    host.launch @name grid [%rows, 1, 1] (%x, %n) : memref<?xf32>, i32
    ```
    """

    name = "host.launch"

    callee = prop_def(SymbolRefAttr)
    static_grid = prop_def(DenseArrayBase.constr(i64))
    grid_and_arguments = var_operand_def()

    OPEN: ClassVar[int] = -1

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
    def launched(self) -> kernel.FuncOp:
        found = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(found, kernel.FuncOp):
            raise VerifyException(f"there is no kernel.func named {self.callee}")
        return found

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


Host = Dialect("host", [AllocOp, LaunchOp, AssertOp])
