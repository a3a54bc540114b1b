"""Python's operators on run-time numbers."""

from xdsl.dialects import arith
from xdsl.dialects import math as math_dialect
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import (
    Number,
    Value,
    apply,
    cast,
    common_dtype,
    dtype_of,
    is_weak,
    known_integer,
    truth,
)
from gpucoop.errors import InvalidTypeError, InvalidValueError

_CONTRACT = arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])


def promoted(*numbers: Number, at_least: DType | None = None) -> list[Value]:
    """The numbers, cast to their common type. Bools become `at_least`, if that is given."""
    dtype = common_dtype(*numbers)
    if at_least and (dtype is dtypes.bool or (at_least.is_float and not dtype.is_float)):
        dtype = at_least
    return [cast(number, dtype) for number in numbers]


def _operands(left: Number, right: Number, at_least: DType = dtypes.int32) -> list[Value]:
    if _stays_weak(left, right):
        return [cast(left, dtypes.float64), cast(right, dtypes.float64)]
    return promoted(left, right, at_least=at_least)


def _stays_weak(left: Number, right: Number) -> bool:
    """`1 - alpha` is as weak as the Python float `alpha`, and so loses no precision by itself."""
    return is_weak(left) and is_weak(right) and common_dtype(left, right).is_float


def _binary(
    integer_op: type[Operation], float_op: type[Operation], left: Number, right: Number
) -> Value:
    a, b = _operands(left, right)
    if not a.dtype.is_float:
        return apply(integer_op, a.dtype, a, b)
    result = apply(float_op, a.dtype, a, b, fastmath=_CONTRACT)
    result.is_weak = _stays_weak(left, right)
    return result


def add(left: Number, right: Number) -> Value:
    return _binary(arith.AddiOp, arith.AddfOp, left, right)


def subtract(left: Number, right: Number) -> Value:
    return _binary(arith.SubiOp, arith.SubfOp, left, right)


def multiply(left: Number, right: Number) -> Value:
    return _binary(arith.MuliOp, arith.MulfOp, left, right)


def divide(left: Number, right: Number) -> Value:
    a, b = _operands(left, right, at_least=dtypes.float32)
    quotient = apply(arith.DivfOp, a.dtype, a, b)
    quotient.is_weak = _stays_weak(left, right)
    return quotient


def floor_divide(left: Number, right: Number) -> Value:
    a, b = promoted(left, right, at_least=dtypes.int32)
    if a.dtype.is_float:
        # Dividing what the remainder leaves is exact enough to round to the right whole number.
        exact = apply(math_dialect.RoundEvenOp, a.dtype, (a - modulo(a, b)) / b)
        return select(b == 0, a / b, exact)
    if (bits := _exact_log2(b)) is not None:
        return a >> bits
    return apply(arith.FloorDivSIOp if a.dtype.is_signed else arith.DivUIOp, a.dtype, a, b)


def modulo(left: Number, right: Number) -> Value:
    a, b = promoted(left, right, at_least=dtypes.int32)
    if a.dtype.is_float:
        from gpucoop.builder import math

        remainder = math.fmod(a, b)
        remainder = select(remainder == 0, math.copysign(remainder, b), remainder)
    elif (bits := _exact_log2(b)) is not None:
        return a & (1 << bits) - 1
    elif not a.dtype.is_signed:
        return apply(arith.RemUIOp, a.dtype, a, b)
    else:
        remainder = apply(arith.RemSIOp, a.dtype, a, b)
    has_wrong_sign = (remainder != 0) & ((remainder < 0) != (b < 0))
    return select(has_wrong_sign, remainder + b, remainder)


def _exact_log2(divisor: Value) -> int | None:
    known = known_integer(divisor)
    if known == 0:
        raise InvalidValueError("integer division by zero")
    return known.bit_length() - 1 if known and known > 0 and known.bit_count() == 1 else None


def power(base: Number, exponent: Number) -> Value:
    a, b = promoted(base, exponent, at_least=dtypes.int32)
    known = known_integer(exponent)
    if known is not None and (0 <= known <= 4 or (known > 0 and not a.dtype.is_float)):
        return _repeated_product(a, known)
    if a.dtype.is_float:
        return apply(math_dialect.PowFOp, a.dtype, a, b)
    if known is not None:
        raise InvalidValueError(f"an integer cannot be raised to a negative power; got {known}")
    return apply(math_dialect.IPowIOp, a.dtype, a, b)


