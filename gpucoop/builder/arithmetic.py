"""Python's operators on run-time numbers."""

from typing import Any

from xdsl.dialects import arith
from xdsl.dialects import math as math_dialect
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation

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
_INTEGER_PREDICATES = {
    name: IntegerAttr(number, 64) for number, name in enumerate(arith.CMPI_COMPARISON_OPERATIONS)
}


def promoted(*numbers: Number, at_least: DType | None = None) -> list[Value]:
    """The numbers, cast to their common type. Bools become `at_least`, if that is given.

    Python floats among themselves stay weak: `1 - alpha` has lost nothing when it meets its data.
    """
    dtype = common_dtype(*numbers)
    if at_least and (dtype is dtypes.bool or (at_least.is_float and not dtype.is_float)):
        dtype = at_least
    if dtype.is_float and all(map(is_weak, numbers)):
        full = dtypes.float64
        return [Value(cast(number, full).ssa, full, is_weak=True) for number in numbers]
    return [cast(number, dtype) for number in numbers]


def _binary(
    integer_op: type[Operation], float_op: type[Operation], left: Number, right: Number
) -> Value:
    a, b = promoted(left, right, at_least=dtypes.int32)
    if a.dtype.is_float:
        return compute(float_op, a, b, fastmath=_CONTRACT)
    return compute(integer_op, a, b)


def compute(op_type: type[Operation], *operands: Value, **properties: Attribute) -> Value:
    """Emit an op whose result is of the type of its last operand, and as weak."""
    result = apply(op_type, operands[-1].dtype, *operands, **properties)
    result.is_weak = operands[-1].is_weak
    return result


def add(left: Number, right: Number) -> Value:
    return _binary(arith.AddiOp, arith.AddfOp, left, right)


def subtract(left: Number, right: Number) -> Value:
    return _binary(arith.SubiOp, arith.SubfOp, left, right)


def multiply(left: Number, right: Number) -> Value:
    return _binary(arith.MuliOp, arith.MulfOp, left, right)


def divide(left: Number, right: Number) -> Value:
    return compute(arith.DivfOp, *promoted(left, right, at_least=dtypes.float32))


def floor_divide(left: Number, right: Number) -> Value:
    a, b = promoted(left, right, at_least=dtypes.int32)
    if a.dtype.is_float:
        return _floor_divide_floats(a, b)
    if (bits := _exact_log2(b)) is not None:
        return a >> bits
    return apply(arith.FloorDivSIOp if a.dtype.is_signed else arith.DivUIOp, a.dtype, a, b)


def _floor_divide_floats(a: Value, b: Value) -> Value:
    """What the remainder leaves divides to nearly a whole number. A tie goes down, as in Python."""
    from gpucoop.builder import math

    if a.dtype.bits < 32:
        return cast(cast(a, dtypes.float32) // cast(b, dtypes.float32), a.dtype)
    remainder, plain = math.fmod(a, b), a / b
    quotient = (a - remainder) / b
    quotient = select(_has_wrong_sign(remainder, b), quotient - 1, quotient)
    whole = math.floor(quotient)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    return select(b == 0, plain, select(quotient == 0, math.copysign(quotient, plain), whole))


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
    return select(_has_wrong_sign(remainder, b), remainder + b, remainder)


def _has_wrong_sign(remainder: Value, divisor: Value) -> Value:
    return (remainder != 0) & ((remainder < 0) != (divisor < 0))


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
        return compute(math_dialect.PowFOp, a, b)
    if known is not None:
        raise InvalidValueError(f"an integer cannot be raised to a negative power; got {known}")
    return apply(math_dialect.IPowIOp, a.dtype, a, b)


def _repeated_product(base: Value, count: int) -> Value:
    if count < 2:
        return base if count else promoted(base, 1)[1]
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
    a, b = promoted(left, right)
    if (dtype := a.dtype).is_float:
        predicate = "une" if relation == "ne" else f"o{relation}"
        return Value(emit(arith.CmpfOp(a.ssa, b.ssa, predicate)).result, dtypes.bool)
    sign = "" if relation in ("eq", "ne") else "s" if dtype.is_signed else "u"
    result = apply(arith.CmpiOp, dtypes.bool, a, b, predicate=_INTEGER_PREDICATES[sign + relation])
    # Promotion to an unsigned type would make a negative number compare as a large one.
    for number, answer in ((left, relation != "eq"), (right, relation == "ne")):
        if not dtype.is_signed and _may_be_negative(number):
            result = select(cast(number, dtype_of(number)) < 0, answer, result)
    return result


def _may_be_negative(number: Number) -> bool:
    known = known_integer(number)
    return dtype_of(number).is_signed and (known is None or known < 0)


def _counts_as_signed(number: Number) -> bool:
    """A result's type may depend on a literal's value, but not on that of a typed constant."""
    return _may_be_negative(number) if is_weak(number) else dtype_of(number).is_signed


def extreme(wants_least: bool, left: Number, right: Number) -> Value:
    """Python's `min` or `max`: the first operand, unless the second beats it."""
    is_beaten = less(right, left) if wants_least else less(left, right)
    chosen = select(is_beaten, right, left)
    is_mixed = not chosen.dtype.is_float and not chosen.dtype.is_signed
    if wants_least and is_mixed and any(map(_counts_as_signed, (left, right))):
        # The least of a signed and an unsigned number always fits the signed type.
        return chosen.view(dtypes.integer(chosen.dtype.bits, signed=True))
    return chosen


def less(left: Number, right: Number) -> Value:
    return _compare("lt", left, right)


def less_equal(left: Number, right: Number) -> Value:
    return _compare("le", left, right)


def equal(left: Number, right: Number) -> Value:
    return _compare("eq", left, right)


def not_equal(left: Number, right: Number) -> Value:
    return _compare("ne", left, right)


def ceil_divide(count: Any, size: Any) -> Any:
    """How many parts of this size cover the count. Both are Python's integers or run-time ones."""
    return (count + (size - 1)) // size


def select(condition: Number, if_true: Number, if_false: Number) -> Value:
    """One of two numbers that are both already computed, chosen without a branch."""
    a, b = promoted(if_true, if_false)
    condition = truth(condition)
    if not isinstance(condition, Value):
        return a if condition else b
    return compute(arith.SelectOp, condition, a, b)
