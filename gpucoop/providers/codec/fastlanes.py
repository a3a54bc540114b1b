"""The FastLanes bit layout.

A block of 1024 rows is cut into lanes, as many as words fit in 1024 bits. A lane holds a value for
each bit of a word, packed upwards into `width` words. Sixteen neighbouring rows lie in
neighbouring lanes at the same shift, so one vector of words yields a vector of rows.
"""

from itertools import pairwise
from typing import Any, NamedTuple

from gpucoop.builder import control
from gpucoop.builder.arrays import Array
from gpucoop.builder.codec.trees import Unpack
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.sources import BLOCK_ROWS
from gpucoop.providers.words import as_words, funnel

LINE_ROWS = 128
_ORDER = 0x73516240
"""Where each sixteen rows of a line go in their lanes: 0, 4, 2, 6, 1, 5, 3, 7, a digit for each."""


class Packing(NamedTuple):
    words: Array
    width: Value

    @classmethod
    def of(cls, column: Unpack) -> "Packing":
        return cls(column.words, int32(column.width))

    @property
    def lanes(self) -> int:
        return BLOCK_ROWS // self.words.dtype.bits

    def from_block(self, block: Value) -> "Packing":
        return self._replace(words=self.words[block * (self.width * self.lanes) :])

    def value_at(self, row: Value) -> Value:
        def read() -> Value:
            place = int32(row) % BLOCK_ROWS
            (word,) = self.from_block(row // BLOCK_ROWS).read(
                0, place // LINE_ROWS, place % LINE_ROWS, 1
            )
            return word

        value: Value = control.cond(self.width > 0, read, lambda: cast(0, self.words.dtype))
        return value

    def read(self, block: Any, line: Value, column: Value, count: int) -> list[Value]:
        """So many rows from a column of a block's line on, packed as by `as_words`.

        The width is not 0, and the column is a multiple of the count.
        """
        return self.read_lines(block, line, column, count, 1)

    def read_lines(
        self, block: Any, line: Any, column: Value, count: int, lines: int
    ) -> list[Value]:
        """As `read`, for several lines of a block in turn.

        Their rows follow each other in a lane, so where one runs over into another word, the next
        starts in that word. Only the last needs two loads.
        """
        bits, lanes = self.words.dtype.bits, self.lanes
        lane = column % lanes
        first = ((_ORDER >> (column - lane) // 4 & 7) * 8 + line) * self.width
        starts = [first + each * self.width if each else first for each in range(lines)]
        words = [
            as_words(
                list(
                    self.words.load(
                        block * (self.width * lanes) + (at // bits * lanes + lane), count
                    )
                )
            )
            for at in (*starts, starts[-1] + self.width - 1)
        ]
        return [
            self._extract(a, b, start % bits)
            for start, (low, high) in zip(starts, pairwise(words), strict=True)
            for a, b in zip(low, high, strict=True)
        ]

    def _extract(self, low: Value, high: Value, shift: Value) -> Value:
        """Where a value ends in its low word, the high one is the same, and is masked away."""
        lane, word = self.words.dtype, low.dtype
        if lane is word:
            return funnel(low, high, shift) & (cast(1, word) << self.width) - 1
        # Several lanes share a register, and masks keep each from its neighbours' bits.
        mask, each_lane = (uint32(1) << (self.width & 31)) - 1, word.highest // lane.highest
        of_low = mask & uint32(lane.highest) >> shift
        lower = uint32(low) >> shift & of_low * each_lane
        return cast(lower | uint32(high) << lane.bits - shift & (mask ^ of_low) * each_lane, word)
