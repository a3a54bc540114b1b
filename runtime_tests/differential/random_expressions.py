"""Random expressions whose values the manual fixes to the last bit.

A form is source text with `{holes}`. The simplest choice of a table is first, for shrinking.
"""

import re
from dataclasses import dataclass, field, replace

from hypothesis import strategies as st

INTEGER_TYPES = [f"{sign}int{bits}" for bits in (32, 8, 16, 64) for sign in ("", "u")]
FLOAT_TYPES = ["float32", "float16", "bfloat16", "float64"]
TYPES = {"integer": INTEGER_TYPES, "floating": FLOAT_TYPES, "truth": ["bool"]}

WORDS = {
    "integer_type": INTEGER_TYPES,
    "wide_type": ["int64", "int64", "uint64", "int32", "uint32"],
    "float_type": FLOAT_TYPES,
    "type": [*INTEGER_TYPES, *FLOAT_TYPES],
    "operator": ["+", "-", "*", "&", "|", "^"],
    "division": ["//", "%"],
    "shift": ["<<", ">>"],
    "sum": ["+", "-"],
    "relation": ["<", "<=", ">", ">=", "==", "!="],
    "logic": ["and", "or"],
    "rounding": ["floor", "ceil", "trunc", "rint"],
    "extreme": ["min", "max"],
    "math_extreme": ["minimum", "maximum", "fmin", "fmax"],
    "small": [1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 33, 63, 64, 100, 127, 128, 255, 256, 1000],
    "large": [65535, 65536, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**40 + 1, 2**63 - 1, 2**63],
    "negative": [-1, -2, -7, -8, -128, -129, -(2**15), -(2**31), -(2**31) - 1, -(2**63)],
    # Every float type holds these, if not exactly.
    "real": [1.0, 0.0, -0.0, 0.5, 0.1, -1.5, 2.5, 3.0, 1e-3, 255.5, "gp.math.inf", "gp.math.nan"],
}

# A literal always stands beside a run-time number, or else Python would do the arithmetic.
# What may be a run-time Python number is cast at once.
FORMS = {
    "whole": ["{small}", "{small}", "{negative}", "{large}"],
    "number": ["{integer}", "{floating}"],
    "condition": ["{truth}", "{truth}", "{truth}", "{number}"],
    "divisor": ["{whole}", "({integer} | 1)", "({integer} or {small})"],
    "count": ["{small}", "0", "({integer} & 7)", "({integer} % 70)", "{integer}"],
    "float_operand": ["{floating}", "{floating}", "{real}", "{small}", "{integer}"],
    "integer": [
        "({integer} {operator} {integer})",
        "({integer} {operator} {integer})",
        "gp.{wide_type}({integer} {operator} {whole})",
        "gp.{wide_type}({whole} {operator} {integer})",
        "({integer} {operator} {truth})",
        "gp.{wide_type}({truth} {sum} {truth})",
        "gp.{wide_type}({integer} {division} {divisor})",
        "gp.{wide_type}({integer} {division} {divisor})",
        "gp.{wide_type}({whole} {division} ({integer} | 1))",
        "({integer} {shift} {count})",
        "({integer} {shift} {count})",
        "gp.{wide_type}({small} {shift} ({integer} % 70))",
        "({integer} ** 3)",
        "({integer} ** ({integer} & 7))",
        "(-{integer})",
        "(~{integer})",
        "abs({integer})",
        "gp.math.popcount({integer})",
        "gp.math.clz({integer})",
        "gp.{integer_type}({number})",
        "gp.{integer_type}({whole})",
        "{number}.astype(gp.{integer_type})",
        "gp.int16({integer}).view(gp.uint16)",
        "({integer} if {condition} else {integer})",
        "gp.{wide_type}({small} if {condition} else {integer})",
        "gp.select({condition}, {integer}, {integer})",
        "({integer} {logic} {integer})",
        # The manual fixes the value of an extreme of mixed signs, and not its type.
        "gp.{integer_type}({extreme}({integer}, {integer}))",
        "gp.{integer_type}({extreme}({whole}, {integer}))",
        "gp.{integer_type}(gp.math.{math_extreme}({integer}, {integer}))",
    ],
    "floating": [
        "({floating} {sum} {float_operand})",
        "({float_operand} {sum} {floating})",
        "gp.float64({integer} {sum} {real})",
        # A bare product could be fused with a sum.
        "(-({floating} * {float_operand}))",
        "gp.float64(abs({real} * {number}))",
        "({floating} / {float_operand})",
        "gp.float64({float_operand} / {number})",
        "({floating} % {float_operand})",
        "({floating} // {float_operand})",
        "gp.math.fmod({floating}, {float_operand})",
        "(-{floating})",
        "abs({floating})",
        "gp.math.{rounding}({floating})",
        # The sign of a NaN is not defined, nor which of two zeros is an extreme.
        "gp.math.copysign({floating}, {integer})",
        "(gp.math.{math_extreme}({floating}, {float_operand}) + 0.0)",
        "{extreme}({floating}, {float_operand})",
        "gp.{float_type}({number})",
        "gp.{float_type}({real})",
        "{number}.astype(gp.{float_type})",
        "gp.int16({integer}).view(gp.float16)",
        "gp.uint32({integer}).view(gp.float32)",
        "gp.float64(float({number}))",
        "({floating} if {condition} else {float_operand})",
        "gp.select({condition}, {float_operand}, {floating})",
        "({floating} {logic} {number})",
    ],
    "truth": [
        "({integer} {relation} {integer})",
        "({integer} {relation} {whole})",
        "({whole} {relation} {integer})",
        "({floating} {relation} {float_operand})",
        "({number} {relation} {number} {relation} {number})",
        "({integer} % 3 == 0)",
        "(not {condition})",
        "({truth} {logic} {truth})",
        "({truth} {logic} {truth} {logic} {truth})",
        "({truth} ^ {truth})",
        "bool({number})",
        "gp.math.isnan({floating})",
        "gp.math.isinf({floating})",
        "gp.math.isfinite({floating})",
    ],
}


