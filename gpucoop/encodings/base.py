"""The base class of the encodings, and the two nodes that it needs itself: patches and slices."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import int32, int64, uint32, uint64
from gpucoop.builder.lazy import func, lang
from gpucoop.encodings.declarations import array, child, encoding, size
from gpucoop.encodings.nodes import Buffer, Node, Number
from gpucoop.encodings.rules import Rule, covers, equally_long, within
from gpucoop.encodings.tiles import Row, RowTile, SharedRows
from gpucoop.target import WARP_SIZE
from gpucoop.trees import COUNT, INDEX_ROWS, INTEGER, MOST_ROWS, SAME

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer, Value

Change: TypeAlias = Callable[[Row], Row]


@dataclass(frozen=True)
class Column(Node, ABC):
    """A node that has rows. An encoding must define `decode_row`, and the rest has safe defaults.

    The patches are applied here, so an encoding's methods leave them out.
    """

    uses_scratch: ClassVar[bool] = True
    """Whether `decode_tile` passes its rows through `SharedRows`, as the default does."""
    keeps_words: ClassVar[bool] = False
    """Whether one-byte values go through `decode_tile` four to a register."""
    most_items: ClassVar[int | None] = None
    """The most rows that `decode_tile` can give a thread."""
    patches_set_nulls: ClassVar[bool] = False
    absorbs_slices: ClassVar[bool] = False
    """Whether a slice of the node is the same kind of node, with what `slice_changes` gives."""

    patches: Patches | None = field(default=None, kw_only=True)

    @abstractmethod
    def decode_row(self, row: Value) -> Row:
        """What a row holds, which a thread finds by itself. The row lies in the column."""

    @func
    def decode_tile(self, tile: RowTile) -> list[Row]:
        """The caller's rows of a tile that its warp decodes together. One lies in the column."""
        slots = SharedRows(tile, self.dtype, has_nulls=self.has_nulls)
        for place in range(tile.group.rank(), tile.size, WARP_SIZE):
            slots[place] = self.decode_row(int64(tile.row_near(place)))
        tile.group.sync()
        return slots.read()

    @property
    def num_rows(self) -> Number:
        """The field `length`, or else the rows of the first input."""
        length = getattr(self, "length", None)
        return getattr(self, self.input_names[0]).num_rows if length is None else length

    @property
    def has_nulls(self) -> bool:
        """Whether any row can be null. By default the first input says."""
        return bool(self.input_names) and getattr(self, self.input_names[0]).has_nulls

    def slice_changes(self, start: Number, length: Number) -> dict[str, Any]:
        return {"length": length}

    def deferring(self, tile: RowTile) -> tuple[RowTile, Change] | None:
        """The tile of the node's one input, and what the node does to a row of that.

        A node gives these if it is cheaper to do that to each patch below it too than to have the
        rows patched before it. `decode_tile` is then not called.
        """
        return None

    def common_rules(self) -> Iterator[Rule]:
        yield from super().common_rules()
        if self.patches and self.patches.index is not None:
            yield covers(self.patches.index, self.patches.offset + self.num_rows)

    def inputs(self) -> dict[str, Column]:
        """The children whose rows are the node's own."""
        return self._named(self.input_names)

    def aligned(self) -> list[Column]:
        """The column, its inputs, theirs, and so on."""
        return [self, *(node for each in self.inputs().values() for node in each.aligned())]

    def with_first_input(self, column: Column) -> Column:
        return self.changed({self.input_names[0]: column})

    def sliced(self, start: Number, length: Number) -> Column:
        """Some rows, with the slice as far down as it goes, and merged with any that it meets."""
        if not self.absorbs_slices:
            return Slice(self.dtype, self, start, length)
        changes = self.slice_changes(start, length)
        if self.patches:
            changes["patches"] = self.patches.changed({"offset": self.patches.offset + start})
        return self.changed(changes)

    def row_at(self, row: Integer) -> Row:
        """`decode_row`, under the patches."""
        found, patches = self.decode_row(row := int64(row)), self.patches
        if patches is None:
            return found
        number, is_patched = patches.rows.search(patches.index, row + patches.offset)

        def patched() -> Row:
            patch = patches.values.row_at(number)
            return patch if self.patches_set_nulls else Row(patch.value, found.is_valid)

        chosen: Row = lang.cond(is_patched, patched, lambda: found)
        return chosen

    def rows_of(self, tile: RowTile) -> list[Row]:
        """`decode_tile`, under the patches, which a lane each puts in shared memory."""
        rows, pending = self._with_pending(tile, lambda row: row, [])
        if not pending:
            return rows
        sets_nulls = self.patches_set_nulls and self.has_nulls
        slots = SharedRows(tile, rows[0].value.dtype, has_nulls=sets_nulls)
        slots.write(rows)
        for each in pending:
            tile.group.sync()
            each.scatter(slots)
        tile.group.sync()
        if sets_nulls:
            return slots.read()
        return [Row(new.value, old.is_valid) for old, new in zip(rows, slots.read(), strict=True)]

    def _with_pending(
        self, tile: RowTile, change: Change, pending: list[_Pending]
    ) -> tuple[list[Row], list[_Pending]]:
        """The rows after a change, and the patches that they still lack, the lowest first."""
        if self.patches is not None:
            pending = [_Pending.of(self.patches, tile, change), *pending]
        if (deferred := self.deferring(tile)) is None:
            pending = [each.requested() for each in pending]
            return list(map(change, self.decode_tile(tile))), pending
        (source,), (tile, own) = self.inputs().values(), deferred
        if source.patches_set_nulls:  # The patches above it leave nulls alone.
            pending = [each.requested() for each in pending]
            return [change(own(row)) for row in source.rows_of(tile)], pending
        return source._with_pending(tile, lambda row: change(own(row)), pending)

    @func
    def search(self, index: Array | None, wanted: Value) -> tuple[Value, Value]:
        """How many of the column's values lie below the wanted one, and whether that is among them.

        Values that are out of order give some count up to their number.
        """
        if index is None:
            low, high = int64(0), int64(self.num_rows)
        else:
            low, high = _indexed(index, wanted)
        is_found = dtypes.bool(False)
        while low < high:
            middle = (low + high) >> 1
            position = int64(self.row_at(middle).value)
            low = lang.select(position < wanted, middle + 1, low)
            high = lang.select(position < wanted, high, middle)
            is_found |= position == wanted
        return low, is_found

    def candidates(self, index: Array | None, tile: RowTile) -> tuple[Value, Value]:
        """Which of the column's values may name a row of the tile: the first, and how many."""
        first = tile.first + tile.begin
        if index is not None:
            low, high = _indexed(index, first, tile.end - tile.begin)
            return low, int32(high - low)
        low, high = (self.search(None, row)[0] for row in (first, tile.first + tile.end))
        return low, int32(lang.clamp(high - low, 0, tile.size))


