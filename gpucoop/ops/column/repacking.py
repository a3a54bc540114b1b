"""Kernels for the buffers that Arrow lays out otherwise than a decoded column does."""

from typing import Any

from gpucoop.builder.dtypes import int32, int64, uint32
from gpucoop.builder.lazy import func, host, lang
from gpucoop.columns.threads import launch_over
from gpucoop.jit.routine import Routine
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE

_BITMAP_WORDS = 16
"""Bitmaps are padded to 64 bytes."""


@Routine
def as_bits(flags: Any) -> Any:
    """A bitmap, and the number of flags that are false."""
    words = ceil_divide(flags.shape[0], _BITMAP_WORDS * WARP_SIZE) * _BITMAP_WORDS
    bits, unset = host.empty(words, uint32), host.zeros((), int64)
    launch_over(words * WARP_SIZE, pack_bits, flags, bits, unset)
    return bits, unset[()]


@func
def pack_bits(row: Any, flags: Any, bits: Any, unset: Any) -> None:
    warp = lang.this_warp()
    word = lang.ballot(warp, row < flags.shape[0] and flags[row])
    if warp.rank() == 0:
        bits[row // WARP_SIZE] = word
        missing = lang.clamp(flags.shape[0] - row, 0, WARP_SIZE) - int32(lang.popcount(word))
        if missing:
            lang.atomic.add(unset, (), missing)


@Routine
def sign_extended(numbers: Any) -> Any:
    pairs = host.empty((numbers.shape[0], 2), int64)
    launch_over(numbers.shape[0], extend_signs, numbers, pairs)
    return pairs


@func
def extend_signs(row: Any, numbers: Any, pairs: Any) -> None:
    pairs[row].store(0, [numbers[row], numbers[row] >> 63])


@Routine
def as_int32(numbers: Any) -> Any:
    (narrow := host.empty_like(numbers, int32)).assign(numbers)
    return narrow


@Routine
def multiples(count: int, step: int) -> Any:
    launch_over(count, count_up, numbers := host.empty(count, int64), step)
    return numbers


@func
def count_up(row: Any, numbers: Any, step: Any) -> None:
    numbers[row] = row * step
