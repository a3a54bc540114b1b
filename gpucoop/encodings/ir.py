"""Reads trees from the IR, adds them to it, and loads their rows in a kernel."""

from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    FloatAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
)
from xdsl.ir import Block, Operation, Region, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tracer import current_tracer, emit, emit_plain
from gpucoop.builder.values import Integer, Value, cast, from_index, to_index
from gpucoop.builder.vectors import from_vector
from gpucoop.dialects import types
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.codec import base, chunks, decoding
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.syntax import named_operands, operand_names
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.dialect import op_named
from gpucoop.encodings.nodes import KINDS, MOST_NODES, Field, Node, bits_type

_HEADROOM = 3
"""A stored tree gains slices and stages on its way into the IR."""


def tree_of(column: SSAValue) -> Any:
    """The tree that a value stands for. Its numbers are constants, fields or run-time values."""
    met: list[Operation] = []

    def read(value: SSAValue) -> Any:
        op = value.owner
        if not isinstance(op, base.TreeOp):
            return _leaf(value)
        met.append(op)
        if len(met) > _HEADROOM * MOST_NODES:  # Shared operands make a tree of any size.
            raise error_at(met[0], f"a tree has at most {len(met) - 1} nodes")
        kind, parts = KINDS[op.name], {n: read(each) for n, each in named_operands(op).items()}
        for name in kind.option_names:
            if (option := op.attributes.get(name)) is not None:
                parts[name] = option.value.data if isinstance(option, IntegerAttr) else True
        inner = tuple(tree_of(terminator(region).operands[0]) for region in op.regions)
        if inner:
            parts |= {"chunk": inner[0]} if kind is Chunks else {"trees": inner}
        return kind(_dtype_of(value), **parts)

    tree = read(column)
    if problem := tree.size_problem(_HEADROOM):
        raise error_at(met[0], problem)
    return tree


def _dtype_of(value: SSAValue) -> dtypes.DType:
    if isinstance(value.type, IndexType):
        return dtypes.int64
    return bits_type(dtypes.from_ir(base.element_of(value)))


def _leaf(value: SSAValue) -> Any:
    op, dtype, is_array = value.owner, _dtype_of(value), isinstance(value.type, MemRefType)
    if isinstance(op, chunks.FieldOp):
        return Field(op.position.value.data, dtype, is_array)
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr | FloatAttr):
        return op.value.value.data
    if is_array:
        return Array(value, dtype)
    return from_index(value) if isinstance(value.type, IndexType) else Value(value, dtype)


def emit_tree(node: Node) -> SSAValue:
    """Add a tree's ops to the IR that is being traced."""
    kind = op_named(node.op_name)
    operands = {name: _operand(node, name, part) for name, part in node.parts().items()}
    regions = list(map(_region, node.regions()))
    op = kind.build(
        operands=list(map(operands.get, operand_names(kind))),
        result_types=[kind.RESULT_TYPE(node.dtype.ir_type)],
        attributes=to_attributes({name: getattr(node, name) for name in node.option_names}),
        regions=[regions] if kind is chunks.DispatchOp else regions,
    )
    return emit(op).results[0]


def _operand(node: Node, name: str, part: Any) -> SSAValue:
    if isinstance(part, Node):
        return emit_tree(part)
    if isinstance(part, Array):
        return part.ssa
    is_index = name not in node.type_rules
    if not isinstance(part, Field):
        return to_index(part) if is_index else cast(part, node.dtype).ssa
    element = IndexType() if is_index else part.dtype.ir_type
    type_ = types.array_type(element, [None]) if part.is_array else element
    position = IntegerAttr(part.position, 64)
    return emit_plain(chunks.FieldOp, (), [type_], position=position).results[0]


def _region(chunk: Node) -> Region:
    with current_tracer().inside(block := Block()):
        emit_plain(chunks.YieldOp, [emit_tree(chunk)])
    return Region(block)


def load(
    group: Group,
    column: Column,
    first: Integer,
    items: int,
    vector: int,
    *,
    not_negative: bool = False,
) -> tuple[list[Value], list[Value]]:
    """`codec.load`: the values of the caller's rows, and whether each is valid."""
    op = decoding.LoadOp.build(
        operands=[group.emit(), emit_tree(column), to_index(first)],
        result_types=[VectorType(each, [items]) for each in (column.dtype.ir_type, i1)],
        attributes={"vector": IntegerAttr(vector, 64)},
    )
    emit(op).not_negative = UnitAttr() if not_negative else None
    return from_vector(op.values, column.dtype), from_vector(op.valid, dtypes.bool)


def decode(column: Column, values: Array, valid: Array | None) -> decoding.DecodeOp:
    operands = [emit_tree(column), values.ssa, None if valid is None else valid.ssa]
    return emit(decoding.DecodeOp.build(operands=operands))


def reduce(
    operator: str, column: Column, total: SSAValue, count: SSAValue | None, *, unsigned: bool
) -> decoding.ReduceOp:
    op = decoding.ReduceOp.build(
        operands=[emit_tree(column), total, count], properties={"operator": StringAttr(operator)}
    )
    op.unsigned = UnitAttr() if unsigned else None
    return emit(op)
