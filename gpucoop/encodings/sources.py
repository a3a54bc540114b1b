"""The encodings whose rows come straight from an array, or from a formula."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import int32, int64, uint8, uint32
from gpucoop.builder.lazy import lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, encoding, scalar, size
from gpucoop.encodings.mappings import Validity
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.realigning import realigned
from gpucoop.encodings.rules import Rule, at_least
from gpucoop.encodings.tiles import Row, RowTile, either
from gpucoop.rounding import ceil_divide
from gpucoop.trees import BOOL, BYTE, INTEGER, SAME

if TYPE_CHECKING:
    from gpucoop.builder.values import Integer, Value


@encoding("plain")
class Plain(Column):
    """The elements of an array.

    ```mlir
    %column = codec.plain %x : !codec.column<f32>
    ```
    """

    is_costly = uses_scratch = False
    keeps_words = True

    array: Buffer = array(SAME)

    @property
    def num_rows(self) -> Number:
        return self.array.shape[0]

    def decode_row(self, row: Value) -> Row:
        return Row(self.array[row])

    def decode_tile(self, tile: RowTile) -> list[Row]:
        origin = tile.first & -tile.vector
        stop = tile.first + tile.size + (tile.vector - 1) & -tile.vector
        stored = uint8 if self.dtype is dtypes.bool else self.dtype

        def read(place: Integer, distance: int) -> list[Value]:
            items = self.array.load(origin + place + distance, tile.vector)
            return lang.as_words([stored(item) for item in items])

        def whole() -> list[Row]:
            return [Row(self.dtype(row.value)) for row in realigned(tile, read, stored)]

        def ragged() -> list[Row]:
            return [Row(self.array[tile.row_near(place)]) for place in tile.places()]

        return either((origin >= 0) & (stop <= self.num_rows), whole, ragged)


def plain_column(values: Buffer, valid: Buffer) -> Column:
    """Decoded rows as a tree. Without an array of flags, none is null."""
    plain = Plain(values.dtype, values)
    return plain if valid is None else Validity(values.dtype, plain, Plain(valid.dtype, valid))


@encoding("bits", BOOL)
class Bits(Column):
    """A bit for each row, from the lowest of each byte up.

    ```mlir
    %column = codec.bits %bytes, length %rows : !codec.column<i1>
    ```
    """

    is_costly = uses_scratch = False
    keeps_words = True

    array: Buffer = array(BYTE)
    length: Number = size()

    def rules(self) -> Iterator[Rule]:
        yield at_least(self.array.shape[0], ceil_divide(self.length, 8), "bytes")

    def decode_row(self, row: Value) -> Row:
        return Row(self.array[row >> 3] >> (int32(row) & 7) & 1 != 0)

    def decode_tile(self, tile: RowTile) -> list[Row]:
        low, high = ((tile.first + at) // 8 for at in (tile.begin, tile.end - 1))
        origin, last, data = int32(tile.first - low * 8), int32(high - low), self.array[low:]
        rows = []
        for start in tile.starts():
            bit, word = origin + start, uint32(0)
            for byte in range((tile.vector + 14) // 8):
                word |= uint32(data[lang.clamp(bit // 8 + byte, 0, last)]) << 8 * byte
            rows += [Row(word >> bit % 8 & 1 << item != 0) for item in range(tile.vector)]
        return rows


class Formula(Column):
    """A column that reads no memory, so that rows outside it are safe to work out too."""

    is_costly = uses_scratch = False

    def decode_tile(self, tile: RowTile) -> list[Row]:
        return [self.decode_row(int64(tile.first + place)) for place in tile.places()]


@encoding("constant")
class Constant(Formula):
    """One value in every row.

    ```mlir
    %column = codec.constant %mean, length %rows : !codec.column<f32>
    ```
    """

    absorbs_slices = True

    value: Number = scalar(SAME)
    length: Number = size()

    def decode_row(self, row: Value) -> Row:
        return Row(self.dtype(self.value))


@encoding("sequence", INTEGER)
class Sequence(Formula):
    """`base + row * step`, which wraps.

    ```mlir
    %column = codec.sequence %n, step %one, length %rows : !codec.column<i32>
    ```
    """

    base: Number = scalar(SAME)
    step: Number = scalar(SAME)
    length: Number = size()

    def decode_row(self, row: Value) -> Row:
        dtype = self.dtype
        return Row(dtype(self.base) + dtype(row) * dtype(self.step))
