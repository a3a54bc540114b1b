"""Makes the op of an encoding from the fields of its class, so that each is declared once."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform

from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    UnitAttr,
)
from xdsl.irdl import irdl_op_definition, operand_def, opt_attr_def, opt_operand_def

from gpucoop.dialects.codec.base import ColumnOp, ColumnType, Rule, TreeOp
from gpucoop.encodings.nodes import KINDS, Node

Kind = TypeVar("Kind", bound=type[Node])


class _Declaration(NamedTuple):
    definition: Any
    """The operand or the attribute, as xDSL declares it."""
    rule: Rule | None = None
    is_array: bool = False
    is_lookup: bool = False


def _field(declaration: _Declaration, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={_Declaration: declaration})


def child(rule: Rule, *, is_lookup: bool = False) -> Any:
    """Another column. A lookup is read at other rows than the node's own."""
    return _field(_Declaration(operand_def(ColumnType), rule, is_lookup=is_lookup))


def array(rule: Rule, *, default: Any = dataclasses.MISSING) -> Any:
    """A contiguous array. It is optional if its default is None."""
    define = opt_operand_def if default is None else operand_def
    return _field(_Declaration(define(MemRefType), rule, is_array=True), default)


def scalar(rule: Rule) -> Any:
    """A number of the node's own type."""
    return _field(_Declaration(operand_def(IntegerType | AnyFloat), rule))


def size() -> Any:
    """A length, an offset or a width, which is an `index` in the IR."""
    return _field(_Declaration(operand_def(IndexType)))


def option(kind: type[int], *, default: bool | None) -> Any:
    """A flag or a positive integer that is compiled in, as an attribute."""
    return _field(_Declaration(opt_attr_def(UnitAttr if kind is bool else IntegerAttr)), default)


@dataclass_transform(field_specifiers=(child, array, scalar, size, option), frozen_default=True)
def encoding(
    name: str, result: Rule | None = None, base: type[TreeOp] = ColumnOp
) -> Callable[[Kind], Kind]:
    """Make a class a frozen dataclass, with the op `codec.<name>` and a rule for that's type.

    The class's docstring is the op's in the IR reference. Its fields' names are those in IR and in
    pickles. A field that is called `length` is the number of rows.
    """

    def define(kind: Kind) -> Kind:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(kind))
        declared = {each.name: each.metadata[_Declaration] for each in fields if each.metadata}
        rules = {"result": result} | {field: each.rule for field, each in declared.items()}
        members = {field: each.definition for field, each in declared.items()} | {
            "name": f"codec.{name}",
            "__doc__": kind.__doc__,
            "__module__": kind.__module__,
            "__annotations__": {"RULES": ClassVar},
            "RULES": {field: rule for field, rule in rules.items() if rule},
        }
        kind.op = irdl_op_definition(type(f"{kind.__name__}Op", (base,), members))
        kind.arrays = tuple(field for field, each in declared.items() if each.is_array)
        kind.lookups = tuple(field for field, each in declared.items() if each.is_lookup)
        KINDS[kind.op.name] = kind
        return kind

    return define
