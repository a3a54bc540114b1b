"""The encodings whose rows are codes, each of which names one of some values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType, uint32, uint64
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, child, encoding, option
from gpucoop.encodings.fastlanes import BLOCK_ROWS
from gpucoop.encodings.mappings import Aligned
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.rules import Rule, at_least, has_values
from gpucoop.encodings.tiles import Row, RowTile, both
from gpucoop.rounding import ceil_divide
from gpucoop.trees import BOOL, INTEGER, LONG, SAME, SIZE

if TYPE_CHECKING:
    from gpucoop.builder.values import Value


class Lookup(Column):
    """A code that is out of range, and not null, is a device error."""

    uses_scratch = False

    codes: Column
    values: Column

    def number_of(self, code: Value, row: Value) -> Value:
        """The place among the values that a row's code names."""
        return lang.cast(code, dtypes.promote(code.dtype, uint32))

    @property
    def has_nulls(self) -> bool:
        return self.codes.has_nulls or self.values.has_nulls

    def decode_row(self, row: Value) -> Row:
        code, is_valid = self.codes.row_at(row)
        self._check([number := Row(self.number_of(code, row), is_valid)])
        return self._look_up(number)

    def decode_tile(self, tile: RowTile) -> list[Row]:
        codes = zip(self.codes.rows_of(tile), tile.places(), strict=True)
        numbers = [Row(self.number_of(x, tile.row_near(at)), valid) for (x, valid), at in codes]

        def check_those_inside() -> None:
            pairs = zip(numbers, tile.inside(), strict=True)
            self._check([Row(number, both(valid, holds)) for (number, valid), holds in pairs])

        highest = reduce(lang.maximum, (number.value for number in numbers))
        lang.cond(highest > self._last(highest.dtype), check_those_inside)
        return list(map(self._look_up, numbers))

    def _last(self, dtype: DType) -> Value:
        return lang.cast(lang.minimum(uint64(self.values.num_rows - 1), dtype.highest), dtype)

    def _check(self, numbers: Sequence[Row]) -> None:
        highest = lang.cast(0, numbers[0].value.dtype)
        for number, is_valid in numbers:
            highest = lang.maximum(highest, lang.select(is_valid, number, 0))
        message = "a column is corrupt: it has the code ", highest, " for ", self.values.num_rows
        lang.check(highest <= self._last(highest.dtype), *message, " values")

    def _look_up(self, number: Row) -> Row:
        found = self.values.row_at(lang.minimum(number.value, self._last(number.value.dtype)))
        return Row(found.value, both(number.is_valid, found.is_valid))


@encoding("dictionary")
class Dictionary(Lookup, Aligned):
    """`values[code]`, which is null if the code or the value is.

    A code that is out of range, and not null, is a device error. `at_most` bounds the number of
    values, so that a block can decode them into shared memory. `rarely_read` says that the values
    outnumber the rows, so that it is not worth decoding them beforehand.

    ```mlir
    %column = codec.dictionary %codes, values %ints {at_most = 512} : !codec.column<i32>
    ```
    """

    codes: Column = child(INTEGER)
    values: Column = child(SAME, is_lookup=True)
    at_most: int | None = option(int, default=None)
    rarely_read: bool | None = option(bool, default=None)

    def rules(self) -> Iterator[Rule]:
        yield has_values(self)
        if self.at_most is not None:
            count = self.values.num_rows
            yield count <= self.at_most, f"at_most is {self.at_most}; got ", count, " values"


@encoding("take")
class Take(Lookup, Aligned):
    """As `codec.dictionary`, for values that are each read about once, so never decoded beforehand.

    ```mlir
    %column = codec.take %codes, values %ints : !codec.column<i32>
    ```
    """

    codes: Column = child(INTEGER)
    values: Column = child(SAME, is_lookup=True)

    def rules(self) -> Iterator[Rule]:
        yield has_values(self)


@encoding("element_rows", LONG)
class ElementRows(Column):
    """The rows of the elements of some lists of one size: `lists[j / size] * size + j % size`.

    ```mlir
    %column = codec.element_rows %codes {size = 3} : !codec.column<i64>
    ```
    """

    lists: Column = child(INTEGER, is_lookup=True)
    size: int = option(int, default=1)

    @property
    def num_rows(self) -> Number:
        return self.lists.num_rows * self.size

    def decode_row(self, row: Value) -> Row:
        number, place = divmod(uint64(row), self.size)
        return Row(uint64(self.lists.row_at(number).value) * self.size + place)


@encoding("ranks", SIZE)
class Ranks(Column):
    """How many rows before each are true, and null where that row is not.

    These are the codes of values that are stored without their nulls. An `index` has that count for
    every row, plus any constant, and is trusted. Without one, each row counts for itself.

    ```mlir
    %column = codec.ranks %flags, index %words : !codec.column<i32>
    ```
    """

    valid: Column = child(BOOL)
    index: Buffer = array(SIZE, default=None)

    @property
    def has_nulls(self) -> bool:
        return True

    def rules(self) -> Iterator[Rule]:
        if self.index is not None:
            yield at_least(self.index.shape[0], self.num_rows, "entries of an index")

    @func
    def decode_row(self, row: Value) -> Row:
        rank = uint32(0)
        if self.index is None:
            for earlier in range(row):
                rank += uint32(self.valid.row_at(earlier).value)
        else:
            rank = self.index[row] - self.index[0]
        return Row(rank, self.valid.row_at(row).value)


@encoding("run_length")
class RunLength(Lookup):
    """FastLanes RLE: `values[starts[row / 1024] - starts[0] + codes[row]]`.

    Nulls, and codes that are out of range, are as for `codec.dictionary`.

    ```mlir
    %column = codec.run_length %codes, values %ints, starts %codes : !codec.column<i32>
    ```
    """

    searches = True

    codes: Column = child(INTEGER)
    values: Column = child(SAME, is_lookup=True)
    starts: Column = child(INTEGER, is_lookup=True)

    def rules(self) -> Iterator[Rule]:
        yield at_least(self.starts.num_rows, ceil_divide(self.num_rows, BLOCK_ROWS), "starts")
        yield has_values(self)

    def number_of(self, code: Value, row: Value) -> Value:
        own, first = (uint64(self.starts.row_at(at).value) for at in (row // BLOCK_ROWS, 0))
        number: Value = own - first + uint64(code)
        return number
