"""Functions of float32 as one or two instructions of the special-function unit."""

import math as host_math
from decimal import Decimal
from functools import partial

from gpucoop.builder import math
from gpucoop.builder.instructions import approximate
from gpucoop.builder.values import Value
from gpucoop.providers.math.floats import interpolant, polynomial

exp2, log2 = partial(approximate, "ex2"), partial(approximate, "lg2")
sqrt, rsqrt = partial(approximate, "sqrt"), partial(approximate, "rsqrt")
sin, cos, tanh = (partial(approximate, name) for name in ("sin", "cos", "tanh"))

_ERF_IS_ONE = 3.0


def divide(a: Value, b: Value) -> Value:
    return a * approximate("rcp", b)


def exp(x: Value) -> Value:
    return exp2(x * host_math.log2(host_math.e))


def log(x: Value) -> Value:
    return log2(x) * host_math.log(2)


def log10(x: Value) -> Value:
    return log2(x) * host_math.log10(2)


def tan(x: Value) -> Value:
    return divide(sin(x), cos(x))


def erf(x: Value) -> Value:
    """`atanh(erf(x)) / x` is nearly a line in the square of x."""
    fit = interpolant(_stretch, 0, _ERF_IS_ONE**2, 4)
    return tanh(x * polynomial(math.minimum(x * x, _ERF_IS_ONE**2), fit))


def _stretch(square: Decimal) -> Decimal:
    return Decimal(host_math.atanh(host_math.erf(x := host_math.sqrt(square))) / x)
