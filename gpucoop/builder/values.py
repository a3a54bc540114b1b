"""Run-time numbers, constants and casts."""

import math
import numbers
import sys
from collections.abc import Callable
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Attribute, Operation, SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.bounds import ANY, Bounds
from gpucoop.builder.dtypes import DType, DTypeLike
from gpucoop.builder.introspection.packages import runs_users_code
from gpucoop.builder.introspection.running_totals import is_running_result
from gpucoop.builder.tracer import current_tracer, emit_plain
from gpucoop.dialects.types import constant_integer
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe

_Method: TypeAlias = Callable[["Value", object], "Value"]

OPERATORS: dict[str, Callable[..., "Value"]] = {}
"""The function behind each operator of `Value`, as `value_operators.py` enters it."""

_INDEX = IndexType()
_UNKNOWN_EXPONENT = 64
"""Large enough that two unknown numbers are never multiplied or divided in float32."""


def _operator(name: str, *, reflected: bool = False) -> _Method:
    def method(self: "Value", other: object) -> "Value":
        if not is_number(other):
            return NotImplemented  # type: ignore[no-any-return]
        if type(other) is int and not self.is_weak:
            other = _as_written(other, sys._getframe(1), is_left=reflected)
        function = OPERATORS[name]
        return function(other, self) if reflected else function(self, other)

    return method


def _as_written(integer: int, caller: FrameType, *, is_left: bool) -> int:
    """Mark the integer if it starts a running total in plain Python, which no front end walks."""
    is_total = runs_users_code(caller) and is_running_result(integer, caller, is_left=is_left)
    return WideInteger(integer) if is_total else integer


def _both_ways(name: str) -> tuple[_Method, _Method]:
    return _operator(name), _operator(name, reflected=True)


class Float32Variant(NamedTuple):
    """How to get a Python float as a float32, and what is known about the result."""

    emit: Callable[[], "Value"]
    roundings: int = 1
    """A bound on the roundings that it has been through. With none it is exact."""
    exponent: int = _UNKNOWN_EXPONENT
    """A bound on its binary exponent: unless it is zero, its size is within 2 ** ±exponent."""
    is_not_negative: bool = False
    is_coarse: bool = False
    """Whether it is a scaled integer of up to 16 bits, as in `pixel / 255 - 0.5`.

    A sum with it may cancel, but the error stays far below the gap between two of its values.
    """


