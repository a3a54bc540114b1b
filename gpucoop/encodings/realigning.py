"""Reads the rows of a warp's tile from memory with wide loads, wherever the tile starts.

The loads are aligned to the source. If the tile is not, each lane passes the start of what it read
to the lane before it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpucoop.builder.dtypes import DType, int32
from gpucoop.builder.lazy import lang
from gpucoop.encodings.tiles import Row, RowTile
from gpucoop.target import WARP_SIZE

if TYPE_CHECKING:
    from gpucoop.builder.values import Integer, Value

Reader = Callable[["Integer", int], list["Value"]]
"""Gives the words of the piece at a place plus a distance, counted from the aligned start."""


def realigned(tile: RowTile, read: Reader, dtype: DType) -> list[Row]:
    """The caller's rows of a tile, from pieces that are read at multiples of its vector."""
    lane, phase = tile.group.rank(), int32(tile.first) % tile.vector
    pieces = [read(lane * tile.vector, distance) for distance in tile.distances]

    def shifted() -> list[list[Value]]:
        def from_next_lane(own: Value, later: Value) -> Value:
            sent = lang.select(lane == 0, later, own)
            return lang.shuffle("idx", lang.lane_mask(tile.group), sent, (lane + 1) % WARP_SIZE)

        pairs = zip(pieces, [*pieces[1:], read(0, tile.size)], strict=True)
        return [
            _window([*own, *map(from_next_lane, own, later)], phase * dtype.bits, dtype)
            for own, later in pairs
        ]

    may_be_shifted = tile.vector > 1 and not tile.is_aligned
    aligned = lang.cond(phase != 0, shifted, lambda: pieces) if may_be_shifted else pieces
    return [Row(item) for words in aligned for item in lang.regrouped(words, dtype)]


def _window(words: list[Value], shift: Value, item: DType) -> list[Value]:
    """Half as many words, from a bit in their first half on."""
    count, bits = len(words) // 2, words[0].dtype.bits
    for step in (count >> n for n in range(1, count.bit_length())):
        moves = shift & step * bits != 0
        words = [lang.select(moves, b, a) for a, b in zip(words, words[step:], strict=False)]
    if item.bits == bits:
        return words[:count]
    return [lang.funnel(words[n], words[n + 1], shift % bits) for n in range(count)]
