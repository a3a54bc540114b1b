"""The FastLanes bit layout.

A block of 1024 rows is cut into lanes, as many as words fit in 1024 bits. A lane holds a value for
each bit of a word, packed upwards into `width` words. Sixteen neighbouring rows lie in
neighbouring lanes at the same shift, so one vector of words yields a vector of rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, child, encoding, size
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.realigning import realigned
from gpucoop.encodings.rules import Rule, at_least, within
from gpucoop.encodings.tiles import Row, RowTile, either
from gpucoop.rounding import ceil_divide
from gpucoop.trees import INTEGER, SAME

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer, Value

BLOCK_ROWS, LINE_ROWS = 1024, 128
_NEAR_BLOCKS = 1024
_ORDER = 0x73516240
"""Where each sixteen rows of a line go in their lanes: 0, 4, 2, 6, 1, 5, 3, 7, a digit for each."""


@encoding("unpack", INTEGER)
class Unpack(Column):
    """Integers of `width` bits, from 0 to all, in the FastLanes layout (docs/columns.md).

    The words are of the result's type, and hold whole blocks of 1024 rows.

    ```mlir
    %column = codec.unpack %words, width %row, length %rows, patches %patches : !codec.column<i32>
    ```
    """

    uses_scratch = False
    keeps_words = True

    words: Buffer = array(SAME)
    width: Number = size()
    length: Number = size()

    def rules(self) -> Iterator[Rule]:
        bits = self.dtype.bits
        yield within(self.width, bits), f"the width lies in 0..{bits}; got ", self.width
        words = ceil_divide(self.length, BLOCK_ROWS) * self.width * (BLOCK_ROWS // bits)
        yield at_least(self.words.shape[0], words, "words")

    def decode_row(self, row: Value) -> Row:
        return Row(self._packing().value_at(row))

    def decode_tile(self, tile: RowTile) -> list[Row]:
        read = partial(self._in_one_block if tile.is_aligned else self._from_any_row, tile)
        zeros = [Row(self.dtype(0))] * tile.items
        return either(int32(self.width) > 0, read, lambda: zeros)

    def _packing(self) -> Packing:
        return Packing(self.words, int32(self.width))

    def _in_one_block(self, tile: RowTile) -> list[Row]:
        if tile.group.count() * tile.vector == LINE_ROWS:
            return self._whole_lines(tile)
        packing = self._packing().from_block(tile.first // BLOCK_ROWS)
        origin = int32(tile.first) & BLOCK_ROWS - tile.size
        places = (divmod(origin + start, LINE_ROWS) for start in tile.starts())
        pieces = (packing.read(0, line, column, tile.vector) for line, column in places)
        return [Row(item) for words in pieces for item in lang.regrouped(words, self.dtype)]

    def _whole_lines(self, tile: RowTile) -> list[Row]:
        # With an index that changes, a loop keeps 32 bits for each word's place and not 64.
        block = tile.first // BLOCK_ROWS
        packing, block = (
            self._packing().from_block(block & -_NEAR_BLOCKS),
            int32(block) % _NEAR_BLOCKS,
        )
        line = int32(tile.first) % BLOCK_ROWS // LINE_ROWS if tile.size < BLOCK_ROWS else 0
        words = packing.read_lines(block, line, tile.starts()[0], tile.vector, len(tile.distances))
        return list(map(Row, lang.regrouped(words, self.dtype)))

    def _from_any_row(self, tile: RowTile) -> list[Row]:
        low, high = ((tile.first + at) // BLOCK_ROWS for at in (tile.begin, tile.end - 1))
        origin, last = int32(tile.first - low * BLOCK_ROWS) & -tile.vector, int32(high - low)
        packing = self._packing().from_block(low)

        def read(place: Integer, distance: int) -> list[Value]:
            # Written so that pieces a whole line or block apart tile their arithmetic.
            in_block = origin + place + distance % BLOCK_ROWS
            block = lang.clamp(in_block // BLOCK_ROWS + distance // BLOCK_ROWS, 0, last)
            in_line = (origin + place + distance % LINE_ROWS) % LINE_ROWS
            return packing.read(block, in_block % BLOCK_ROWS // LINE_ROWS, in_line, tile.vector)

        return realigned(tile, read, self.dtype)


@encoding("delta", INTEGER)
class Delta(Column):
    """FastLanes delta: each lane of a block is the running sum of its deltas, from its base on.

    The deltas are in the order of `codec.unpack`'s values. A lane of `T` values gives `T`
    neighbouring rows: lane `l` those from `64 * (l % 16) + 8 * [0, 4, 2, 6, 1, 5, 3, 7][l // 16]`.

    ```mlir
    %column = codec.delta %ints, bases %ints : !codec.column<i32>
    ```
    """

    searches = True

    deltas: Column = child(SAME, is_lookup=True)
    bases: Column = child(SAME, is_lookup=True)

    @property
    def num_rows(self) -> Number:
        return self.deltas.num_rows

    def rules(self) -> Iterator[Rule]:
        yield self.num_rows % BLOCK_ROWS == 0, "it has whole blocks; got ", self.num_rows, " rows"
        yield at_least(self.bases.num_rows, self.num_rows // self.dtype.bits, "bases")

    @func
    def decode_row(self, row: Value) -> Row:
        bits, (block, place) = self.dtype.bits, divmod(row, BLOCK_ROWS)
        lane = int32(place // 64) + 16 * _reordered(int32(place % 64 // bits * bits // 8))
        total = self.bases.row_at(block * (BLOCK_ROWS // bits) + lane).value
        for step in range(int32(place % bits) + 1):
            at = 16 * _reordered(step // 8) + LINE_ROWS * (step % 8) + lane
            total += self.deltas.row_at(block * BLOCK_ROWS + at).value
        return Row(total)


def _reordered(sixteenth: Integer) -> Integer:
    return _ORDER >> 4 * sixteenth & 7


class Packing(NamedTuple):
    """The packed words of a column, and the bits that each value takes."""

    words: Array
    width: Value

    @property
    def lanes(self) -> int:
        return BLOCK_ROWS // self.words.dtype.bits

    def from_block(self, block: Value) -> Packing:
        return self._replace(words=self.words[block * (self.width * self.lanes) :])

    def value_at(self, row: Value) -> Value:
        def read() -> Value:
            place = int32(row) % BLOCK_ROWS
            (word,) = self.from_block(row // BLOCK_ROWS).read(
                0, place // LINE_ROWS, place % LINE_ROWS, 1
            )
            return word

        value: Value = lang.cond(self.width > 0, read, lambda: self.words.dtype(0))
        return value

    def read(self, block: Integer, line: Value, column: Value, count: int) -> list[Value]:
        """So many rows from a column of a block's line on, packed as by `as_words`.

        The width is not 0, and the column is a multiple of the count.
        """
        return self.read_lines(block, line, column, count, 1)

    def read_lines(
        self, block: Integer, line: Integer, column: Value, count: int, lines: int
    ) -> list[Value]:
        """Read as `read` does, for several lines of a block in turn.

        Their rows follow each other in a lane, so where one runs over into another word, the next
        starts in that word. Only the last needs two loads.
        """
        bits, lanes = self.words.dtype.bits, self.lanes
        lane = column % lanes
        first = ((_ORDER >> (column - lane) // 4 & 7) * 8 + line) * self.width
        starts = [first + each * self.width if each else first for each in range(lines)]
        words = [
            lang.as_words(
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
        """The value at a shift. If it ends in its low word, the high one is masked away."""
        lane, word = self.words.dtype, low.dtype
        if lane is word:
            return lang.funnel(low, high, shift) & (lang.cast(1, word) << self.width) - 1
        # Several lanes tile a register, and masks keep each from its neighbours' bits.
        mask, each_lane = (uint32(1) << (self.width & 31)) - 1, word.highest // lane.highest
        of_low = mask & uint32(lane.highest) >> shift
        lower = uint32(low) >> shift & of_low * each_lane
        upper = uint32(high) << lane.bits - shift & (mask ^ of_low) * each_lane
        return lang.cast(lower | upper, word)