@numbers.Number.register
class Value:
    """A number that is known only when the kernel runs.

    A typed value, such as an array's item or a cast, computes as a NumPy scalar does. A weak one
    stands for a Python `int` or `float`, and `promotion.py` has the rules for it.
    """

    __slots__ = ("bounds", "dtype", "in_float32", "is_weak", "is_wide", "ssa")
    __array_ufunc__ = None  # Makes NumPy's scalars leave their operators to ours.

    def __init__(
        self,
        ssa: SSAValue,
        dtype: DType,
        is_weak: bool = False,
        bounds: Bounds | None = None,
        is_wide: bool = False,
    ) -> None:
        self.ssa = ssa
        self.dtype = dtype
        self.is_weak = is_weak
        self.bounds = bounds
        """The range of a Python integer, if more is known than its dtype says."""
        self.is_wide = is_wide
        """Whether it is a Python integer that adopts no item's type, as `int(x)` or a total is."""
        self.in_float32: Float32Variant | None = None
        """For a Python float, how to work it out in float32, if that is accurate."""

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("modulo")
    __pow__, __rpow__ = _both_ways("power")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("shift_left")
    __rshift__, __rrshift__ = _both_ways("shift_right")
    __lt__, __gt__ = _both_ways("less")
    __le__, __ge__ = _both_ways("less_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]

    def __neg__(self) -> "Value":
        return OPERATORS["negate"](self)

    def __pos__(self) -> "Value":
        return self

    def __invert__(self) -> "Value":
        if self.dtype.is_float:
            raise InvalidTypeError(f"~ needs an integer; got {self.dtype}")
        return self ^ (-1 if self.is_weak else constant(-1, self.dtype))

    def __abs__(self) -> "Value":
        return OPERATORS["abs"](self)

    def __divmod__(self, other: "Number") -> tuple["Value", "Value"]:
        return self // other, self % other

    def __rdivmod__(self, other: "Number") -> tuple["Value", "Value"]:
        return other // self, other % self

    def astype(self, dtype: DTypeLike) -> "Value":
        return cast(self, dtypes.as_dtype(dtype))

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits, read as another type of the same width."""
        target = dtypes.as_dtype(dtype)
        if target.bits != self.dtype.bits:
            raise InvalidTypeError(f"a view keeps the width; got {self.dtype} as {target}")
        if target.ir_type == self.dtype.ir_type:
            return Value(self.ssa, target)
        return apply(arith.BitcastOp, target, self)

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError(
            "plain Python, here or in something called from here, branches on a run-time value; "
            "if the code is yours, decorate this function with @gp.func (which needs its source), "
            "or use gp.cond or gp.select"
        )

    def __index__(self) -> NoReturn:
        raise InvalidTypeError(
            "this must be known when compiling, and is a run-time value; use a gp.Const "
            "parameter, or loop over gp.unroll(...) in place of range(...)"
        )

    def __hash__(self) -> int:
        return self.__index__()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The class that `isinstance` sees: in an undecorated helper, that of the number."""
        return class_of(self) if runs_users_code(sys._getframe(1)) else Value

    def __str__(self) -> NoReturn:
        raise InvalidTypeError("to show a run-time value, pass it to print, or use an f-string")

    def __repr__(self) -> str:
        return f"<run-time {self.dtype}>"


Number: TypeAlias = Value | float | np.generic
Integer: TypeAlias = Value | int
"""A count, an index or a size, which may be known when compiling."""
Condition: TypeAlias = Value | bool


class WideInteger(int):
    """A Python integer that computes in 64 bits and adopts no item's type, as a total's 0 must."""


def class_of(value: Value) -> type:
    """The Python or NumPy class of the number that the value stands for."""
    if value.dtype is dtypes.bool:
        return bool
    if value.is_weak or value.is_wide:
        return float if value.dtype.is_float else int
    return value.dtype.dtype.type


def is_number(candidate: object) -> bool:
    return isinstance(candidate, Value) or dtypes.is_host_number(candidate)


def is_weak(number: Number) -> bool:
    """Whether this is a Python number, or stands for one. An `np.float64` has a type."""
    return number.is_weak if isinstance(number, Value) else not isinstance(number, np.generic)


def is_wide(number: Number) -> bool:
    """Whether this is a Python integer that never takes the type of a typed one."""
    return number.is_wide if isinstance(number, Value) else isinstance(number, WideInteger)


def dtype_of(number: Number) -> DType:
    """The type of a number when it stands alone."""
    if isinstance(number, Value):
        return number.dtype
    if isinstance(number, int | float):
        dtype = dtypes.of_literal(number)
        return dtypes.int64 if dtype is dtypes.int32 and isinstance(number, WideInteger) else dtype
    if not is_number(number):
        raise InvalidTypeError(
            f"expected a number; got {describe(number)}{getattr(number, 'advice', '')}"
        )
    return dtypes.as_dtype(number.dtype)


def is_float(number: Number) -> bool:
    return not isinstance(number, int) and dtype_of(number).is_float


def bounds_of(integer: Number) -> Bounds:
    """The range of an integer. That of a typed value is its type's, even if it is a constant."""
    if isinstance(integer, int):
        return Bounds(int(integer), int(integer))
    return getattr(integer, "bounds", None) or Bounds.of(dtype_of(integer))


def constant(number: float, dtype: DType) -> Value:
    """A constant. Integers wrap, and floats round or saturate, as in a run-time cast."""
    if dtype.is_float:
        with np.errstate(over="ignore"):
            rounded = float(dtype.dtype.type(float(number)))
        attribute = FloatAttr(rounded, dtype.ir_type)  # type: ignore[call-overload]
        return apply(arith.ConstantOp, dtype, value=attribute)
    if dtype is dtypes.bool:
        number = bool(number)
    elif isinstance(number, float):
        number = 0 if math.isnan(number) else min(max(number, dtype.lowest), dtype.highest)
    return Value(_integer(int(number), dtype.bits), dtype)


def _integer(number: int, bits: int | None) -> SSAValue:
    """An integer constant of so many bits, or without a width an `index`."""

    def make() -> Operation:
        value = _integer_attribute(number, bits)
        return arith.ConstantOp.create(result_types=[value.type], properties={"value": value})

    return current_tracer().constant((number, bits), make)


@lru_cache(maxsize=4096)
def _integer_attribute(number: int, bits: int | None) -> IntegerAttr[Any]:
    # Cached, since xDSL takes longer to verify one than to make its op.
    return IntegerAttr(number, bits, truncate_bits=True) if bits else IntegerAttr(number, _INDEX)


def known_integer(number: Number) -> int | None:
    """The value of an integer that is known when compiling."""
    if isinstance(number, int | np.integer):
        return int(number)
    if not isinstance(number, Value) or (bits := constant_integer(number.ssa)) is None:
        return None
    return (bits - number.dtype.lowest) % (1 << number.dtype.bits) + number.dtype.lowest


def apply(
    op_type: type[Operation], dtype: DType, *operands: Value, **properties: Attribute
) -> Value:
    """Emit an op with one result of the given type."""
    op = emit_plain(op_type, [each.ssa for each in operands], [dtype.ir_type], **properties)
    return Value(op.results[0], dtype)


def cast(number: Number, dtype: DType) -> Value:
    """The number as a typed value."""
    if not isinstance(number, Value):
        return constant(float(number) if is_float(number) else int(number), dtype)
    source = number.dtype
    if source.ir_type == dtype.ir_type:
        is_typed = source is dtype and not (number.is_weak or number.is_wide)
        return number if is_typed else Value(number.ssa, dtype)
    if dtype is dtypes.bool:
        return number != 0
    if number.in_float32 and dtype.is_float:
        return cast(number.in_float32.emit(), dtype)
    if source.is_float and dtype.is_float and source.bits == dtype.bits:
        return cast(cast(number, dtypes.float32), dtype)
    return apply(_conversion(source, dtype), dtype, number)


def _conversion(source: DType, target: DType) -> type[Operation]:
    if source.is_float and target.is_float:
        return arith.ExtFOp if target.bits > source.bits else arith.TruncFOp
    if source.is_float:
        return arith.FPToSIOp if target.is_signed else arith.FPToUIOp
    if target.is_float:
        return arith.SIToFPOp if source.is_signed else arith.UIToFPOp
    if target.bits < source.bits:
        return arith.TruncIOp
    return arith.ExtSIOp if source.is_signed else arith.ExtUIOp


def truth(condition: object) -> Condition:
    return cast(condition, dtypes.bool) if isinstance(condition, Value) else bool(condition)


def require_integer(number: Any, role: str) -> DType:
    if not is_number(number) or (dtype := dtype_of(number)).is_float or dtype is dtypes.bool:
        raise InvalidTypeError(f"{role} must be an integer; got {describe(number)}")
    return dtype


def require_positive_constant(number: Any, role: str) -> int:
    require_integer(number, role)
    known = known_integer(number)
    if known is None:
        raise InvalidTypeError(f"{role} must be known when compiling; got a run-time value")
    if known < 1:
        raise InvalidValueError(f"{role} must be positive; got {known}")
    return known


def from_index(index: SSAValue, dtype: DType = dtypes.int64, bounds: Bounds = ANY) -> Value:
    """An `index` of the IR as a Python integer. The caller knows that it lies within the bounds."""
    op = emit_plain(arith.IndexCastOp, [index], [dtype.ir_type])
    return Value(op.results[0], dtype, True, bounds)


def number_of(scalar: SSAValue) -> Value:
    """Wrap a scalar of the IR as a number. Its integers are read as signed."""
    is_index = isinstance(scalar.type, IndexType)
    return from_index(scalar) if is_index else Value(scalar, dtypes.from_ir(scalar.type))


def to_index(number: Number) -> SSAValue:
    if not isinstance(number, Value):
        return _integer(int(number), None)
    if not number.dtype.is_signed:
        number = cast(number, dtypes.int64)
    if isinstance(origin := number.ssa.owner, arith.IndexCastOp):
        return origin.input
    return emit_plain(arith.IndexCastOp, [number.ssa], [_INDEX]).results[0]