def one_of(options):
    """Hypothesis mixes constants of all imported modules into draws of 100 and more.

    The devices import different modules, so every draw in this folder is among fewer options.
    """
    assert len(options) < 100
    return st.sampled_from(options)


def kind_of(dtype):
    return next(kind for kind, types in TYPES.items() if dtype in types)


@dataclass(frozen=True)
class Scope:
    leaves: dict
    """For each kind, the expressions without holes."""
    forms: dict = field(default_factory=lambda: WORDS | FORMS)

    @classmethod
    def of(cls, variables):
        """A variable is named for its type, as `int8_a` is."""
        kinds = {name: kind_of(name.split("_")[0]) for name in variables}
        return cls({kind: [name for name in kinds if kinds[name] == kind] for kind in TYPES})

    def with_leaf(self, kind, leaf):
        return replace(self, leaves=self.leaves | {kind: [*self.leaves[kind], leaf]})

    def with_forms(self, **forms):
        return replace(self, forms=self.forms | forms)


def variables_of(types):
    return [f"{dtype}_{letter}" for dtype in dict.fromkeys(types) for letter in "ab"]


EVERYTHING = Scope.of(variables_of([*INTEGER_TYPES, *FLOAT_TYPES, "bool"]))


def fill(draw, form, scope, depth):
    """The form, with expressions up to `depth` operations deep in its holes."""
    return re.sub(r"{(\w+)}", lambda hole: draw(expressions(hole[1], scope, depth)), form)


@st.composite
def expressions(draw, kind, scope, depth):
    if kind not in scope.leaves:
        return fill(draw, str(draw(one_of(scope.forms[kind]))), scope, depth)
    # Drawn at any depth, so that shrinking can move an expression up to replace its parent.
    if not draw(one_of(range(6))) or not depth:
        return draw(one_of(scope.leaves[kind]))
    return fill(draw, draw(one_of(scope.forms[kind])), scope, depth - 1)


def some(draw, most, strategy):
    """Nearly `most` lists of lines, joined: a compile is dear, and yet each can shrink away."""
    return [line for _ in range(most) if draw(one_of(range(10))) for line in draw(strategy)]


def indented(lines):
    return [f"    {line}" for line in lines or ["pass"]]


STORES = [
    "out_int64[ROW, thread] = {integer}",
    "out_int64[ROW, thread] = {integer}",
    "out_float64[ROW, thread] = {floating}",
    "out_bool[ROW, thread] = {truth}",
    "out_{type}[ROW, thread] = {number}",
]


@st.composite
def _stores(draw):
    return [fill(draw, draw(one_of(STORES)), EVERYTHING, 3)]


@st.composite
def arithmetic_bodies(draw):
    return some(draw, 30, _stores())
