"""Exports `arith` and `math` ops."""

import numpy as np
from llvmlite import ir
from xdsl.dialects import arith, math, ub
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f16
from xdsl.ir import Operation

from gpucoop.backend.export.exporter import (
    F32,
    F64,
    I1,
    LLVM,
    Exported,
    Exporter,
    Rules,
    is_narrow_float,
    scalar_type,
)
from gpucoop.builder import dtypes
from gpucoop.dialects import types

rules = Rules()

_INSTRUCTIONS: dict[type[Operation], str] = {
    arith.AddiOp: "add",
    arith.SubiOp: "sub",
    arith.MuliOp: "mul",
    arith.DivUIOp: "udiv",
    arith.RemUIOp: "urem",
    arith.AndIOp: "and_",
    arith.OrIOp: "or_",
    arith.XOrIOp: "xor",
    arith.AddfOp: "fadd",
    arith.SubfOp: "fsub",
    arith.MulfOp: "fmul",
    arith.DivfOp: "fdiv",
    arith.NegfOp: "fneg",
}
_INTRINSICS: dict[type[Operation], str] = {
    arith.MinSIOp: "smin",
    arith.MaxSIOp: "smax",
    arith.MinUIOp: "umin",
    arith.MaxUIOp: "umax",
    arith.MinimumfOp: "minimum",
    arith.MaximumfOp: "maximum",
    arith.MinnumfOp: "minimumnum",
    arith.MaxnumfOp: "maximumnum",
    math.AbsFOp: "fabs",
    math.SqrtOp: "sqrt",
    math.FmaOp: "fma",
    math.FloorOp: "floor",
    math.CeilOp: "ceil",
    math.TruncOp: "trunc",
    math.RoundEvenOp: "rint",
    math.CopySignOp: "copysign",
    math.CtPopOp: "ctpop",
}
# These take a flag that would make their awkward case undefined.
_FLAGGED_INTRINSICS: dict[type[Operation], str] = {
    math.AbsIOp: "abs",
    math.CountLeadingZerosOp: "ctlz",
    math.CountTrailingZerosOp: "cttz",
}
_SHIFTS: dict[type[Operation], str] = {
    arith.ShLIOp: "shl",
    arith.ShRUIOp: "lshr",
    arith.ShRSIOp: "ashr",
}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _widened(exporter: Exporter, op: Operation) -> list[LLVM]:
    return [exporter.widen(exporter[operand], operand.type) for operand in op.operands]


@rules(*_INSTRUCTIONS)
def _instruction(exporter: Exporter, op: Operation) -> LLVM:
    result = getattr(exporter.builder, _INSTRUCTIONS[type(op)])(*_widened(exporter, op))
    return exporter.narrow(result, op.results[0].type)


@rules(*_SHIFTS)
def _shift(exporter: Exporter, op: Operation) -> LLVM:
    value, count = exporter.operands(op)
    if count.type.width == 64:
        # NVPTX turns `count < 64 ? value << count : 0` into one shift by the count's low word,
        # which is wrong from 2^32 on. The mask changes no defined result, and hides the pattern.
        count = exporter.builder.and_(count, count.type(63))
    return getattr(exporter.builder, _SHIFTS[type(op)])(value, count)


@rules(*_INTRINSICS)
def _intrinsic(exporter: Exporter, op: Operation) -> LLVM:
    result = exporter.overloaded(_INTRINSICS[type(op)], *_widened(exporter, op))
    return exporter.narrow(result, op.results[0].type)


@rules(*_FLAGGED_INTRINSICS)
def _flagged_intrinsic(exporter: Exporter, op: Operation) -> LLVM:
    return exporter.overloaded(_FLAGGED_INTRINSICS[type(op)], exporter[op.operands[0]], I1(0))


@rules(arith.ConstantOp)
def _constant(exporter: Exporter, op: arith.ConstantOp) -> LLVM:
    assert isinstance(op.value, IntegerAttr | FloatAttr)
    number, type_ = op.value.value.data, op.result.type
    if is_narrow_float(type_):
        narrow = np.array(number, dtypes.from_ir(type_).dtype)
        return scalar_type(type_)(int(narrow.view(f"i{narrow.itemsize}")))
    return scalar_type(type_)(number)


@rules(ub.PoisonOp)
def _placeholder(exporter: Exporter, op: ub.PoisonOp) -> Exported:
    zeros = [ir.Constant(type_, None) for type_ in exporter.flat_types(op.result.type)]
    return exporter.unflatten(zeros, op.result_types)[0]


