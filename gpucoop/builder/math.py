"""`gp.math`: common functions of run-time numbers, with NumPy's names and special cases."""

import math as host_math
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects import math as ops
from xdsl.ir import Operation

from gpucoop.builder.arithmetic import compute, compute_on_floats
from gpucoop.builder.bounds import Bounds
from gpucoop.builder.comparisons import extreme
from gpucoop.builder.promotion import NumberType, as_value, promoted
from gpucoop.builder.reporting import check_operand
from gpucoop.builder.values import (
    Number,
    Value,
    apply,
    bounds_of,
    is_float,
    is_weak,
    require_integer,
)
from gpucoop.dialects import kernel
from gpucoop.errors import InvalidTypeError

__all__ = [
    "abs",
    "ceil",
    "clz",
    "copysign",
    "cos",
    "e",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "fma",
    "fmax",
    "fmin",
    "fmod",
    "inf",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log2",
    "log10",
    "maximum",
    "minimum",
    "nan",
    "pi",
    "popcount",
    "pow",
    "rint",
    "rsqrt",
    "sin",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]

e, inf, nan, pi = host_math.e, host_math.inf, host_math.nan, host_math.pi


def _unary(op_type: type[Operation]) -> Callable[[Number], Value]:
    return lambda x: compute_on_floats(op_type, x)


def _rounding(op_type: type[Operation]) -> Callable[[Number], Value]:
    return lambda x: compute_on_floats(op_type, x) if is_float(x) else as_value(x)


def _extremum(
    of_floats: type[Operation], of_signed: type[Operation], of_unsigned: type[Operation]
) -> Callable[[Number, Number], Value]:
    def function(x: Number, y: Number) -> Value:
        a, b = promoted(x, y)
        if a.dtype.is_float or a.dtype.is_signed:
            return compute(of_floats if a.dtype.is_float else of_signed, a, b)
        if any(bounds_of(each).low < 0 for each in (x, y)):
            return extreme(of_signed is arith.MinSIOp, x, y)
        return compute(of_unsigned, a, b)

    return function


sqrt, rsqrt = _unary(ops.SqrtOp), _unary(ops.RsqrtOp)
exp, exp2, expm1 = _unary(ops.ExpOp), _unary(ops.Exp2Op), _unary(ops.ExpM1Op)
log, log2 = _unary(ops.LogOp), _unary(ops.Log2Op)
log10, log1p = _unary(ops.Log10Op), _unary(ops.Log1pOp)
sin, cos, tan = _unary(ops.SinOp), _unary(ops.CosOp), _unary(ops.TanOp)
tanh, erf = _unary(ops.TanhOp), _unary(ops.ErfOp)
floor, ceil = _rounding(ops.FloorOp), _rounding(ops.CeilOp)
trunc, rint = _rounding(ops.TruncOp), _rounding(ops.RoundEvenOp)
minimum = _extremum(arith.MinimumfOp, arith.MinSIOp, arith.MinUIOp)
maximum = _extremum(arith.MaximumfOp, arith.MaxSIOp, arith.MaxUIOp)
fmin = _extremum(arith.MinnumfOp, arith.MinSIOp, arith.MinUIOp)
fmax = _extremum(arith.MaxnumfOp, arith.MaxSIOp, arith.MaxUIOp)


def abs(x: Number) -> Value:
    (value,) = promoted(x)
    if value.dtype.is_float:
        return compute(ops.AbsFOp, value)
    return compute(ops.AbsIOp, value) if value.dtype.is_signed else value


def pow(x: Number, y: Number) -> Value:
    return compute_on_floats(ops.PowFOp, x, y)


def fma(x: Number, y: Number, z: Number) -> Value:
    """`x * y + z`, rounded once."""
    return compute_on_floats(ops.FmaOp, x, y, z)


def fmod(x: Number, y: Number) -> Value:
    """The exact remainder of `x / y`, with the sign of `x`."""
    return compute_on_floats(kernel.RemainderOp, x, y)


def copysign(x: Number, y: Number) -> Value:
    return compute_on_floats(ops.CopySignOp, x, y)


def isnan(x: Number) -> Value:
    (value,) = promoted(x)
    return value != value


def isinf(x: Number) -> Value:
    return abs(x) == inf


def isfinite(x: Number) -> Value:
    return abs(x) < inf


def popcount(x: Number) -> Value:
    """The number of bits that are set."""
    dtype, x = require_integer(x, "popcount's operand"), as_value(x)
    count = apply(ops.CtPopOp, dtype, x)
    if not x.is_weak:
        return count
    if bounds_of(x).low < 0:
        check_operand(x >= 0, "a negative Python integer has no last bit to count; got ", x)
    return NumberType.of(x).holding(Bounds(0, 64)).wrap(count)


def clz(x: Number) -> Value:
    """The number of leading zero bits."""
    dtype = require_integer(x, "clz's operand")
    if is_weak(x):
        raise InvalidTypeError(
            "a Python integer has no width; give clz a cast, such as gp.int32(x)"
        )
    return apply(ops.CountLeadingZerosOp, dtype, as_value(x))


def clamp(number: Number, least: Number, most: Number) -> Value:
    return minimum(maximum(number, least), most)
