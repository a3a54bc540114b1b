"""Pieces of custom syntax that several ops share."""

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer


def parse_operands(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, parser.parse_operand)


def print_operands(printer: Printer, values: Sequence[SSAValue], brackets: str = "") -> None:
    printer.print_string(brackets[:1])
    printer.print_list(values, printer.print_ssa_value)
    printer.print_string(brackets[1:])


def parse_types_of(parser: Parser, values: Sequence[SSAValue]) -> None:
    """Parse `: type, type`, which must repeat the types that the values have."""
    if not values:
        return
    parser.parse_punctuation(":")
    for position, value in enumerate(values):
        if position:
            parser.parse_punctuation(",")
        start = parser.pos
        if (written := parser.parse_type()) != value.type:
            parser.raise_error(f"the operand has type {value.type}, not {written}", start)


def print_types_of(printer: Printer, values: Sequence[SSAValue]) -> None:
    if values:
        printer.print_string(" : ")
        printer.print_list((value.type for value in values), printer.print_attribute)
