"""The sizes of rows that hold several elements, checked against the elements that there are."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpucoop.builder.dtypes import uint32, uint64
from gpucoop.builder.lazy import lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import child, encoding, option, size
from gpucoop.encodings.mappings import Aligned
from gpucoop.encodings.nodes import Number
from gpucoop.encodings.tiles import Row
from gpucoop.trees import INTEGER, SIZE

if TYPE_CHECKING:
    from gpucoop.builder.values import Integer, Value


@encoding("extents", SIZE)
class Extents(Aligned):
    """The size of each list, which runs from its start to its end among so many `elements`.

    With `are_sizes`, an end counts from its own start. A list that does not lie among the elements,
    or has 2^32 or more, is a device error, and empty.

    ```mlir
    %column = codec.extents %codes, ends %codes, elements %rows : !codec.column<i32>
    ```
    """

    uses_scratch = True

    starts: Column = child(INTEGER)
    ends: Column = child(INTEGER)
    elements: Number = size()
    are_sizes: bool = option(bool, default=False)

    def decode_row(self, row: Value) -> Row:
        start, end = (uint64(each.row_at(row).value) for each in (self.starts, self.ends))
        return Row(size_between(start, start + end if self.are_sizes else end, self.elements))


def size_between(start: Value, stop: Value, limit: Integer, most: int = uint32.highest) -> Value:
    """The size of a range that lies below a limit. Any other is an error, and has the size 0."""
    start, stop = uint64(start), uint64(stop)
    fits = (start <= stop) & (stop <= uint64(limit)) & (stop - start <= most)
    lang.check(
        fits, "a column is corrupt: it has a value from ", start, " to ", stop, " of ", limit
    )
    return lang.select(fits, uint32(stop - start), uint32(0))
