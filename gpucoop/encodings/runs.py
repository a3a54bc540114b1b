"""Run-end encoding. A warp has a lane for each run of its tile, and then every row looks back.

A run leaves its value in the slot of its first place, and sets that place's bit among the marks.
Each row then takes the slot of the last mark at or before it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpucoop.builder.dtypes import int32, int64, uint32
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.base import Column
from gpucoop.encodings.declarations import array, child, encoding, size
from gpucoop.encodings.nodes import Buffer, Number
from gpucoop.encodings.rules import Rule, covers, equally_long, has_values
from gpucoop.encodings.tiles import Row, RowTile, SharedRows
from gpucoop.target import WARP_SIZE
from gpucoop.trees import COUNT, INTEGER, SAME

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer, Value

_ITEMS_FOR_A_RUN = 16
"""The items for which a lane fetches one more run at a time, to wait less often."""


@encoding("run_end")
class RunEnd(Column):
    """`values[k]`, for the first `k` with `ends[k] > row`.

    The ends are unsigned, strictly increase, and reach the length. An `index` of them is as for
    `codec.patches`.

    ```mlir
    %column = codec.run_end %codes, values %ints, length %rows : !codec.column<i32>
    ```
    """

    searches = True
    most_items = WARP_SIZE  # A lane has one word of marks.

    ends: Column = child(INTEGER, is_lookup=True)
    values: Column = child(SAME, is_lookup=True)
    length: Number = size()
    index: Buffer = array(COUNT, default=None)

    @property
    def has_nulls(self) -> bool:
        return self.values.has_nulls

    def rules(self) -> Iterator[Rule]:
        yield equally_long(self, "ends", "values")
        yield has_values(self)
        if self.index is not None:
            yield covers(self.index, self.length)

    def decode_row(self, row: Value) -> Row:
        run, ends_here = self.ends.search(self.index, row)
        return self.values.row_at(lang.minimum(run + int64(ends_here), self.values.num_rows - 1))

    def decode_tile(self, tile: RowTile) -> list[Row]:
        slots = SharedRows(tile, self.dtype, has_nulls=self.has_nulls, extra=WARP_SIZE)
        marks, lane = lang.scratch_array(tile.group, WARP_SIZE, uint32), tile.group.rank()
        marks[lane] = 0
        tile.group.sync()
        self._mark(tile, slots, marks)
        tile.group.sync()
        own = marks[lane]
        before = _last_mark_before(own, tile)
        rows = []
        for start in tile.starts():
            word, slot = (_of_lane(tile, each, start // WARP_SIZE) for each in (own, before))
            bit = start % WARP_SIZE
            slot = _last_mark(word << WARP_SIZE - 1 - bit, start, slot)
            for item in range(tile.vector):
                if item:
                    slot = lang.select(word >> bit & 1 << item != 0, start + item, slot)
                rows.append(slots[slot])
        return rows

    @func
    def _mark(self, tile: RowTile, slots: SharedRows, marks: Array) -> None:
        low, count = self.ends.candidates(self.index, tile)
        last, lane = self.ends.num_rows - 1, tile.group.rank()
        count = int32(lang.minimum(int64(count), last - low))
        at_once = range(0, WARP_SIZE * (tile.items // _ITEMS_FOR_A_RUN + 1), WARP_SIZE)
        carried, number = int32(0), int32(0)
        while number <= count:  # There is one more run than ends: that which leaves the tile.
            runs = [low + lang.minimum(number + lane + each, count) for each in at_once]
            for end, row in [(self.ends.row_at(n).value, self.values.row_at(n)) for n in runs]:
                stop = int32(lang.clamp(int64(end) - tile.first, 0, tile.end))
                passed = _of_lane(tile, stop, (lane - 1) % WARP_SIZE)
                start, carried = lang.select(lane == 0, carried, passed), passed
                # An empty run goes to the lane's extra slot: under the branch, the value would be
                # asked for only once the end has arrived.
                slots[lang.select(start < stop, start, tile.size + lane)] = row
                if start < stop:
                    lang.atomic.or_(marks, start // WARP_SIZE, uint32(1) << start % WARP_SIZE)
            number += at_once.stop


def _of_lane(tile: RowTile, value: Value, lane: Integer) -> Value:
    return lang.shuffle("idx", lang.lane_mask(tile.group), value, lane)


def _last_mark(marks: Value, top: Value, otherwise: Integer) -> Value:
    """The highest bit of the marks stands for the place `top`."""
    return lang.select(marks != 0, top - int32(lang.clz(marks)), otherwise)


def _last_mark_before(marks: Value, tile: RowTile) -> Value:
    """The place of the last mark in the words of the lanes below."""
    lane = tile.group.rank()
    last = _of_lane(
        tile, _last_mark(marks, lane * WARP_SIZE + WARP_SIZE - 1, 0), lang.maximum(lane - 1, 0)
    )
    for power in range((tile.items - 2).bit_length()):
        last = lang.maximum(last, _of_lane(tile, last, lang.maximum(lane - (1 << power), 0)))
    return last
