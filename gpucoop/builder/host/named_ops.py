"""States what is wanted of whole arrays, as an op that a provider will implement."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import IRDLOperation, OperandDef

from gpucoop.builder.arrays import Array
from gpucoop.builder.dtypes import float64
from gpucoop.builder.tracer import emit, verified
from gpucoop.builder.values import Value, constant, to_index
from gpucoop.dialects.attributes import to_attributes


def op(name: str, **fields: object) -> None:
    """Emit an op, given its operands and attributes by their names in the IR reference.

    None and False are left out, and an unsigned operand `x` sets `unsigned_x` if the op has that.
    """
    kind = _op_named(name)
    definition = kind.get_irdl_definition()
    for field, each in list(fields.items()):
        if isinstance(each, Array | Value) and f"unsigned_{field}" in definition.attributes:
            fields[f"unsigned_{field}"] = each.dtype.is_unsigned
    operands = [_operand(fields.pop(field, None), each) for field, each in definition.operands]
    if (forced := fields.get("provider")) is not None:
        fields["provider"] = str(forced)  # The list of names is the best answer to anything else.
    options = to_attributes(fields)
    properties = {each: options.pop(each) for each in definition.properties if each in options}
    verified(emit(kind.build(operands=operands, properties=properties, attributes=options)))


@cache
def _op_named(name: str) -> type[IRDLOperation]:
    """An op's class. Its dialect is imported only now, since most programs need few."""
    members = vars(import_module(f"gpucoop.dialects.{name.partition('.')[0]}")).values()
    ops = (op for each in members if isinstance(each, Dialect) for op in each.operations)
    return {op.name: op for op in ops if issubclass(op, IRDLOperation)}[name]


def _operand(given: Any, definition: OperandDef) -> Any:
    if isinstance(given, SSAValue):  # Such as the tree of a column.
        return given
    if isinstance(given, Sequence):
        return [_operand(each, definition) for each in given]
    if given is None or isinstance(given, Array):
        return None if given is None else given.ssa
    if isinstance(given, float):
        return constant(given, float64).ssa
    is_number = isinstance(given, Value) and definition.constr.verifies([given.ssa.type])
    return given.ssa if is_number else to_index(given)
