"""What `codec.reduce` does to the numbers."""

import operator
from functools import reduce
from typing import Any, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import array_of
from gpucoop.builder.dtypes import DType, float32, float64, int64, uint64
from gpucoop.builder.instructions import move_if
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.base import element_of
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.providers.algebra import COMBINE, Payload, identity
from gpucoop.providers.codec.rows import Row


class Totals(NamedTuple):
    """A payload is the count of some rows, and then their total in up to two words of 64 bits."""

    operator: str
    dtype: DType
    """The column's, with its sign."""
    is_exact: bool

    @classmethod
    def of(cls, op: ReduceOp) -> "Totals":
        dtype = dtypes.from_ir(element_of(op.column))
        if op.unsigned is not None and dtype.is_signed:
            dtype = dtypes.integer(dtype.bits, signed=False)
        return cls(op.operator.data, dtype, array_of(op.total).ndim == 1)

    @property
    def fields(self) -> list[DType]:
        wide = float64 if self.dtype.is_float else int64 if self.dtype.is_signed else uint64
        return [int64, *[wide] * (0 if self.operator == "count" else 1 + self.is_exact)]

    def nothing(self) -> Payload:
        return int64(0), *(
            cast(identity(self.operator, self.dtype), each) for each in self.fields[1:]
        )

    def combine(self, a: Payload, b: Payload) -> Payload:
        if self.is_exact:
            low = a[1] + b[1]
            return a[0] + b[0], low, a[2] + b[2] + cast(uint64(low) < uint64(a[1]), low.dtype)
        return a[0] + b[0], *map(COMBINE.get(self.operator, operator.add), a[1:], b[1:])

    def of_values(self, values: list[Value], count: Any) -> Payload:
        """Of what `value_of` gave for a few rows, so many of which are valid."""
        if self.operator == "count":
            return (int64(count),)
        if self.is_exact and self.dtype.bits == 64:
            return int64(count), *reduce(self.combine, map(self._payload, values))[1:]
        # A few integers of under 32 bits cannot overflow those.
        if self.operator == "sum" and (self.dtype.is_float or self.dtype.bits >= 32):
            values = [cast(value, self.fields[1]) for value in values]
        return int64(count), *self._payload(reduce(COMBINE[self.operator], values))[1:]

    def value_of(self, row: Row) -> Value:
        """One that changes no total, if the row is not valid."""
        if self.operator == "count":
            return row.value
        value = cast(row.value.view(self.dtype), self._narrow)
        ignored = cast(identity(self.operator, self.dtype), self._narrow)
        if self.operator != "sum" or self._narrow.bits == 64 or row.is_valid is True:
            return select(row.is_valid, value, ignored)
        # LLVM would move a select past the widening, where it takes two instructions.
        return move_if(~row.is_valid, ignored.view(float32), value.view(float32)).view(value.dtype)

    @property
    def _narrow(self) -> DType:
        """The type of a register that holds a value."""
        if self.dtype.bits >= 32:
            return self.dtype
        return float32 if self.dtype.is_float else dtypes.integer(32, signed=self.dtype.is_signed)

    def _payload(self, value: Value) -> Payload:
        wide = cast(value, self.fields[1])
        upper = [wide >> 63 if wide.dtype.is_signed else uint64(0)] if self.is_exact else []
        return int64(0), wide, *upper
