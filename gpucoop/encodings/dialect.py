"""Makes the op of each encoding from what its class declares."""

from functools import cache
from typing import Any, ClassVar

from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    UnitAttr,
)
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def, opt_attr_def, opt_operand_def

from gpucoop.dialects.codec import Codec
from gpucoop.dialects.codec.base import ColumnOp, ColumnType, PatchesBase, TreeOp
from gpucoop.dialects.codec.chunks import ChunksOp, DispatchOp
from gpucoop.encodings.base import Column
from gpucoop.encodings.nodes import KINDS, Declared

_WITH_REGIONS: dict[str, type[TreeOp]] = {op.name: op for op in (ChunksOp, DispatchOp)}
_OPERANDS: dict[str, Any] = {
    "child": ColumnType,
    "array": MemRefType,
    "scalar": IntegerType | AnyFloat,
    "size": IndexType,
}
_ATTRIBUTES: dict[str, Any] = {"flag": UnitAttr, "integer": IntegerAttr}


def dialect() -> Dialect:
    """The whole `codec` dialect: the ops of the encodings, and those that work on trees."""
    ops = dict.fromkeys([*map(op_named, KINDS), *Codec.operations])
    return Dialect(Codec.name, list(ops), list(Codec.attributes))


@cache
def op_named(name: str) -> type[TreeOp]:
    if name in _WITH_REGIONS:
        return _WITH_REGIONS[name]
    kind = KINDS[name]
    members = {field: _definition(each) for field, each in kind.declared.items()} | {
        "name": name,
        "__doc__": kind.__doc__,
        "__module__": kind.__module__,
        "__annotations__": {"RULES": ClassVar},
        "RULES": kind.type_rules,
    }
    base = ColumnOp if issubclass(kind, Column) else PatchesBase
    return irdl_op_definition(type(f"{kind.__name__}Op", (base,), members))


def _definition(declared: Declared) -> Any:
    if declared.role in _ATTRIBUTES:
        return opt_attr_def(_ATTRIBUTES[declared.role])
    return (opt_operand_def if declared.is_optional else operand_def)(_OPERANDS[declared.role])
