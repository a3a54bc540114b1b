"""The types of the dialect, and what all nodes of a tree have in common."""

from collections.abc import Mapping
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.ir import Attribute, ParametrizedAttribute, Region, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    RegionDef,
    VariadicDef,
    irdl_attr_definition,
    opt_operand_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import syntax, types
from gpucoop.dialects.traits import DialectType, KnownAttributes
from gpucoop.trees import TypeRule, type_problem


@irdl_attr_definition
class ColumnType(ParametrizedAttribute, TypeAttribute, DialectType):
    """Encoded rows of one element type, any of which may be null: `!codec.column<f32>`."""

    name = "codec.column"

    element: Attribute


@irdl_attr_definition
class PatchesType(ParametrizedAttribute, TypeAttribute, DialectType):
    """Replacements for some rows of a column: `!codec.patches<f32>`."""

    name = "codec.patches"

    element: Attribute


TREE_TYPES = (ColumnType, PatchesType)


def element_of(value: SSAValue) -> Attribute:
    type_ = value.type
    return type_.element if isinstance(type_, TREE_TYPES) else types.element_of(type_)


class TreeOp(IRDLOperation):
    """A node of a tree."""

    RULES: ClassVar[Mapping[str, TypeRule]] = {}
    """The rules for the result and for operands, by their names."""
    RESULT_TYPE: ClassVar[type[ColumnType | PatchesType]] = ColumnType

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(KnownAttributes(), Pure())

    def verify_(self) -> None:
        named = syntax.named_operands(self) | {"result": self.results[0]}
        if not types.is_element(element := element_of(self.results[0])):
            raise VerifyException(f"a column holds numbers; got {element}")
        elements = {name: str(element_of(each)) for name, each in named.items()}
        if problem := type_problem(self.name, self.RULES, elements):
            raise VerifyException(problem)
        for name, value in named.items():
            if isinstance(value.type, MemRefType):
                self.verify_array(name, value)
        for name, option in self.attributes.items():
            if isinstance(option, IntegerAttr) and option.value.data < 1:
                raise VerifyException(f"{name} is positive; got {option.value.data}")

    def verify_array(self, name: str, array: SSAValue) -> None:
        verify_row(f"the {name} of {self.name}", array)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = syntax.parse_named_operands(parser, cls)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        result = parser.parse_type()
        return cls.build(
            operands=operands,
            result_types=[result],
            attributes=attributes,
            regions=[
                cls._parse_regions(parser, each) for _, each in cls.get_irdl_definition().regions
            ],
        )

    @staticmethod
    def _parse_regions(parser: Parser, definition: RegionDef) -> Region | list[Region]:
        if isinstance(definition, VariadicDef):
            return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_region)
        return parser.parse_region()

    def print(self, printer: Printer) -> None:
        syntax.print_named_operands(printer, self)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.results[0].type)
        for position, region in enumerate(self.regions):
            printer.print_string(", " if position else " ")
            printer.print_region(region)


def verify_row(role: str, array: SSAValue) -> None:
    type_ = types.type_of_array(array)
    if types.strides_of(type_) != (1,) or types.is_on_host(type_):
        raise VerifyException(f"{role} must be a contiguous 1-d device array; got {type_}")


class ColumnOp(TreeOp):
    """The base of the ops that `gpucoop.encodings` makes from its classes."""

    patches = opt_operand_def(PatchesType)
    result = result_def(ColumnType)


class PatchesBase(TreeOp):
    """The base of `codec.patches`, whose operands are declared with the encodings."""

    RESULT_TYPE: ClassVar = PatchesType

    result = result_def(PatchesType)
