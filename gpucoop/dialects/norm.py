"""Normalizations of whole arrays. They stand in host functions."""

from typing import Self

from xdsl.dialects.builtin import (
    Float32Type,
    Float64Type,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    bf16,
    f16,
    f32,
)
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def, opt_attr_def, opt_operand_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.syntax import (
    parse_defined_operand,
    parse_types_of,
    print_operands,
    print_types_of,
)
from gpucoop.dialects.traits import LibraryOp, Reads, Writes


@irdl_op_definition
class RmsOp(LibraryOp):
    """Writes `x * rsqrt(mean(x * x) + eps) * weight` for each row.

    It works in f32, and rescales a row whose squares would overflow or underflow. `eps` is an f32
    or an f64. The weight may be left out. The output is the input itself, or overlaps no operand.
    Where the type leaves the length of a row open, `longest` bounds it and `whole_vectors` says
    that it is a multiple of 16 bytes. `rows_alike` says that each row of the output starts as far
    past a multiple of 16 bytes as the input's. All are checked when the op executes, as shapes are.

    ```mlir
    norm.rms %matrix, %eps weight(%x : memref<?xf32>) to %matrix {longest = 4096}
      : memref<?x?xf16> to memref<?x?xf16>
    ```
    """

    name = "norm.rms"

    input = operand_def(MemRefType)
    output = operand_def(MemRefType)
    eps = operand_def(Float32Type | Float64Type)
    weight = opt_operand_def(MemRefType)
    longest = opt_attr_def(IntegerAttr)
    whole_vectors = opt_attr_def(UnitAttr)
    rows_alike = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Reads("input", "weight"), Writes("output"))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        x, weight = parser.parse_unresolved_operand(), []
        parser.parse_punctuation(",")
        eps = parse_defined_operand(parser)
        if parser.parse_optional_keyword("weight"):
            with parser.in_parens():
                weight = parse_types_of(parser, [parser.parse_unresolved_operand()])
        parser.parse_keyword("to")
        out, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        arrays = parse_types_of(parser, [x])
        parser.parse_keyword("to")
        arrays.append(parser.resolve_operand(out, parser.parse_type()))
        return cls.build(operands=[*arrays, eps, weight], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_operands(printer, [self.input, self.eps])
        if self.weight is not None:
            printer.print_string(" weight")
            with printer.in_parens():
                printer.print_ssa_value(self.weight)
                print_types_of(printer, [self.weight])
        printer.print_string(" to ")
        printer.print_ssa_value(self.output)
        printer.print_op_attributes(self.attributes)
        print_types_of(printer, [self.input])
        printer.print_string(" to ")
        printer.print_attribute(self.output.type)

    def verify_(self) -> None:
        for array, rank in ((self.input, 2), (self.output, 2), (self.weight, 1)):
            if array is not None:
                type_ = types.type_of_array(array)
                is_valid = len(type_.shape) == rank and type_.element_type in (f16, bf16, f32)
                if not is_valid or types.is_on_host(type_):
                    raise VerifyException(
                        f"expected a {rank}-d device array of f16, bf16 or f32; got {type_}"
                    )
        if self.longest is not None and self.longest.value.data < 1:
            raise VerifyException(f"longest is positive; got {self.longest.value.data}")


Norm = Dialect("norm", [RmsOp])
