"""Declares the op of an encoding by the fields of its class, so that each is written once."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

from gpucoop.encodings.nodes import KINDS, Declared, Node
from gpucoop.trees import TypeRule

Kind = TypeVar("Kind", bound=type[Node])


def _field(declared: Declared, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={Declared: declared})


def child(rule: TypeRule, *, is_lookup: bool = False) -> Any:
    """Another column. A lookup is read at other rows than the node's own."""
    return _field(Declared("child", rule, is_lookup=is_lookup))


def array(rule: TypeRule, *, default: Any = dataclasses.MISSING) -> Any:
    """A contiguous array. It is optional if its default is None."""
    return _field(Declared("array", rule, is_optional=default is None), default)


def scalar(rule: TypeRule) -> Any:
    """A number of the node's own type."""
    return _field(Declared("scalar", rule))


def size() -> Any:
    """A length, an offset or a width, which is an `index` in the IR."""
    return _field(Declared("size"))


def option(kind: type[int], *, default: int | None) -> Any:
    """A flag or a positive integer that is compiled in, as an attribute."""
    return _field(Declared("flag" if kind is bool else "integer"), default)


@dataclass_transform(field_specifiers=(child, array, scalar, size, option), frozen_default=True)
def encoding(name: str, result: TypeRule | None = None) -> Callable[[Kind], Kind]:
    """Make a class a frozen dataclass, with the op `codec.<name>` and a rule for its result's type.

    The class's docstring is the op's in the IR reference. Its fields' names are those in IR and in
    pickles. A field that is called `length` is the number of rows.
    """

    def define(kind: Kind) -> Kind:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(kind))
        declared = {each.name: each.metadata[Declared] for each in fields if each.metadata}
        rules = {"result": result} | {field: each.rule for field, each in declared.items()}

        def having(*roles: str) -> tuple[str, ...]:
            return tuple(field for field, each in declared.items() if each.role in roles)

        patches = ("patches",) * hasattr(kind, "patches")
        kind.op_name, kind.declared = f"codec.{name}", declared
        kind.type_rules = {field: rule for field, rule in rules.items() if rule}
        kind.operand_names = having("child", "array", "scalar", "size") + patches
        kind.option_names, kind.arrays = having("flag", "integer"), having("array")
        kind.lookups = tuple(field for field, each in declared.items() if each.is_lookup)
        kind.child_names = having("child") + patches
        kind.input_names = tuple(each for each in having("child") if each not in kind.lookups)
        KINDS[kind.op_name] = kind
        return kind

    return define
