"""The `nvvm` ops as functions of builder values, for providers."""

from xdsl.dialects.builtin import IntegerAttr, StringAttr

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import Number, Value, apply, cast
from gpucoop.dialects import nvvm


def word(number: Number) -> Value:
    return cast(number, dtypes.uint32)


def split_words(value: Value) -> list[Value]:
    """The bits of a value as 32-bit words, the lowest first."""
    if value.dtype is dtypes.bool:
        return [word(value)]
    bits = value.view(dtypes.integer(value.dtype.bits, signed=False))
    return [word(bits), word(bits >> 32)] if value.dtype.bits == 64 else [word(bits)]


def join_words(words: list[Value], dtype: dtypes.DType) -> Value:
    if dtype is dtypes.bool:
        return cast(words[0], dtype)
    unsigned = dtypes.integer(dtype.bits, signed=False)
    low, *high = (cast(each, unsigned) for each in words)
    return (low | high[0] << 32 if high else low).view(dtype)


def shuffle(mode: str, mask: Number, value: Value, lane: Number) -> Value:
    """Another lane's value, of any type."""
    members, source, how = word(mask), word(lane), StringAttr(mode)
    words = [
        apply(nvvm.ShuffleOp, dtypes.uint32, members, each, source, mode=how)
        for each in split_words(value)
    ]
    return join_words(words, value.dtype)


def redux(kind: str, mask: Number, value: Value) -> Value:
    return apply(nvvm.ReduxOp, value.dtype, word(mask), value, kind=StringAttr(kind))


def ballot(mask: Number, predicate: Number) -> Value:
    return apply(nvvm.BallotOp, dtypes.uint32, word(mask), cast(predicate, dtypes.bool))


def match(mask: Number, value: Value, bits: int | None = None) -> Value:
    op = emit_plain(nvvm.MatchOp, [word(mask).ssa, value.ssa], [value.ssa.type])
    if bits is not None:
        op.attributes["bits"] = IntegerAttr(bits, 64)
    return Value(op.results[0], dtypes.uint32)


def warp_barrier(mask: Number) -> None:
    emit_plain(nvvm.WarpBarrierOp, [word(mask).ssa])


def peer(array: Array, block: Number) -> Array:
    """A shared array as another block of the cluster holds it."""
    operands = [array.ssa, word(block).ssa]
    op = emit_plain(nvvm.MapSharedOp, operands, [nvvm.peer_type(array.type)])
    return Array(op.results[0], array.dtype)


def approximate(function: str, value: Value) -> Value:
    """A function of the special-function unit, which takes subnormal numbers for zero."""
    kind, types = StringAttr(function), [value.dtype.ir_type]
    op = emit_plain(nvvm.SpecialFunctionOp, [value.ssa], types, function=kind)
    return Value(op.results[0], value.dtype)


def approximate_exp2(value: Value) -> Value:
    return apply(nvvm.Exp2Op, dtypes.float32, value)


def approximate_rsqrt(value: Value) -> Value:
    return apply(nvvm.RsqrtOp, dtypes.float32, value)


def move_if(condition: Value, new: Value, old: Value) -> Value:
    return apply(nvvm.MoveIfOp, dtypes.float32, condition, new, old)
