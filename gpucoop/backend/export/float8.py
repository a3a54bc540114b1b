"""Converts floats of 8 bits by way of float16, whose upper bits they are but for their bias.

PTX's own conversions need sm_89, and turn what overflows into the greatest number. NumPy's and
these give an infinity, or NaN for the type that has none.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from xdsl.dialects.builtin import f8E4M3FN, f8E5M2, f16
from xdsl.ir import Attribute

_I8, _I16, _F32 = ir.IntType(8), ir.IntType(16), ir.FloatType()
_SIGN, _NAN = 0x80, 0x7F


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    greatest: float
    overflow: int
    """The bits of what lies beyond the greatest number."""

    @property
    def shift(self) -> int:
        return 10 - self.mantissa_bits

    @property
    def scale(self) -> float:
        """Its value over that of the float16 with the same exponent and mantissa."""
        return 2.0 ** (15 - self.bias)


_FORMATS: dict[Attribute, _Format] = {
    f8E4M3FN: _Format(3, 7, 448.0, _NAN),
    f8E5M2: _Format(2, 15, 57344.0, 0x7C),
}


def extend(exporter: Any, bits: Any, type_: Attribute) -> Any:
    """The number as a float32."""
    builder, format_ = exporter.builder, _FORMATS[type_]
    size, sign = (builder.zext(builder.and_(bits, _I8(mask)), _I16) for mask in (_NAN, _SIGN))
    size = builder.select(
        builder.icmp_unsigned("==", size, _I16(_NAN)),
        _I16(0x7E00),
        builder.shl(size, _I16(format_.shift)),
    )
    half = builder.or_(size, builder.shl(sign, _I16(8)))
    return builder.fmul(exporter.extend_half(half, f16), _F32(format_.scale))


def round_to(exporter: Any, value: Any, type_: Attribute) -> Any:
    """The bits of the number nearest to a float32 or a float64."""
    builder, format_, real = exporter.builder, _FORMATS[type_], value.type
    width, mantissa_bits = (32, 23) if real == _F32 else (64, 52)
    word, size = ir.IntType(width), exporter.overloaded("fabs", value)
    size = exporter.overloaded("minnum", size, real(2 * format_.greatest))
    normal = builder.bitcast(
        exporter.overloaded("maxnum", size, real(2.0 ** (1 - format_.bias))), word
    )
    power = builder.bitcast(builder.and_(normal, word(-1 << mantissa_bits)), real)
    # A sum with this much larger number rounds away all the bits that are not kept.
    large = builder.fmul(power, real(2.0 ** (mantissa_bits - format_.mantissa_bits)))
    size = builder.fsub(builder.fadd(size, large), large)
    half = exporter.round_to_half(builder.fmul(size, real(1 / format_.scale)), f16)
    bits = builder.trunc(builder.lshr(half, _I16(format_.shift)), _I8)
    bits = builder.select(
        builder.fcmp_ordered(">", size, real(format_.greatest)), _I8(format_.overflow), bits
    )
    bits = builder.select(builder.fcmp_unordered("uno", value, value), _I8(_NAN), bits)
    sign = builder.trunc(builder.lshr(builder.bitcast(value, word), word(width - 8)), _I8)
    return builder.or_(bits, builder.and_(sign, _I8(_SIGN)))
