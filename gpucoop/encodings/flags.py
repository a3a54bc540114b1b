"""Booleans as the bits of words.

A GPU has few registers for single booleans, and takes several instructions to move one in or out.
LLVM folds a packing of what was unpacked, so flags that a column stores as bits never leave words.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any

from gpucoop.builder.dtypes import uint8, uint32
from gpucoop.builder.lazy import lang

if TYPE_CHECKING:
    from gpucoop.builder.values import Value

_IN_A_WORD = 16
"""The rows of the longest piece, which one read of a column's bits gives."""
_SPREADER, _LOWEST_OF_EACH_BYTE = 0x00204081, 0x01010101
"""Four bits times the first have a copy of bit `n` at bit `8 * n`, and no carry."""


def packed(flags: Sequence[Any]) -> list[Any]:
    """Words with a bit for each flag. One whose flags are all known to be true is an int."""
    return [_word(flags[at : at + _IN_A_WORD]) for at in range(0, len(flags), _IN_A_WORD)]


def unpacked(words: Sequence[Any], count: int) -> list[Any]:
    return [words[n // _IN_A_WORD] & 1 << n % _IN_A_WORD != 0 for n in range(count)]


def as_bytes(flags: Sequence[Value]) -> list[Value]:
    """The flags as bytes, each 0 or 1."""
    nibbles = (word >> at & 15 for word in packed(flags) for at in range(0, _IN_A_WORD, 4))
    words = [nibble * _SPREADER & _LOWEST_OF_EACH_BYTE for nibble in nibbles]
    return lang.regrouped(words, uint8)[: len(flags)]


def _word(flags: Sequence[Any]) -> Any:
    if all(flag is True for flag in flags):
        return (1 << len(flags)) - 1
    return reduce(or_, (uint32(flag) << n for n, flag in enumerate(flags)))
