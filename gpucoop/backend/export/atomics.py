"""What an atomic leaves in memory, for a machine that has no instruction for it."""

from llvmlite import ir

from gpucoop.backend.export.exporter import LLVM, Exporter
from gpucoop.dialects import kernel, types

_INTEGER_INSTRUCTIONS = {"add": "add", "and": "and_", "or": "or_", "xor": "xor"}
_INTEGER_INTRINSICS = {"min": "smin", "max": "smax", "umin": "umin", "umax": "umax"}


def combine_integers(exporter: Exporter, kind: str, a: LLVM, b: LLVM) -> LLVM:
    if kind in _INTEGER_INTRINSICS:
        return exporter.overloaded(_INTEGER_INTRINSICS[kind], a, b)
    return getattr(exporter.builder, _INTEGER_INSTRUCTIONS[kind])(a, b)


def updated(exporter: Exporter, op: kernel.AtomicOp, old: LLVM) -> LLVM:
    builder, kind, type_ = exporter.builder, op.kind.data, op.values[-1].type
    new = exporter[op.values[-1]]
    if kind in ("exchange", "store"):
        return new
    if kind == "compare_exchange":
        bits = ir.IntType(types.bits_of(type_))
        found, expected = (builder.bitcast(each, bits) for each in (old, exporter[op.values[0]]))
        return builder.select(builder.icmp_unsigned("==", found, expected), new, old)
    if not types.is_float(type_):
        return combine_integers(exporter, kind, old, new)
    a, b = exporter.widen(old, type_), exporter.widen(new, type_)
    result = builder.fadd(a, b) if kind == "add" else exporter.overloaded(f"{kind}imum", a, b)
    return exporter.narrow(result, type_)