def _repeated_product(base: Value, count: int) -> Value:
    if count < 2:
        return base if count else cast(1, base.dtype)
    half = _repeated_product(base, count // 2)
    return half * half * base if count % 2 else half * half


def _integers(symbol: str, left: Number, right: Number, at_least: DType | None) -> list[Value]:
    a, b = promoted(left, right, at_least=at_least)
    if a.dtype.is_float:
        raise InvalidTypeError(f"{symbol} needs integers; got {a.dtype}")
    return [a, b]


def _bitwise(symbol: str, op_type: type[Operation], left: Number, right: Number) -> Value:
    a, b = _integers(symbol, left, right, None)
    return apply(op_type, a.dtype, a, b)


def bitwise_and(left: Number, right: Number) -> Value:
    return _bitwise("&", arith.AndIOp, left, right)


def bitwise_or(left: Number, right: Number) -> Value:
    return _bitwise("|", arith.OrIOp, left, right)


def bitwise_xor(left: Number, right: Number) -> Value:
    return _bitwise("^", arith.XOrIOp, left, right)


def shift_left(left: Number, right: Number) -> Value:
    return _shift("<<", left, right)


def shift_right(left: Number, right: Number) -> Value:
    return _shift(">>", left, right)


def _shift(symbol: str, left: Number, right: Number) -> Value:
    """Shift as NumPy does: a count that is negative or too large shifts every bit out."""
    a, count = _integers(symbol, left, right, dtypes.int32)
    if not is_weak(left) and dtype_of(left) is not dtypes.bool:
        a = cast(left, dtype_of(left))  # The type of the count must not change the sign bit.
    bits, keeps_sign = a.dtype.bits, symbol == ">>" and a.dtype.is_signed
    op_type = arith.ShLIOp if symbol == "<<" else arith.ShRSIOp if keeps_sign else arith.ShRUIOp
    if known_integer(right) in range(bits):
        return apply(op_type, a.dtype, a, cast(right, a.dtype))
    fits = count.view(dtypes.integer(count.dtype.bits, signed=False)) < bits
    shifted = apply(op_type, a.dtype, a, select(fits, cast(count, a.dtype), bits - 1))
    return shifted if keeps_sign else select(fits, shifted, 0)


def _compare(relation: str, left: Number, right: Number) -> Value:
    dtype = common_dtype(left, right)
    if dtype.is_float:
        a, b = cast(left, dtype), cast(right, dtype)
        predicate = "une" if relation == "ne" else f"o{relation}"
        return Value(emit(arith.CmpfOp(a.ssa, b.ssa, predicate)).result, dtypes.bool)
    a, b = cast(left, dtype), cast(right, dtype)
    sign = "" if relation in ("eq", "ne") else "s" if dtype.is_signed else "u"
    result = Value(emit(arith.CmpiOp(a.ssa, b.ssa, sign + relation)).result, dtypes.bool)
    # Promotion to an unsigned type would make a negative number compare as a large one.
    for number, answer in ((left, relation != "eq"), (right, relation == "ne")):
        if not dtype.is_signed and _may_be_negative(number):
            result = select(cast(number, dtype_of(number)) < 0, answer, result)
    return result


def _may_be_negative(number: Number) -> bool:
    known = known_integer(number)
    return dtype_of(number).is_signed and (known is None or known < 0)


def less(left: Number, right: Number) -> Value:
    return _compare("lt", left, right)


def less_equal(left: Number, right: Number) -> Value:
    return _compare("le", left, right)


def equal(left: Number, right: Number) -> Value:
    return _compare("eq", left, right)


def not_equal(left: Number, right: Number) -> Value:
    return _compare("ne", left, right)


def select(condition: Number, if_true: Number, if_false: Number) -> Value:
    """One of two numbers that are both already computed, chosen without a branch."""
    a, b = promoted(if_true, if_false)
    condition = truth(condition)
    if not isinstance(condition, Value):
        return a if condition else b
    return apply(arith.SelectOp, a.dtype, condition, a, b)