def _indexed(index: Array, first: Value, count: Integer = 1) -> tuple[Value, Value]:
    """The range of the positions that may lie among so many rows."""
    entry, offset = uint64(first) // INDEX_ROWS, uint32(first) % INDEX_ROWS
    further = (offset + uint32(count - 1)) // INDEX_ROWS + 1
    return int64(index[entry]), int64(index[entry + further])


@encoding("patches")
class Patches(Node):
    """Row `rows[k] - offset` of the column that owns these gets `values[k]`.

    The rows are unsigned, and strictly increase. Whether a row is null does not change, unless the
    owner is `codec.sparse`. Entry `b` of an `index` counts the rows below `256 * b`, up to the
    first such bound at or past the column's end. It spares each tile a search, and its entries are
    trusted.

    ```mlir
    %fixes = codec.patches %codes, values %ints, offset %row, index %words : !codec.patches<i32>
    ```
    """

    searches = True

    rows: Column = child(INTEGER, is_lookup=True)
    values: Column = child(SAME, is_lookup=True)
    offset: Number = size()
    index: Buffer = array(COUNT, default=None)

    def rules(self) -> Iterator[Rule]:
        yield equally_long(self, "rows", "values")
        yield within(self.offset, MOST_ROWS), "the offset lies in 0..2^48; got ", self.offset

    def fetch(self, number: Value) -> tuple[Value, Row]:
        """The row that a patch names, and what it puts there."""
        return self.rows.row_at(number).value, self.values.row_at(number)


class _Pending(NamedTuple):
    """Patches on their way. Those of several nodes share one trip through shared memory."""

    patches: Patches
    tile: RowTile
    """The tile, in the numbering of the patches."""
    low: Value
    amount: Value
    change: Change
    """What the nodes above their owner do to the rows before they are patched."""
    fetched: Any = None
    """The lane's first patch."""

    @classmethod
    def of(cls, patches: Patches, tile: RowTile, change: Change) -> _Pending:
        tile = tile.moved(patches.offset)
        return cls(patches, tile, *patches.rows.candidates(patches.index, tile), change)

    def requested(self) -> _Pending:
        """Ask for the first patches before the rows, so that both arrive together."""
        patches, lane = self.patches, self.tile.group.rank()
        none = patches.rows.dtype(0), Row(patches.dtype(0))
        fetched = lang.cond(
            lane < self.amount, lambda: patches.fetch(self.low + lane), lambda: none
        )
        return self._replace(fetched=fetched)

    @func
    def scatter(self, slots: SharedRows) -> None:
        tile, (position, row) = self.tile, self.fetched
        number = tile.group.rank_as(int32)
        while number < self.amount:
            place = uint32(position) - uint32(tile.first)
            if place < tile.size:
                slots[place] = self.change(row)
            number += WARP_SIZE
            if number < self.amount:
                position, row = self.patches.fetch(self.low + number)


@encoding("slice")
class Slice(Column):
    """So many rows of a column, from `start` on.

    ```mlir
    %column = codec.slice %ints, start %row, length %rows : !codec.column<i32>
    ```
    """

    is_costly = uses_scratch = False
    keeps_words = absorbs_slices = True

    source: Column = child(SAME)
    start: Number = size()
    length: Number = size()

    def rules(self) -> Iterator[Rule]:
        rows = self.source.num_rows
        message = self.length, " rows from row ", self.start, " on lie outside a column of ", rows
        yield within(self.start, rows - self.length), *message

    def sliced(self, start: Number, length: Number) -> Column:
        if self.patches:
            return super().sliced(start, length)
        return self.source.sliced(self.start + start, length)

    def slice_changes(self, start: Number, length: Number) -> dict[str, Any]:
        return {"start": self.start + start, "length": length}

    def decode_row(self, row: Value) -> Row:
        return self.source.row_at(row + self.start)

    def deferring(self, tile: RowTile) -> tuple[RowTile, Change]:
        return tile.moved(self.start), lambda row: row
