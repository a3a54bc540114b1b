"""Pieces of syntax that several ops share."""

from collections.abc import Sequence
from functools import cache

from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, OptionalDef
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException


def verify_choice(role: str, word: str, choices: Sequence[str]) -> None:
    if word not in choices:
        raise VerifyException(f"{role} is one of {', '.join(choices)}; got {word!r}")


def parse_operands(parser: Parser, delimiter: Parser.Delimiter) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(delimiter, parser.parse_unresolved_operand)


def parse_defined_operand(parser: Parser) -> SSAValue:
    """Parse an operand whose type is not written, so that it must have been defined."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"{operand.span.text} is not defined at this point", operand.span)
    return values[operand.index]


def print_operands(printer: Printer, values: Sequence[SSAValue], brackets: str = "") -> None:
    printer.print_string(brackets[:1])
    printer.print_list(values, printer.print_ssa_value)
    printer.print_string(brackets[1:])


def parse_types_of(parser: Parser, operands: Sequence[UnresolvedOperand]) -> list[SSAValue]:
    """Parse `: type, type`, and give the operands as values of those types."""
    values: list[SSAValue] = []
    for position, operand in enumerate(operands):
        parser.parse_punctuation("," if position else ":")
        values.append(parser.resolve_operand(operand, parser.parse_type()))
    return values


def print_types_of(printer: Printer, values: Sequence[SSAValue]) -> None:
    if values:
        printer.print_string(" : ")
        printer.print_list((value.type for value in values), printer.print_attribute)


@cache
def operand_names(kind: type[IRDLOperation]) -> list[str]:
    return [name for name, _ in kind.get_irdl_definition().operands]


def named_operands(op: IRDLOperation) -> dict[str, SSAValue]:
    """The operands that the op has, by their names."""
    operands = {name: getattr(op, name) for name in operand_names(type(op))}
    return {name: value for name, value in operands.items() if value is not None}


def parse_named_operands(parser: Parser, kind: type[IRDLOperation]) -> list[SSAValue | None]:
    """Parse `%first, name %other, name %other`, and give them in the order of their definitions."""
    first, *others = names = operand_names(kind)
    given = {first: parse_defined_operand(parser)}
    while parser.parse_optional_punctuation(","):
        if (name := parser.parse_identifier()) not in others or name in given:
            parser.raise_error(f"{kind.name} takes {', '.join(others)}, once each; got {name}")
        given[name] = parse_defined_operand(parser)
    for name, definition in kind.get_irdl_definition().operands:
        if name not in given and not isinstance(definition, OptionalDef):
            parser.raise_error(f"{kind.name} needs its operand `{name}`")
    return list(map(given.get, names))


def print_named_operands(printer: Printer, op: IRDLOperation) -> None:
    for position, (name, value) in enumerate(named_operands(op).items()):
        printer.print_string(f", {name} " if position else " ")
        printer.print_ssa_value(value)
