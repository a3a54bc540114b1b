"""The op that a column's program ends in, and the arrays that it writes."""

from typing import NamedTuple, TypeAlias

from xdsl.ir import Attribute, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.codec import ops
from gpucoop.builder.codec.trees import Column, bits_type
from gpucoop.builder.dtypes import DType
from gpucoop.dialects import types
from gpucoop.dialects.codec.decoding import DecodeOp, ReduceOp, total_types


class Decoding(NamedTuple):
    has_validity: bool

    def results(self, dtype: DType) -> dict[str, Attribute]:
        arrays = {"values": dtype} | ({"validity": dtypes.bool} if self.has_validity else {})
        return {name: types.array_type(each.ir_type, [None]) for name, each in arrays.items()}

    def emit(self, column: Column, values: SSAValue, valid: SSAValue | None = None) -> DecodeOp:
        flags = None if valid is None else array_of(valid)
        return ops.decode(column, Array(values, column.dtype), flags)


class Reducing(NamedTuple):
    operator: str
    is_unsigned: bool = False

    def total_type(self, dtype: DType) -> types.ArrayType:
        return total_types(self.operator, dtype.ir_type)[-1]

    def total_dtype(self, dtype: DType) -> DType:
        total = dtypes.from_ir(self.total_type(dtype).element_type)
        return bits_type(total) if self.is_unsigned else total

    def results(self, dtype: DType) -> dict[str, Attribute]:
        return {
            "count": types.array_type(dtypes.int64.ir_type, []),
            "total": self.total_type(dtype),
        }

    def emit(self, column: Column, count: SSAValue, total: SSAValue) -> ReduceOp:
        return ops.reduce(self.operator, column, total, count, unsigned=self.is_unsigned)


Ending: TypeAlias = Decoding | Reducing
