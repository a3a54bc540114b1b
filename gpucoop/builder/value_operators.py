"""Connects the operators of `Value`, and calls of a `DType`, to the functions that emit their ops.

Those functions are written with both classes, which therefore cannot import them. A trace needs
this module to be loaded: `arrays.py` sees to that for the tracers that take arguments, and
`passes/rewriting.py` for those of passes.
"""

from gpucoop.builder import arithmetic, comparisons, math, values
from gpucoop.builder.dtypes import DType

DType.emit_cast = values.cast
values.OPERATORS.update(
    add=arithmetic.add,
    subtract=arithmetic.subtract,
    multiply=arithmetic.multiply,
    divide=arithmetic.divide,
    floor_divide=arithmetic.floor_divide,
    modulo=arithmetic.modulo,
    power=arithmetic.power,
    negate=arithmetic.negate,
    bitwise_and=arithmetic.bitwise_and,
    bitwise_or=arithmetic.bitwise_or,
    bitwise_xor=arithmetic.bitwise_xor,
    shift_left=arithmetic.shift_left,
    shift_right=arithmetic.shift_right,
    less=comparisons.less,
    less_equal=comparisons.less_equal,
    equal=comparisons.equal,
    not_equal=comparisons.not_equal,
    abs=math.abs,
)
