"""What `codec.reduce` does to the numbers."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Literal, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import array_of
from gpucoop.builder.dtypes import DType, float32, float64, int32, int64, uint32, uint64
from gpucoop.builder.instructions import move_if, split_words
from gpucoop.builder.values import Integer, Value, cast
from gpucoop.dialects.codec.base import element_of
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.encodings.tiles import Row
from gpucoop.providers.algebra import COMBINE, Payload, identity


class Totals(NamedTuple):
    """A reduction whose payload is a count of rows, and their total in up to two 64-bit words."""

    operator: str
    dtype: DType
    """The column's, with its sign."""
    words: Literal["one", "halves", "exact"] = "one"
    """An exact sum is a number of 128 bits, the low word first. Its carries are too slow for each
    row, so a block adds the lower and the upper 32 bits of its values apart, as "halves"."""

    @classmethod
    def of(cls, op: ReduceOp) -> "Totals":
        dtype = dtypes.from_ir(element_of(op.column))
        if op.unsigned is not None and dtype.is_signed:
            dtype = dtypes.integer(dtype.bits, signed=False)
        return cls(op.operator.data, dtype, "exact" if array_of(op.total).ndim == 1 else "one")

    def of_a_block(self) -> "Totals":
        """The totals of one block, which has too few rows for 32-bit numbers to overflow a word."""
        has_halves = self.words == "exact" and self.dtype.bits == 64
        return self._replace(words="halves" if has_halves else "one")

    @property
    def fields(self) -> list[DType]:
        wide = float64 if self.dtype.is_float else int64 if self.dtype.is_signed else uint64
        return [int64, *[wide] * (0 if self.operator == "count" else 1 + (self.words != "one"))]

    def nothing(self) -> Payload:
        return int64(0), *(
            cast(identity(self.operator, self.dtype), each) for each in self.fields[1:]
        )

    def combine(self, a: Payload, b: Payload) -> Payload:
        if self.words == "exact":
            low = a[1] + b[1]
            return a[0] + b[0], low, a[2] + b[2] + cast(uint64(low) < uint64(a[1]), low.dtype)
        return a[0] + b[0], *map(COMBINE.get(self.operator, operator.add), a[1:], b[1:])

    def from_a_block(self, payload: Payload) -> Payload:
        if self.words == "one":
            return payload
        count, low, *upper = payload
        total = count, low, low >> 63 if low.dtype.is_signed else uint64(0)
        return self.combine(total, (int64(0), upper[0] << 32, upper[0] >> 32)) if upper else total

    def of_terms(self, terms: list[Payload], count: Integer) -> Payload:
        """A block's payload, of what `terms_of` gave for a few rows, so many of which are valid."""
        if self.operator == "count":
            return (int64(count),)
        return int64(count), *map(self._folded, zip(*terms, strict=True))

    def _folded(self, values: Iterable[Value]) -> Value:
        # A few integers of under 32 bits cannot overflow those.
        if self.operator == "sum" and (self.dtype.is_float or self.dtype.bits >= 32):
            values = [cast(value, self.fields[1]) for value in values]
        return cast(reduce(COMBINE[self.operator], values), self.fields[1])

    def terms_of(self, row: Row) -> Payload:
        """A row's term for each word. They change no total if the row is not valid."""
        return self._halves_of(row) if self.words == "halves" else (self._value_of(row),)

    def _halves_of(self, row: Row) -> Payload:
        """A multiply-add masks a half, widens it and adds it in one instruction."""
        low, high = map(_opaque, split_words(row.value))
        halves = low, high.view(int32) if self.dtype.is_signed else high
        if row.is_valid is True:
            return halves
        factor, wide = _zero_unless(row.is_valid, uint32(1)), self.dtype
        return tuple(cast(half, wide) * cast(factor.view(half.dtype), wide) for half in halves)

    def _value_of(self, row: Row) -> Value:
        if self.operator == "count":
            return row.value
        value = cast(row.value.view(self.dtype), self._narrow)
        if self.operator != "sum" or self._narrow.bits == 64 or row.is_valid is True:
            ignored = cast(identity(self.operator, self.dtype), self._narrow)
            return select(row.is_valid, value, ignored)
        return _zero_unless(row.is_valid, value)

    @property
    def _narrow(self) -> DType:
        """The type of a register that holds a value."""
        if self.dtype.bits >= 32:
            return self.dtype
        return float32 if self.dtype.is_float else dtypes.integer(32, signed=self.dtype.is_signed)


def _zero_unless(condition: Value, value: Value) -> Value:
    # LLVM would move a select past the widening, where it takes two instructions.
    zero = cast(identity("sum", value.dtype), value.dtype)
    return move_if(~condition, zero.view(float32), value.view(float32)).view(value.dtype)


def _opaque(word: Value) -> Value:
    """ptxas drops this move, but it keeps LLVM from working on the word's 64-bit source instead."""
    return _zero_unless(cast(True, dtypes.bool), word)
