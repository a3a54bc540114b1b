"""Python's arithmetic on run-time numbers."""

from xdsl.dialects import arith
from xdsl.dialects import math as math_dialect
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation

from gpucoop.builder import bounds, dtypes, narrowing
from gpucoop.builder.promotion import (
    PYTHON_FLOAT,
    WIDE_INTEGER,
    NumberType,
    as_floats,
    as_python_integer,
    as_value,
    common_type,
    converted,
    float32_variant_of,
    keeping_uint32,
    promoted,
    promoted_for_arithmetic,
    require_exact,
)
from gpucoop.builder.reporting import check_operand
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import (
    Number,
    Value,
    WideInteger,
    apply,
    bounds_of,
    cast,
    dtype_of,
    is_float,
    is_weak,
    known_integer,
    truth,
)
from gpucoop.dialects import kernel
from gpucoop.errors import InvalidTypeError, InvalidValueError

_CONTRACT = arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])


def compute(op_type: type[Operation], *operands: Value, **properties: Attribute) -> Value:
    """Emit an op on promoted operands. The result has their type, or one in which it fits."""
    dtype = operands[-1].dtype
    if not operands[-1].is_weak:
        return NumberType.of(operands[-1]).wrap(apply(op_type, dtype, *operands, **properties))
    if not dtype.is_float:
        type_ = _result_type(op_type, *operands)
        wide = (cast(each, type_.dtype) for each in operands)
        return type_.wrap(apply(op_type, type_.dtype, *wide))
    result = PYTHON_FLOAT.wrap(apply(op_type, dtype, *operands, **properties))

    def emit_float32() -> Value:
        narrow = (cast(each, dtypes.float32) if each.is_weak else each for each in operands)
        return apply(op_type, dtypes.float32, *narrow, **properties)

    variants = [float32_variant_of(each) for each in operands if each.is_weak]
    result.in_float32 = narrowing.of_result(op_type, variants, emit_float32)
    return result


def compute_on_floats(op_type: type[Operation], *numbers: Number) -> Value:
    return compute(op_type, *as_floats(*numbers))


def _result_type(op_type: type[Operation], *operands: Value) -> NumberType:
    """The result type of an op on promoted integers."""
    own = NumberType.of(operands[0])
    return own.holding(bounds.of_result(op_type, *map(bounds_of, operands))) if own.is_weak else own


def _binary(
    integer_op: type[Operation], float_op: type[Operation], left: Number, right: Number
) -> Value:
    a, b = promoted_for_arithmetic(*keeping_uint32(left, right))
    if a.dtype.is_float:
        return compute(float_op, a, b, fastmath=_CONTRACT)
    return compute(integer_op, a, b)


def add(left: Number, right: Number) -> Value:
    # A fold that calls back `lambda total, item: total + item` shows no more than this of a total.
    if type(left) is int and left == 0 and dtype_of(right) is not dtypes.uint32:
        left = WideInteger(0) if current_tracer().is_users and not is_weak(right) else 0
    return _binary(arith.AddiOp, arith.AddfOp, left, right)


def subtract(left: Number, right: Number) -> Value:
    difference = _binary(arith.SubiOp, arith.SubfOp, left, right)
    if difference.is_weak or not difference.is_wide:
        return difference
    signed = WIDE_INTEGER.wrap(cast(difference, dtypes.int64))
    check_operand((signed < 0) == (as_value(left) < right), "no int64 equals ", left, " - ", right)
    return signed


def negate(value: Value) -> Value:
    return compute(arith.NegfOp, value) if value.dtype.is_float else 0 - value


def multiply(left: Number, right: Number) -> Value:
    return _binary(arith.MuliOp, arith.MulfOp, left, right)


def divide(left: Number, right: Number) -> Value:
    return compute_on_floats(arith.DivfOp, left, right)


def floor_divide(left: Number, right: Number) -> Value:
    a, b = promoted_for_arithmetic(left, right)
    if a.dtype.is_float:
        return _floor_divide_floats(a, b)
    if (bits := _exact_log2(b)) is not None:
        return a >> bits
    return compute(arith.FloorDivSIOp if a.dtype.is_signed else arith.DivUIOp, a, _divisor(b))


