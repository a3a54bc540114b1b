"""The scalar ops of a host function, as Python expressions."""

from collections.abc import Sequence

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Operation

from gpucoop.backend.export.arithmetic import RELATIONS
from gpucoop.builder import dtypes
from gpucoop.dialects import kernel, types
from gpucoop.dialects.locations import error_at

# {0} and {1} are the operands, and {a} and {b} the same read as unsigned.
_EXPRESSIONS: dict[type[Operation], str] = {
    arith.AddiOp: "{0} + {1}",
    arith.SubiOp: "{0} - {1}",
    arith.MuliOp: "{0} * {1}",
    arith.DivSIOp: "divide({0}, {1})",
    arith.RemSIOp: "{0} - divide({0}, {1}) * {1}",
    arith.FloorDivSIOp: "{0} // {1}",
    arith.CeilDivSIOp: "-(-{0} // {1})",
    arith.DivUIOp: "{a} // {b}",
    arith.RemUIOp: "{a} % {b}",
    arith.CeilDivUIOp: "-(-{a} // {b})",
    arith.MinSIOp: "min({0}, {1})",
    arith.MaxSIOp: "max({0}, {1})",
    arith.MinUIOp: "min({a}, {b})",
    arith.MaxUIOp: "max({a}, {b})",
    arith.AndIOp: "{0} & {1}",
    arith.OrIOp: "{0} | {1}",
    arith.XOrIOp: "{0} ^ {1}",
    arith.ShLIOp: "{0} << min({b}, 64)",
    arith.ShRSIOp: "{0} >> {b}",
    arith.ShRUIOp: "{a} >> {b}",
    arith.IndexCastOp: "{0}",
    arith.ExtSIOp: "{0}",
    arith.ExtUIOp: "{a}",
    arith.TruncIOp: "{0}",
    math.AbsIOp: "abs({0})",
    math.IPowIOp: "pow({0}, {b}, 2**64)",
    math.CtPopOp: "{a}.bit_count()",
    math.CountLeadingZerosOp: "{bits} - {a}.bit_length()",
    arith.AddfOp: "{0} + {1}",
    arith.SubfOp: "{0} - {1}",
    arith.MulfOp: "{0} * {1}",
    arith.NegfOp: "-{0}",
    math.FmaOp: "{0} * {1} + {2}",
    math.RsqrtOp: "on_floats('divide', 1, on_floats('sqrt', {0}))",
    arith.ExtFOp: "{0}",
    arith.TruncFOp: "{0}",
    arith.SIToFPOp: "float({0})",
    arith.UIToFPOp: "float({a})",
    arith.FPToSIOp: "to_integer({0}, 'int{bits}')",
    arith.FPToUIOp: "to_integer({0}, 'uint{bits}')",
    arith.BitcastOp: "bitcast({0}, {source!r}, {result!r})",
    arith.SelectOp: "{1} if {0} else {2}",
}
_NUMPY_NAMES: dict[type[Operation], str] = {
    arith.DivfOp: "divide",
    arith.MinimumfOp: "minimum",
    arith.MaximumfOp: "maximum",
    arith.MinnumfOp: "fmin",
    arith.MaxnumfOp: "fmax",
    kernel.RemainderOp: "fmod",
    math.AbsFOp: "abs",
    math.PowFOp: "power",
    math.RoundEvenOp: "rint",
}
_NAMED_AS_IN_NUMPY = (
    *(math.SqrtOp, math.ExpOp, math.Exp2Op, math.ExpM1Op, math.ErfOp, math.CopySignOp),
    *(math.LogOp, math.Log2Op, math.Log10Op, math.Log1pOp, math.FloorOp, math.CeilOp),
    *(math.TruncOp, math.SinOp, math.CosOp, math.TanOp, math.TanhOp),
)
_NUMPY_NAMES |= {op: op.name.removeprefix("math.") for op in _NAMED_AS_IN_NUMPY}
_NEVER_OVERFLOWING = (arith.MinSIOp, arith.MaxSIOp, arith.SelectOp, arith.ShRSIOp)
_ORDERED = "({0} == {0} and {1} == {1})"


def expression(op: Operation, operands: Sequence[str]) -> str:
    """The op's result, in the range of its type, given the names of its operands."""
    type_ = op.results[0].type
    if isinstance(op, arith.ConstantOp):
        assert isinstance(op.value, IntegerAttr | FloatAttr)
        return (
            f"float('{op.value.value.data!r}')"
            if types.is_float(type_)
            else str(op.value.value.data)
        )
    if isinstance(op, arith.SelectOp):
        return _EXPRESSIONS[type(op)].format(*operands)
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
        return f"-({_filled(op, _comparison(op), operands)})"
    text = _filled(op, _template(op), operands)
    if types.is_float(type_):
        return text if types.bits_of(type_) == 64 else f"rounded({text}, {_name(type_)!r})"
    if isinstance(op, _NEVER_OVERFLOWING) or keeps_value(op):
        return text
    half = 1 << types.bits_of(type_) - 1
    return f"(({text}) + {half} & {2 * half - 1}) - {half}"


def unsigned(name: str, type_: Attribute) -> str:
    return f"({name} & {(1 << types.bits_of(type_)) - 1})"


def keeps_value(op: Operation) -> bool:
    is_cast = isinstance(op, arith.IndexCastOp | arith.ExtSIOp)
    return is_cast and types.bits_of(op.results[0].type) >= types.bits_of(op.operands[0].type)


def _template(op: Operation) -> str:
    if name := _NUMPY_NAMES.get(type(op)):
        return f"on_floats({name!r}, {', '.join(f'{{{n}}}' for n in range(len(op.operands)))})"
    if type(op) not in _EXPRESSIONS:
        raise error_at(op, f"{op.name} is not supported in a host function")
    return _EXPRESSIONS[type(op)]


def _comparison(op: arith.CmpiOp | arith.CmpfOp) -> str:
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        left, right = ("{a}", "{b}") if predicate.startswith("u") else ("{0}", "{1}")
        return f"{left} {RELATIONS[predicate[-2:]]} {right}"
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    special = {"false": "False", "true": "True", "ord": _ORDERED, "uno": f"not {_ORDERED}"}
    if predicate in special:
        return special[predicate]
    relation = f"{{0}} {RELATIONS[predicate[-2:]]} {{1}}"
    return f"{_ORDERED} and {relation}" if predicate[0] == "o" else f"not {_ORDERED} or {relation}"


def _filled(op: Operation, template: str, operands: Sequence[str]) -> str:
    pairs = zip("ab", operands, op.operand_types, strict=False)
    read_unsigned = {letter: unsigned(name, type_) for letter, name, type_ in pairs}
    source, result = op.operands[0].type, op.results[0].type
    names = {"bits": types.bits_of(result), "source": _name(source), "result": _name(result)}
    return template.format(*operands, **read_unsigned, **names)


def _name(type_: Attribute) -> str:
    return dtypes.from_ir(type_).name