@rules(arith.DivSIOp, arith.RemSIOp, arith.FloorDivSIOp, arith.CeilDivSIOp)
def _signed_division(exporter: Exporter, op: Operation) -> LLVM:
    builder, (dividend, divisor) = exporter.builder, exporter.operands(op)
    divisor = exporter.safe_divisor(dividend, divisor)
    if isinstance(op, arith.RemSIOp):
        return builder.srem(dividend, divisor)
    quotient = builder.sdiv(dividend, divisor)
    if isinstance(op, arith.DivSIOp):
        return quotient
    zero, rounds_down = dividend.type(0), isinstance(op, arith.FloorDivSIOp)
    is_inexact = builder.icmp_signed("!=", builder.srem(dividend, divisor), zero)
    on_wrong_side = builder.icmp_signed(
        "<" if rounds_down else ">=", builder.xor(dividend, divisor), zero
    )
    step = builder.zext(builder.and_(is_inexact, on_wrong_side), dividend.type)
    return builder.sub(quotient, step) if rounds_down else builder.add(quotient, step)


@rules(arith.CeilDivUIOp)
def _unsigned_ceiling(exporter: Exporter, op: Operation) -> LLVM:
    builder, (dividend, divisor) = exporter.builder, exporter.operands(op)
    is_inexact = builder.icmp_unsigned("!=", builder.urem(dividend, divisor), dividend.type(0))
    return builder.add(builder.udiv(dividend, divisor), builder.zext(is_inexact, dividend.type))


@rules(arith.MulUIExtendedOp, arith.MulSIExtendedOp)
def _wide_product(exporter: Exporter, op: Operation) -> list[LLVM]:
    builder, operands = exporter.builder, exporter.operands(op)
    word = operands[0].type
    wide = ir.IntType(2 * word.width)
    extend = builder.zext if isinstance(op, arith.MulUIExtendedOp) else builder.sext
    product = builder.mul(*(extend(operand, wide) for operand in operands))
    return [
        builder.trunc(each, word) for each in (product, builder.lshr(product, wide(word.width)))
    ]


@rules(arith.CmpiOp)
def _compare_integers(exporter: Exporter, op: arith.CmpiOp) -> LLVM:
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    builder = exporter.builder
    compare = builder.icmp_unsigned if predicate.startswith("u") else builder.icmp_signed
    return compare(RELATIONS[predicate[-2:]], *exporter.operands(op))


@rules(arith.CmpfOp)
def _compare_floats(exporter: Exporter, op: arith.CmpfOp) -> LLVM:
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    # llvmlite passes a predicate that is no Python operator through as it is.
    return exporter.builder.fcmp_ordered(predicate, *_widened(exporter, op))


@rules(arith.SelectOp)
def _select(exporter: Exporter, op: arith.SelectOp) -> Exported:
    sides = (exporter.flatten([exporter[side]], op.result_types) for side in (op.lhs, op.rhs))
    chosen = [
        exporter.builder.select(exporter[op.cond], *pair) for pair in zip(*sides, strict=True)
    ]
    return exporter.unflatten(chosen, op.result_types)[0]


@rules(arith.BitcastOp)
def _bitcast(exporter: Exporter, op: arith.BitcastOp) -> LLVM:
    return exporter.builder.bitcast(exporter[op.input], scalar_type(op.result.type))


@rules(arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp)
def _resize_integer(exporter: Exporter, op: Operation) -> LLVM:
    builder, value, type_ = exporter.builder, exporter[op.operands[0]], op.results[0].type
    if types.bits_of(type_) < value.type.width:
        return builder.trunc(value, scalar_type(type_))
    extend = builder.zext if isinstance(op, arith.ExtUIOp) else builder.sext
    return extend(value, scalar_type(type_))


@rules(arith.ExtFOp, arith.TruncFOp)
def _resize_float(exporter: Exporter, op: Operation) -> LLVM:
    (value,), type_ = _widened(exporter, op), op.results[0].type
    if is_narrow_float(type_):
        return exporter.narrow(value, type_)
    resize = exporter.builder.fpext if types.bits_of(type_) == 64 else exporter.builder.fptrunc
    return resize(value, scalar_type(type_))


@rules(arith.SIToFPOp, arith.UIToFPOp)
def _to_float(exporter: Exporter, op: Operation) -> LLVM:
    builder, value, type_ = exporter.builder, exporter[op.operands[0]], op.results[0].type
    convert = builder.sitofp if isinstance(op, arith.SIToFPOp) else builder.uitofp
    if not is_narrow_float(type_):
        return convert(value, scalar_type(type_))
    # An integer that float32 would round is infinite as float16, but finite as bfloat16.
    is_exact = type_ == f16 or value.type.width <= 16
    return exporter.narrow(convert(value, F32 if is_exact else F64), type_)


@rules(arith.FPToSIOp, arith.FPToUIOp)
def _to_integer(exporter: Exporter, op: Operation) -> LLVM:
    """Convert a float to an integer, which saturates and turns NaN into 0."""
    (value,), type_ = _widened(exporter, op), scalar_type(op.results[0].type)
    name = "fptosi" if isinstance(op, arith.FPToSIOp) else "fptoui"
    return exporter.call(f"llvm.{name}.sat.{type_}.{value.type.intrinsic_name}", type_, value)
