"""Reads the rows of a warp's share from memory with wide loads, wherever the share starts.

The loads are aligned to the source. If the share is not, each lane passes the start of what it read
to the lane before it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpucoop.builder import control, dtypes, instructions
from gpucoop.builder.arithmetic import select
from gpucoop.builder.codec import trees
from gpucoop.builder.dtypes import DType, int32, uint8, uint32
from gpucoop.builder.math import clamp
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.sources import BLOCK_ROWS
from gpucoop.providers.codec.fastlanes import LINE_ROWS, Packing
from gpucoop.providers.codec.rows import Row
from gpucoop.providers.codec.shares import Share, either
from gpucoop.providers.geometry import lane_mask
from gpucoop.providers.words import as_words, funnel, regrouped
from gpucoop.target import WARP_SIZE

_NEAR_BLOCKS = 1024

Reader = Callable[[Any, int], list[Value]]
"""Gives the words of the piece at a place plus a distance, counted from the aligned start."""


def unpacked(column: trees.Unpack, share: Share) -> list[Row]:
    has_lines = share.is_aligned and share.team.count() * share.vector == LINE_ROWS
    read = partial(_whole_lines if has_lines else _from_any_row, column, share)
    zeros = [Row(cast(0, column.dtype))] * share.items
    return either(int32(column.width) > 0, read, lambda: zeros)


def _whole_lines(column: trees.Unpack, share: Share) -> list[Row]:
    # With an index that changes, a loop keeps 32 bits for each word's place and not 64.
    block = share.first // BLOCK_ROWS
    packing, block = (
        Packing.of(column).from_block(block & -_NEAR_BLOCKS),
        int32(block) % _NEAR_BLOCKS,
    )
    line = int32(share.first) % BLOCK_ROWS // LINE_ROWS if share.size < BLOCK_ROWS else 0
    words = packing.read_lines(block, line, share.starts()[0], share.vector, len(share.distances))
    return list(map(Row, regrouped(words, column.dtype)))


def _from_any_row(column: trees.Unpack, share: Share) -> list[Row]:
    low, high = ((share.first + at) // BLOCK_ROWS for at in (share.begin, share.end - 1))
    origin, last = int32(share.first - low * BLOCK_ROWS) & -share.vector, int32(high - low)
    packing = Packing.of(column).from_block(low)

    def read(place: Any, distance: int) -> list[Value]:
        # Written so that pieces a whole line or block apart share their arithmetic.
        in_block = origin + place + distance % BLOCK_ROWS
        block = clamp(in_block // BLOCK_ROWS + distance // BLOCK_ROWS, 0, last)
        in_line = (origin + place + distance % LINE_ROWS) % LINE_ROWS
        return packing.read(block, in_block % BLOCK_ROWS // LINE_ROWS, in_line, share.vector)

    return _realigned(share, read, column.dtype)


def plain(column: trees.Plain, share: Share) -> list[Row]:
    array, origin = column.array, share.first & -share.vector
    stop = share.first + share.size + (share.vector - 1) & -share.vector
    stored = uint8 if column.dtype is dtypes.bool else column.dtype

    def read(place: Any, distance: int) -> list[Value]:
        items = array.load(origin + place + distance, share.vector)
        return as_words([cast(item, stored) for item in items])

    def whole() -> list[Row]:
        return [Row(cast(row.value, column.dtype)) for row in _realigned(share, read, stored)]

    def ragged() -> list[Row]:
        return [Row(array[share.row_near(place)]) for place in share.places()]

    return either((origin >= 0) & (stop <= array.shape[0]), whole, ragged)


def bits(column: trees.Bits, share: Share) -> list[Row]:
    low, high = ((share.first + at) // 8 for at in (share.begin, share.end - 1))
    origin, last, array = int32(share.first - low * 8), int32(high - low), column.array[low:]
    rows = []
    for start in share.starts():
        bit, word = origin + start, uint32(0)
        for byte in range((share.vector + 14) // 8):
            word |= uint32(array[clamp(bit // 8 + byte, 0, last)]) << 8 * byte
        rows += [Row(word >> bit % 8 & 1 << item != 0) for item in range(share.vector)]
    return rows


def _realigned(share: Share, read: Reader, dtype: DType) -> list[Row]:
    lane, phase = share.team.rank(), int32(share.first) % share.vector
    pieces = [read(lane * share.vector, distance) for distance in share.distances]

    def shifted() -> list[list[Value]]:
        def from_next_lane(own: Value, later: Value) -> Value:
            sent = select(lane == 0, later, own)
            return instructions.shuffle("idx", lane_mask(share.team), sent, (lane + 1) % WARP_SIZE)

        pairs = zip(pieces, [*pieces[1:], read(0, share.size)], strict=True)
        return [
            _window([*own, *map(from_next_lane, own, later)], phase * dtype.bits, dtype)
            for own, later in pairs
        ]

    may_be_shifted = share.vector > 1 and not share.is_aligned
    aligned = control.cond(phase != 0, shifted, lambda: pieces) if may_be_shifted else pieces
    return [Row(item) for words in aligned for item in regrouped(words, dtype)]


def _window(words: list[Value], shift: Value, item: DType) -> list[Value]:
    """Half as many words, from a bit in their first half on."""
    count, bits = len(words) // 2, words[0].dtype.bits
    for step in (count >> n for n in range(1, count.bit_length())):
        moves = shift & step * bits != 0
        words = [select(moves, b, a) for a, b in zip(words, words[step:], strict=False)]
    if item.bits == bits:
        return words[:count]
    return [funnel(words[n], words[n + 1], shift % bits) for n in range(count)]
