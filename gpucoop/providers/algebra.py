"""How the payloads of a `coop.reduce` or a `coop.scan` combine."""

import math as host_math
import operator
from collections.abc import Callable
from typing import TypeAlias

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import DType
from gpucoop.builder.math import clamp
from gpucoop.builder.reporting import check
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import Number, Value, cast, known_integer
from gpucoop.builder.vectors import from_vector
from gpucoop.dialects.coop.folds import FoldOp
from gpucoop.dialects.kernel import enclosing_kernel

Payload: TypeAlias = tuple[Value, ...]
Count: TypeAlias = Value | int | None
"""How many leading parts take part: an int, a run-time value, or None for all of them."""

COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "product": operator.mul,
    "min": math.minimum,
    "max": math.maximum,
    "umin": math.minimum,
    "umax": math.maximum,
    "fmin": math.fmin,
    "fmax": math.fmax,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def identity(operator: str, dtype: DType) -> Value:
    """The value that a built-in operator ignores."""
    low, high = (-host_math.inf, host_math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
    identities = {"sum": -0.0, "product": 1, "and": -1, "or": 0, "xor": 0}
    identities |= {"min": high, "umin": high, "max": low, "umax": low}
    return cast(identities.get(operator, host_math.nan), dtype)


def choose(condition: Number, if_true: Payload, if_false: Payload) -> Payload:
    return tuple(select(condition, *pair) for pair in zip(if_true, if_false, strict=True))


class Algebra:
    def __init__(self, op: FoldOp) -> None:
        self._op = op
        self.group = Group(op.group_type)
        self.size = op.group_type.size
        self.block_threads = enclosing_kernel(op).threads
        self.operator = op.operator
        self.stored = [self._with_sign(dtypes.from_ir(type_)) for type_ in op.fields]
        """The type of each field, as it comes in and goes out."""
        self.fields = [self._widened(dtype) for dtype in self.stored]
        """The type in which each field is combined."""

    def _with_sign(self, dtype: DType) -> DType:
        is_unsigned = self.operator in ("umin", "umax") and dtype.is_signed
        return dtypes.integer(dtype.bits, signed=False) if is_unsigned else dtype

    def _widened(self, dtype: DType) -> DType:
        """The type to combine in. Registers have 32 bits anyway, and half floats round once."""
        if self.operator is None or dtype.bits >= 32:
            return dtype
        is_unsigned = self.operator in ("umin", "umax")
        return dtypes.float32 if dtype.is_float else dtypes.integer(32, signed=not is_unsigned)

    def identity(self, dtype: DType) -> Value:
        return identity(str(self.operator), dtype)

    def combine(self, left: Payload, right: Payload) -> Payload:
        if self.operator is not None:
            return tuple(map(COMBINE[self.operator], left, right))
        operands = [field.ssa for field in left + right]
        return self._payload(current_tracer().inline(self._op.combiner.block, operands))

    def _payload(self, values: list[SSAValue]) -> Payload:
        return tuple(Value(*pair) for pair in zip(values, self.fields, strict=True))

    def items(self) -> list[Payload]:
        """The calling thread's items, as a payload each."""
        operands = zip(self._op.values, self.stored, self.fields, strict=True)
        columns = [
            [cast(item, field) for item in from_vector(operand, stored)]
            for operand, stored, field in operands
        ]
        return list(zip(*columns, strict=True))

    def valid_items(self, *, is_checked: bool = True) -> Count:
        if self._op.valid_items is None:
            return None
        limit = self.group.count() * self._op.items_per_thread
        valid = Value(self._op.valid_items, dtypes.from_ir(self._op.valid_items.type))
        if (known := known_integer(valid)) is not None and isinstance(limit, int):
            return None if known == limit else known
        if is_checked:
            message = "valid_items must lie in 1..", limit, "; got ", valid
            check((valid >= 1) & (valid <= limit), *message)
            valid = clamp(valid, 1, limit)
        return cast(valid, dtypes.int32)
