"""The arguments that several collectives take."""

import functools
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Region, SSAValue

from gpucoop.builder import dtypes, limits
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop import operators
from gpucoop.builder.coop.fold_types import fold_type
from gpucoop.builder.coop.groups import Group, collective_group
from gpucoop.builder.coop.operators import BinaryOp
from gpucoop.builder.dtypes import DType, DTypeLike
from gpucoop.builder.nested import container_of
from gpucoop.builder.promotion import NumberType, promoted
from gpucoop.builder.values import (
    Integer,
    Number,
    Value,
    bounds_of,
    cast,
    dtype_of,
    is_float,
    is_number,
    is_weak,
    require_integer,
)
from gpucoop.builder.vectors import to_vector
from gpucoop.dialects.coop.group_types import CLUSTER, GRID
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe

Payload: TypeAlias = Any
"""What a collective takes and gives: a number, a ThreadData or a tuple of them."""
Part: TypeAlias = Number | ThreadData
"""One field of a payload."""


class Operands:
    """What a reduction or a scan combines: a number, a ThreadData, or a tuple of them."""

    def __init__(
        self,
        group: Group,
        value: Payload,
        binary_op: BinaryOp,
        dtype: DTypeLike,
        initial: Sequence[Number] = (),
    ) -> None:
        # `initial` has a number for each field, which the result must hold as well.
        self._value = value
        self.parts = parts_of(value)
        self.name = operators.builtin_operator(binary_op)
        self.types = _named_types(self.parts, dtype, self.name) or [
            fold_type(part, self.name, group, start)
            for part, start in zip_longest(self.parts, initial)
        ]
        self.operator: str | Region
        if self.name is None:
            self.operator, self.types = operators.trace_callback(binary_op, self.types, self.pack)
        else:
            self.operator = operators.ir_operator(self.name, [each.storage for each in self.types])
        self.fields = [each.storage for each in self.types]
        self.values = list(map(_operand, self.parts, self.fields))

    def unrounded_fields(self) -> list[DType]:
        """The types in which the fields are combined: a built-in operator widens half floats."""
        widens = self.name is not None
        return [
            dtypes.float32 if widens and field.is_float and field.bits < 32 else field
            for field in self.fields
        ]

    def values_as(self, fields: list[DType]) -> list[SSAValue]:
        """The IR operands, cast on to these types."""
        if fields == self.fields:
            return self.values
        return list(map(_operand, self.parts, self.fields, fields))

    def pack(self, fields: Sequence[Part]) -> Payload:
        """The fields as the author gave them: one alone, or in a tuple of the same class."""
        is_tuple = isinstance(self._value, tuple)
        return container_of(self._value).holding(list(fields)) if is_tuple else fields[0]

    def numbers(self, results: Sequence[SSAValue]) -> Payload:
        return self.pack(list(map(NumberType.loaded, self.types, results)))


def parts_of(value: Payload) -> tuple[Part, ...]:
    parts = value if isinstance(value, tuple) else (value,)
    if not parts or not all(is_number(part) or isinstance(part, ThreadData) for part in parts):
        shown = describe(parts[0] if len(parts) == 1 else parts)
        raise InvalidTypeError(
            f"a collective takes a number, a coop.ThreadData or a flat tuple of them; got {shown}"
        )
    return parts


def _named_types(
    parts: tuple[Part, ...], dtype: DTypeLike, operator: str | None
) -> list[NumberType]:
    if dtype is None:
        return []
    given = dtype if isinstance(dtype, tuple) else (dtype,) * len(parts)
    if len(given) != len(parts):
        raise InvalidValueError(f"{len(given)} dtypes for a payload of {len(parts)} fields")
    counts = operator in ("sum", "product")
    fields = map(dtypes.as_dtype, given)
    return [NumberType(dtypes.int32 if counts and each is dtypes.bool else each) for each in fields]


def _operand(part: Payload, *casts: DType) -> SSAValue:
    if isinstance(part, ThreadData):
        return to_vector([functools.reduce(cast, casts, item) for item in part])
    number: Value = functools.reduce(cast, casts, part)
    return number.ssa


def converts_exactly(number: Number, dtype: DType) -> bool:
    """Whether a number may stand for a `dtype`. Python numbers and integers may round to floats."""
    if not is_float(number):
        return dtype.is_float or bounds_of(number).fits(dtype)
    return dtype.is_float and (is_weak(number) or dtypes.promote(dtype_of(number), dtype) is dtype)


def counted(valid_items: Integer | None) -> SSAValue | None:
    if valid_items is None:
        return None
    require_integer(valid_items, "valid_items")
    fits = bounds_of(valid_items).fits(dtypes.int32)
    return cast(valid_items, dtypes.int32 if fits else dtypes.int64).ssa


def optional_name(name: object, role: str) -> StringAttr | None:
    if name is not None and not isinstance(name, str):
        raise InvalidTypeError(f"the {role} is given by its name, a string; got {describe(name)}")
    return None if name is None else StringAttr(name)


def within_a_block(group: object) -> Group:
    if (kind := collective_group(group).type.kind) in (CLUSTER, GRID):
        raise InvalidValueError(f"items move within groups up to a block; got the {kind}")
    return collective_group(group)


def items_of(given: object, role: str) -> list[Value]:
    """A thread's items, of one type."""
    items = list(given) if isinstance(given, ThreadData | list) else [given]
    if not items or not all(map(is_number, items)):
        raise InvalidTypeError(
            f"{role} must be a coop.ThreadData or numbers; got {describe(given)}"
        )
    limits.items(len(items))
    return promoted(*items)
