"""The columns that are made of others, one after the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from gpucoop.builder.dtypes import int32, int64, uint32
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, child, encoding, option, size
from gpucoop.encodings.fastlanes import BLOCK_ROWS
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.records import bound
from gpucoop.encodings.rules import Rule, at_least, within
from gpucoop.encodings.tiles import Row, RowTile, either
from gpucoop.trees import COUNT, LONG, SAME, START, STOP, TREE

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Value

Result = TypeVar("Result")


@encoding("concatenate")
class Concatenate(Column):
    """The rows of one column, and then those of another. For many, `codec.chunks` is faster.

    ```mlir
    %column = codec.concatenate %ints, tail %ints : !codec.column<i32>
    ```
    """

    head: Column = child(SAME)
    tail: Column = child(SAME)

    @property
    def num_rows(self) -> Number:
        return self.head.num_rows + self.tail.num_rows

    @property
    def has_nulls(self) -> bool:
        return self.head.has_nulls or self.tail.has_nulls

    def decode_row(self, row: Value) -> Row:
        past = row - self.head.num_rows
        found: Row = lang.cond(
            past < 0, lambda: self.head.row_at(row), lambda: self.tail.row_at(past)
        )
        return found


@encoding("chunks")
class Chunks(Column):
    """The node of `codec.chunks`. A launch gives each chunk its blocks, so no kernel sees it."""

    table: Buffer = array(LONG)
    length: Number = size()
    longest: Number = size()
    chunk: Column

    def regions(self) -> tuple[Column, ...]:
        return (self.chunk,)

    @property
    def has_nulls(self) -> bool:
        return self.chunk.has_nulls

    def decode_row(self, row: Value) -> Row:
        raise AssertionError("a provider takes the chunks off, or stages them")


@encoding("dispatch")
class Dispatch(Column):
    """The node of `codec.dispatch`: it finds a row's chunk, and branches on that chunk's tree."""

    uses_scratch = False

    table: Buffer = array(LONG)
    directory: Buffer = array(COUNT)
    shift: Number = size()
    length: Number = size()
    trees: tuple[Column, ...]
    is_aligned: bool = option(bool, default=False)

    def regions(self) -> tuple[Column, ...]:
        return self.trees

    @property
    def has_nulls(self) -> bool:
        return any(tree.has_nulls for tree in self.trees)

    def rules(self) -> Iterator[Rule]:
        yield within(self.shift, 62), "the shift lies in 0..62; got ", self.shift
        entries = (self.length - 1 >> (self.shift & 63)) + 2
        yield at_least(self.directory.shape[0], entries, "entries of a directory")

    def decode_row(self, row: Value) -> Row:
        record = self.table[self._chunk_of(row)]
        offset = row - int64(record[START])
        return self._with_tree(record, lambda tree: tree.row_at(offset), lang.cond)

    def decode_tile(self, tile: RowTile) -> list[Row]:
        if not (self.is_aligned and tile.is_aligned):
            return self._across_chunks(tile)
        record = self.table[uint32(self.directory[tile.first >> (self.shift & 63)])]
        part = tile._replace(first=tile.first - (int64(record[START]) & -BLOCK_ROWS))
        return self._with_tree(record, partial(Column.rows_of, tile=part), either)

    @func
    def _across_chunks(self, tile: RowTile) -> list[Row]:
        """Each chunk decodes the whole tile, and replaces the rows from its own first on."""
        found, begin = [Row(self.dtype(0))] * tile.items, tile.begin
        while True:
            record = self.table[self._chunk_of(tile.first + begin)]
            end = int32(lang.minimum(int64(record[STOP]) - tile.first, tile.end))
            part = tile.moved(-int64(record[START]))._replace(begin=begin, end=end)
            new = self._with_tree(record, partial(Column.rows_of, tile=part), either)
            found = new if begin == tile.begin else _joined(found, new, part)
            if end >= tile.end:
                return found
            begin = end

    @func
    def _chunk_of(self, row: Value) -> Value:
        """The chunk that has a row. With the directory, the search seldom takes a second step."""
        entry = row >> (self.shift & 63)
        low, high = uint32(self.directory[entry]), uint32(self.directory[entry + 1])
        while low < high:
            middle = low + (high - low >> 1)
            is_before = self.table[middle, STOP].view(row.dtype) <= row
            low = lang.select(is_before, middle + 1, low)
            high = lang.select(is_before, high, middle)
        return lang.cast(low, uint32)

    def _with_tree(
        self, record: Array, use: Callable[[Column], Result], branch: Callable[..., Result]
    ) -> Result:
        """What `use` gives for the tree of the record's chunk. `branch` is as `lang.cond`."""
        number = int32(record[TREE])

        def among(low: int, high: int) -> Result:
            if high - low == 1:
                return use(bound(self.trees[low], record))
            middle = (low + high) // 2
            return branch(number < middle, lambda: among(low, middle), lambda: among(middle, high))

        return among(0, len(self.trees))


def _joined(earlier: list[Row], later: list[Row], part: RowTile) -> list[Row]:
    def choice(is_later: Value, old: Row, new: Row) -> Row:
        return Row(
            *(a if a is b else lang.select(is_later, b, a) for a, b in zip(old, new, strict=True))
        )

    return list(map(choice, (place >= part.begin for place in part.places()), earlier, later))
