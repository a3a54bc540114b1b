"""Ops that shape a launch: loops bound to its axes, and roles."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, StringAttr, i1, i64
from xdsl.ir import Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects.kernel.functions import ReturnOp
from gpucoop.dialects.syntax import verify_choice
from gpucoop.dialects.traits import DeviceOp
from gpucoop.target import AXES

GRID_AXES = tuple(f"block_idx.{axis}" for axis in AXES)
BLOCK_AXES = tuple(f"thread_idx.{axis}" for axis in AXES)


@irdl_op_definition
class ParallelOp(DeviceOp):
    """Binds a loop of `%extent` iterations to an axis of the grid or the block, one to each place.

    It gives the caller's index, and whether it has one, which guards the loop's body. The extent
    must follow from the kernel's arguments. `launch-shape` holds the launch against it.

    ```mlir
    %index, %is_inside = kernel.parallel %row on thread_idx.x
    ```
    """

    name = "kernel.parallel"

    extent = operand_def(IndexType)
    axis_name = prop_def(StringAttr)
    index = result_def(IndexType)
    is_inside = result_def(i1)

    def __init__(self, extent: SSAValue, axis: str) -> None:
        properties = {"axis_name": StringAttr(axis)}
        super().__init__(operands=[extent], properties=properties, result_types=[IndexType(), i1])

    @property
    def binds_threads(self) -> bool:
        return self.axis_name.data in BLOCK_AXES

    def verify_(self) -> None:
        verify_choice("the axis", self.axis_name.data, GRID_AXES + BLOCK_AXES)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        extent = parser.parse_operand(IndexType())
        parser.parse_keyword("on")
        return cls(extent, parser.parse_identifier())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.extent)
        printer.print_string(f" on {self.axis_name.data}")


@irdl_op_definition
class RolesOp(DeviceOp):
    """Ends a kernel by splitting it in two: its own threads compute, and 128 more load.

    The loaders pad the block along the given axis, by default the outermost. `registers` sets how
    many each role has; by default loaders give up what they can, and with `[]` nothing. Code before
    the op is for the block as a whole: it has no thread's index or group, and writes no memory.

    ```mlir
    kernel.roles y registers [40, 232] loader { kernel.return } compute { kernel.return }
    ```
    """

    name = "kernel.roles"

    axis_name = opt_prop_def(StringAttr)
    registers = opt_prop_def(DenseArrayBase.constr(i64))
    loader = region_def("single_block")
    compute = region_def("single_block")

    NAMES: ClassVar = ("loader", "compute")

    def __init__(
        self, axis: str | None, registers: Sequence[int] | None, regions: Sequence[Region]
    ) -> None:
        properties = {
            "axis_name": None if axis is None else StringAttr(axis),
            "registers": None if registers is None else DenseArrayBase.from_list(i64, registers),
        }
        super().__init__(properties=properties, regions=list(regions))

    def verify_(self) -> None:
        if self.axis_name is not None and self.axis_name.data not in AXES:
            raise VerifyException(f"the axis is x, y or z; got {self.axis_name.data}")
        if self.registers is not None and len(self.registers) not in (0, 2):
            raise VerifyException("registers has a count for the loaders and one for the others")
        if not all(isinstance(region.block.last_op, ReturnOp) for region in self.regions):
            raise VerifyException("a role ends with kernel.return")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axis = next((each for each in AXES if parser.parse_optional_keyword(each)), None)
        registers, regions = None, []
        if parser.parse_optional_keyword("registers"):
            square = parser.Delimiter.SQUARE
            registers = parser.parse_comma_separated_list(square, parser.parse_integer)
        for name in cls.NAMES:
            parser.parse_keyword(name)
            regions.append(parser.parse_region())
        return cls(axis, registers, regions)

    def print(self, printer: Printer) -> None:
        printer.print_string("" if self.axis_name is None else f" {self.axis_name.data}")
        if self.registers is not None:
            printer.print_string(f" registers {list(self.registers.get_values())}")
        for name, region in zip(self.NAMES, self.regions, strict=True):
            printer.print_string(f" {name} ")
            printer.print_region(region)
