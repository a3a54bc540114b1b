"""A thread's items as one vector of the IR, and back."""

from collections.abc import Sequence

from xdsl.dialects import vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import SSAValue

from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Value
from gpucoop.dialects import types


def to_vector(items: Sequence[Value]) -> SSAValue:
    type_ = VectorType(items[0].dtype.ir_type, [len(items)])
    packed: SSAValue = emit(vector.BroadcastOp(items[0].ssa, type_)).vector
    for position in range(1, len(items)):
        packed = emit(vector.InsertOp(items[position].ssa, packed, [position], type_)).result
    return packed


def from_vector(packed: SSAValue, dtype: DType) -> list[Value]:
    """The items of a vector; a scalar is its own only item."""
    if not isinstance(packed.type, VectorType):
        return [Value(packed, dtype)]
    return [
        Value(emit(vector.ExtractOp(packed, [position], dtype.ir_type)).result, dtype)
        for position in range(types.length_of(packed.type))
    ]


def reinterpret(items: Sequence[Value], dtype: DType) -> list[Value]:
    """The bits of the items as items of another width, as if through memory."""
    type_ = VectorType(dtype.ir_type, [len(items) * items[0].dtype.bits // dtype.bits])
    return from_vector(emit(vector.BitcastOp(to_vector(items), type_)).result, dtype)
