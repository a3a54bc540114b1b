"""Deals the chunks of a column out to the blocks of a launch."""

from typing import NamedTuple

from gpucoop.builder.arrays import Array
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import int64, uint32
from gpucoop.builder.values import Integer, Value
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.records import Apart, bound
from gpucoop.rounding import ceil_divide


def tree_of_a_chunk(column: Column) -> Column:
    return column.chunk if isinstance(column, Chunks) else column


class Parts(NamedTuple):
    """The chunks of a launch, each of which gets as many blocks as the longest needs."""

    tree: Apart
    table: Array | None
    each: Value

    @classmethod
    def of(cls, column: Column, rows_of_a_block: int) -> "Parts":
        is_chunked = isinstance(column, Chunks)
        table, longest = (column.table, column.longest) if is_chunked else (None, column.num_rows)  # type: ignore[attr-defined]
        each = int64(ceil_divide(longest, rows_of_a_block))
        return cls(Apart.of(tree_of_a_chunk(column)), table, each)

    @property
    def blocks(self) -> Value:
        blocks: Value = self.each if self.table is None else self.each * self.table.shape[0]
        return blocks

    def own(self) -> tuple[Column, Integer, Value]:
        """The calling block's chunk, the row where that starts, and the block's part of it."""
        if self.table is None:
            return self.tree.joined(), 0, block_idx.x
        chunk, part = divmod(uint32(block_idx.x), uint32(self.each))
        return bound(self.tree.joined(), self.table[chunk]), int64(self.table[chunk, 0]), part
