"""Narrow items, several to a register."""

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType, uint32, uint64
from gpucoop.builder.values import Value, cast
from gpucoop.builder.vectors import reinterpret


def as_words(items: list[Value]) -> list[Value]:
    """A power of two of items, in as few unsigned words as hold them."""
    bits = max(items[0].dtype.bits, min(len(items) * items[0].dtype.bits, 32))
    return regrouped(items, dtypes.integer(bits, signed=False))


def regrouped(items: list[Value], dtype: DType) -> list[Value]:
    """The same bits as another type, a word at a time: LLVM would shuffle longer vectors' bytes."""
    if items[0].dtype.bits == dtype.bits:
        return [item.view(dtype) for item in items]
    step = max(dtype.bits // items[0].dtype.bits, 1)
    return [
        new
        for at in range(0, len(items), step)
        for new in reinterpret(items[at : at + step], dtype)
    ]


def for_a_branch(items: list[Value]) -> list[Value]:
    """Packs narrow items into words to cross a branch. Else each takes a register, and a wait."""
    bits = items[0].dtype.bits
    return regrouped(items, uint32) if bits in (8, 16) and len(items) * bits % 32 == 0 else items


def funnel(low: Value, high: Value, shift: Value) -> Value:
    """The word that starts `shift` bits into a pair of words. The shift is below their width."""
    if (bits := low.dtype.bits) == 64:
        return low >> shift | high << 1 << 63 - shift
    pair = uint64 if bits == 32 else uint32
    return cast((cast(high, pair) << bits | cast(low, pair)) >> shift, low.dtype)
