"""Conversions of 16-bit floats from plain arithmetic: LLVM's own need a library that JITs lack."""

from xdsl.dialects.builtin import f16
from xdsl.ir import Attribute

from gpucoop.backend.export.exporter import F32, F64, I16, I32, I64, LLVM, Exporter


def _format(type_: Attribute) -> tuple[int, int, int]:
    """The bits of the mantissa, the bias of the exponent, and the bits of infinity."""
    return (10, 15, 0x7C00) if type_ == f16 else (7, 127, 0x7F80)


def extend(exporter: Exporter, bits: LLVM, type_: Attribute) -> LLVM:
    builder, (mantissa, bias, infinity) = exporter.builder, _format(type_)
    word = builder.zext(bits, I32)
    magnitude = builder.and_(word, I32(0x7FFF))
    moved = builder.shl(magnitude, I32(23 - mantissa))
    # Read with float32's bias the number is too small by a fixed factor, subnormals included.
    finite = builder.fmul(builder.bitcast(moved, F32), F32(2.0 ** (127 - bias)))
    is_finite = builder.icmp_unsigned("<", magnitude, I32(infinity))
    result = builder.select(
        is_finite, builder.bitcast(finite, I32), builder.or_(moved, I32(0x7F800000))
    )
    sign = builder.shl(builder.xor(word, magnitude), I32(16))
    return builder.bitcast(builder.or_(result, sign), F32)


def round_to(exporter: Exporter, value: LLVM, type_: Attribute) -> LLVM:
    builder, (mantissa, bias, _) = exporter.builder, _format(type_)
    value = builder.fpext(value, F64)
    size = exporter.overloaded(
        "minimumnum", exporter.overloaded("fabs", value), F64(2.0 ** (bias + 1))
    )
    # Adding a large enough power of two rounds the number, and leaves it in the lowest bits.
    least = 1023 + 1 - bias
    exponent = exporter.overloaded(
        "umax", builder.lshr(builder.bitcast(size, I64), I64(52)), I64(least)
    )
    large = builder.shl(builder.add(exponent, I64(52 - mantissa)), I64(52))
    total = builder.bitcast(builder.fadd(size, builder.bitcast(large, F64)), I64)
    rebased = builder.shl(builder.sub(exponent, I64(least)), I64(mantissa))
    magnitude = builder.trunc(builder.add(builder.sub(total, large), rebased), I16)
    sign = builder.trunc(builder.lshr(builder.bitcast(value, I64), I64(48)), I16)
    signed = builder.or_(magnitude, builder.and_(sign, I16(-0x8000)))
    return builder.select(builder.fcmp_unordered("uno", value, value), I16(0x7FFF), signed)
