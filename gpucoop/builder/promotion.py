"""The type that numbers take when they meet: in an operation, in a variable or in a collective.

Typed values promote as `dtypes.promote` says. A Python float is a float64 until it meets a typed
float. A Python integer does not wrap below 64 bits: it is an int32 for as long as its bounds prove
that enough, and an int64 from then on. One that needs all 64 bits, such as `int` of a uint64, is
held as a uint64 that is wide but not weak.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes, narrowing
from gpucoop.builder.bounds import ANY, Bounds, hull
from gpucoop.builder.dtypes import DType, float32, float64, int32, int64, uint32, uint64
from gpucoop.builder.reporting import check_operand
from gpucoop.builder.values import (
    Condition,
    Float32Variant,
    Number,
    Value,
    WideInteger,
    bounds_of,
    cast,
    dtype_of,
    is_float,
    is_weak,
    is_wide,
)

_LARGEST_EXACT = 2**53
"""Beyond it, not every integer is a float64."""


@dataclass(frozen=True)
class NumberType:
    """All that is known about a run-time number when compiling."""

    dtype: DType
    is_weak: bool = False
    bounds: Bounds | None = None
    """The range of a Python integer; None for any other number."""
    is_wide: bool = False

    @classmethod
    def of(cls, number: Number) -> "NumberType":
        dtype = dtype_of(number)
        if dtype is uint64:
            return cls(dtype, is_wide=is_python(number))
        if not is_weak(number) or dtype is dtypes.bool:
            return cls(dtype)
        return cls(dtype, True, None if dtype.is_float else bounds_of(number), is_wide(number))

    @property
    def storage(self) -> DType:
        """The type that holds such a number while it is not computed with."""
        return int32 if self.bounds and self.bounds.fits(int32) else self.dtype

    def holding(self, bounds: Bounds) -> "NumberType":
        """The type of a Python integer with other bounds, which is no narrower than this one."""
        dtype = self.dtype if bounds.fits(int32) else int64
        return NumberType(dtype, True, bounds if bounds.fits(int64) else ANY, self.is_wide)

    def widened_for_loop(self) -> "NumberType":
        """This type for a variable of a loop: it takes any 32 bits, or else any 64.

        Exact bounds would grow in each iteration, and the search for its types would not end.
        """
        if self.bounds is None:
            return self
        return replace(self, dtype=int64, bounds=Bounds.of(self.storage))

    def stored(self, number: Number) -> Value:
        """The number in `storage`. It is chosen and not computed, so no integer may be rounded."""
        if self == PYTHON_FLOAT:
            require_exact(number)
        return cast(number, self.storage)

    def loaded(self, ssa: SSAValue) -> Value:
        """The number that a value of `storage` stands for."""
        return self.wrap(cast(Value(ssa, self.storage), self.dtype))

    def wrap(self, value: Value) -> Value:
        """A value of `dtype` as a number of this type. The caller knows that it is one."""
        return Value(value.ssa, self.dtype, self.is_weak, self.bounds, self.is_wide)

    def placeholder(self) -> Value:
        """A value of this type to ask `common_type` about. No op can take it."""
        return self.wrap(Value(None, self.dtype))  # type: ignore[arg-type]


PYTHON_FLOAT = NumberType(float64, True)
PYTHON_INTEGER = NumberType(int64, True, ANY)
WIDE_INTEGER = replace(PYTHON_INTEGER, is_wide=True)


def is_python(number: Number) -> bool:
    """Whether this is a Python number: a weak one, or an integer that is held as a uint64."""
    return is_weak(number) or is_wide(number)


def common_type(*numbers: Number) -> NumberType:
    weak = list(filter(is_weak, numbers))
    typed = (dtype_of(each) for each in numbers if not is_weak(each))
    dtype = reduce(dtypes.promote, typed, dtypes.bool)
    if dtype.is_float:
        return NumberType(float32 if weak and dtype.bits < 32 else dtype)
    if any(map(is_float, weak)):
        return PYTHON_FLOAT
    kinds = list(map(dtype_of, weak))
    if any(each is uint64 for each in (dtype, *kinds)):
        return NumberType(uint64, is_wide=all(map(is_python, numbers)))
    if all(_takes_type(each, dtype) for each in weak):
        return NumberType(dtype)
    widest = int64 if any(each is int64 for each in kinds) else int32
    has_item = dtype is not dtypes.bool or any(isinstance(n, Value) and n.is_wide for n in weak)
    return NumberType(widest, True, is_wide=has_item).holding(hull(*map(bounds_of, numbers)))


def _takes_type(integer: Number, dtype: DType) -> bool:
    """Whether a Python integer beside a typed value computes in its type, and so may wrap."""
    if isinstance(integer, bool):
        return True
    if dtype is dtypes.bool:
        return False
    is_literal = not isinstance(integer, Value | WideInteger)
    return (is_literal or dtype_of(integer).bits <= dtype.bits) and bounds_of(integer).fits(dtype)


def converted(number: Number, type_: NumberType) -> Value:
    """The number in that type, with all that is known about it."""
    dtype = type_.dtype
    if not type_.is_weak:
        return type_.wrap(cast(number, dtype))
    if not dtype.is_float:
        return replace(type_, bounds=bounds_of(number)).wrap(cast(number, dtype))
    if isinstance(number, Value) and number.is_weak and number.dtype is dtype:
        return number
    value = Value(cast(number, dtype).ssa, dtype, True)
    value.in_float32 = float32_variant_of(number)
    return value


def float32_variant_of(number: Number) -> Float32Variant:
    """How to get a float32 of a number that is about to be, or is, a Python float."""
    emit = partial(cast, number, float32)
    if not isinstance(number, Value):
        return narrowing.of_constant(emit, float(number))
    if not number.dtype.is_float:
        return narrowing.of_integer(emit, bounds_of(number))
    return number.in_float32 or Float32Variant(emit, roundings=int(number.dtype is float64))


def promoted(*numbers: Number) -> list[Value]:
    type_ = common_type(*numbers)
    return [converted(number, type_) for number in numbers]


def promoted_for_arithmetic(*numbers: Number) -> list[Value]:
    """The numbers in their common type, where bools count as Python integers."""
    if (type_ := common_type(*numbers)).dtype is dtypes.bool:
        type_ = NumberType(int32, True, Bounds(0, 1))
    return [converted(number, type_) for number in numbers]


def keeping_uint32(left: Number, right: Number) -> tuple[Number, Number]:
    """The operands of an operator that can wrap. A hash is a uint32 whatever integer it mixes in.

    Beside other types, a Python integer that may not fit makes the result a Python integer.
    """
    if dtype_of(left) is uint32:
        return left, _as_uint32(right)
    return (_as_uint32(left) if dtype_of(right) is uint32 else left), right


def _as_uint32(number: Number) -> Number:
    if not isinstance(number, Value) or not number.is_weak or number.is_wide or is_float(number):
        return number
    if not bounds_of(number).fits(uint32):
        check_operand(
            cast(number, uint64) <= uint32.highest,
            *("beside a uint32 an integer must be one; got ", number),
            ". Take int() of the uint32, or gp.uint32() of the integer",
        )
    return cast(number, uint32)


def as_floats(*numbers: Number) -> list[Value]:
    """The numbers in their common float type, where integers become Python floats."""
    type_ = common_type(*numbers)
    return [
        converted(number, type_ if type_.dtype.is_float else PYTHON_FLOAT) for number in numbers
    ]


def as_value(number: Number) -> Value:
    """The number as a run-time value."""
    return converted(number, NumberType.of(number))


def as_python_integer(integer: Number) -> Value:
    is_long = dtype_of(integer) is uint64
    return converted(integer, NumberType(uint64, is_wide=True) if is_long else WIDE_INTEGER)


def require_exact(number: Number, is_chosen: Condition = True) -> None:
    """Check that a float equals an integer that shares a variable with floats."""
    if not is_float(number) and bounds_of(number).magnitude > _LARGEST_EXACT:
        check_operand(
            (cast(number, float64) == number) | (is_chosen ^ True),
            *("the integer ", number, " shares a variable with a float, and no float equals it; "),
            "use an integer in place of that float",
        )