def _floor_divide_floats(a: Value, b: Value) -> Value:
    """Python's `//` of floats: divide what the remainder leaves, and round a tie down."""
    if a.dtype.bits < 32:
        return cast(cast(a, dtypes.float32) // cast(b, dtypes.float32), a.dtype)
    remainder, plain = compute_on_floats(kernel.RemainderOp, a, b), a / b
    quotient = (a - remainder) / b
    quotient = select(_has_wrong_sign(remainder, b), quotient - 1, quotient)
    whole = compute_on_floats(math_dialect.FloorOp, quotient)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    return select(b == 0, plain, select(quotient == 0, _copysign(quotient, plain), whole))


def modulo(left: Number, right: Number) -> Value:
    a, b = promoted_for_arithmetic(left, right)
    if a.dtype.is_float:
        remainder = compute_on_floats(kernel.RemainderOp, a, b)
        return _with_sign_of(select(remainder == 0, _copysign(remainder, b), remainder), b)
    if (bits := _exact_log2(b)) is not None:
        return a & (1 << bits) - 1
    if not a.dtype.is_signed:
        return compute(arith.RemUIOp, a, _divisor(b))
    remainder = apply(arith.RemSIOp, a.dtype, a, _divisor(b))
    return _result_type(arith.RemSIOp, a, b).wrap(_with_sign_of(remainder, cast(b, b.dtype)))


def _copysign(magnitude: Value, sign: Value) -> Value:
    return compute_on_floats(math_dialect.CopySignOp, magnitude, sign)


def _with_sign_of(remainder: Value, divisor: Value) -> Value:
    return select(_has_wrong_sign(remainder, divisor), remainder + divisor, remainder)


def _has_wrong_sign(remainder: Value, divisor: Value) -> Value:
    return (remainder != 0) & ((remainder < 0) != (divisor < 0))


def _exact_log2(divisor: Value) -> int | None:
    known = known_integer(divisor)
    if known == 0:
        raise InvalidValueError("integer division by zero")
    return known.bit_length() - 1 if known and known > 0 and known.bit_count() == 1 else None


def _divisor(divisor: Value) -> Value:
    if known_integer(divisor) is None and bounds_of(divisor).holds(0):
        check_operand(divisor != 0, "integer division by zero")
    return divisor


def _require_not_negative(number: Number, rule: str) -> None:
    if (known := known_integer(number)) is not None and known < 0:
        raise InvalidValueError(f"{rule}; got {known}")
    if known is None and bounds_of(number).low < 0:
        check_operand(as_value(number) >= 0, f"{rule}; got ", number)


def power(base: Number, exponent: Number) -> Value:
    a, b = promoted_for_arithmetic(base, exponent)
    known = known_integer(exponent)
    if known is not None and (0 <= known <= 4 or (known > 0 and not a.dtype.is_float)):
        return _repeated_product(a, known)
    if a.dtype.is_float:
        return compute(math_dialect.PowFOp, a, b)
    _require_not_negative(exponent, "an integer cannot be raised to a negative power")
    if is_weak(base):  # The type of the exponent must not make a Python integer wrap.
        a, b = promoted_for_arithmetic(base, as_python_integer(exponent))
    return compute(math_dialect.IPowIOp, a, b)


def _repeated_product(base: Value, count: int) -> Value:
    if count < 2:
        return base if count else converted(1, NumberType.of(base))
    half = _repeated_product(base, count // 2)
    return half * half * base if count % 2 else half * half


def _require_integers(symbol: str, *numbers: Number) -> None:
    for number in filter(is_float, numbers):
        raise InvalidTypeError(f"{symbol} needs integers; got {dtype_of(number)}")


def _bitwise(symbol: str, op_type: type[Operation], left: Number, right: Number) -> Value:
    _require_integers(symbol, left, right)
    return compute(op_type, *promoted(*keeping_uint32(left, right)))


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


def _shift(symbol: str, left: Number, count: Number) -> Value:
    """Emit a shift, in the type of `left` alone. A count that is too large shifts every bit out."""
    _require_integers(symbol, left, count)
    (a,) = promoted_for_arithmetic(left)
    keeps_sign = symbol == ">>" and a.dtype.is_signed
    op_type = arith.ShLIOp if symbol == "<<" else arith.ShRSIOp if keeps_sign else arith.ShRUIOp
    type_ = NumberType.of(a)
    if a.is_weak:
        _require_not_negative(count, "a shift count cannot be negative")
        type_ = type_.holding(bounds.of_result(op_type, bounds_of(a), bounds_of(count)))
    a, bits = cast(a, type_.dtype), type_.dtype.bits
    if known_integer(count) in range(bits):
        return type_.wrap(apply(op_type, a.dtype, a, cast(count, a.dtype)))
    (count,) = promoted_for_arithmetic(count)
    fits = count.view(dtypes.integer(count.dtype.bits, signed=False)) < bits
    shifted = apply(op_type, a.dtype, a, select(fits, cast(count, a.dtype), bits - 1))
    return type_.wrap(shifted if keeps_sign else select(fits, shifted, 0))


def select(condition: Number, if_true: Number, if_false: Number) -> Value:
    """One of two numbers that are both already computed, chosen without a branch."""
    type_, condition = common_type(if_true, if_false), truth(condition)
    a, b = converted(if_true, type_), converted(if_false, type_)
    if not isinstance(condition, Value):
        return a if condition else b
    if type_ != PYTHON_FLOAT:
        return type_.wrap(apply(arith.SelectOp, type_.dtype, condition, a, b))
    require_exact(if_true, condition)
    require_exact(if_false, ~condition)
    return compute(arith.SelectOp, condition, a, b)
