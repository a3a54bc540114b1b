"""Tiles of a column's rows, and how they pass through branches and through shared memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType, int32, int64
from gpucoop.builder.lazy import lang
from gpucoop.encodings import flags

if TYPE_CHECKING:
    from gpucoop.builder.coop.groups import Group
    from gpucoop.builder.values import Condition, Integer, Value


class Row(NamedTuple):
    value: Value
    is_valid: Any = True


def both(a: Condition, b: Condition) -> Any:
    """`a & b`, which emits nothing if one is known to be true."""
    return b if a is True else a if b is True else a & b


class RowTile(NamedTuple):
    """The rows that a group decodes together. Each member has a few pieces of `vector` of them.

    A *place* is a row counted from `first`.
    """

    group: Group
    first: Value
    begin: Value
    end: Value
    """The places between these two lie in the column. What the others hold is arbitrary."""
    items: int
    vector: int
    is_aligned: bool = False
    """Whether `first` is known to be a multiple of the size, and that a divisor of a block's."""

    @classmethod
    def of(cls, group: Group, first: Value, items: int, vector: int, length: Integer) -> RowTile:
        first = int64(first)
        begin, end = (lang.clamp(row - first, 0, group.count() * items) for row in (0, length))
        return cls(group, first, int32(begin), int32(end), items, vector)

    @property
    def size(self) -> int:
        return int(self.group.count()) * self.items

    @property
    def distances(self) -> range:
        """The distances from a member's first piece to each of its pieces."""
        return range(0, self.size, self.group.count() * self.vector)

    def starts(self) -> list[Value]:
        own = self.group.rank() * self.vector
        return [own + distance for distance in self.distances]

    def places(self) -> list[Value]:
        return [start + item for start in self.starts() for item in range(self.vector)]

    def is_whole(self) -> Value:
        return self.end - self.begin == self.size

    def holds(self, place: Value) -> Value:
        return (place >= self.begin) & (place < self.end)

    def inside(self) -> list[Value]:
        """`holds` for each of `places`. A loop would keep each place in a register of its own."""
        bounds = [(self.begin - start, self.end - start) for start in self.starts()]
        return [(begin <= n) & (end > n) for begin, end in bounds for n in range(self.vector)]

    def row_near(self, place: Integer) -> Value:
        """The row at a place, or the nearest that lies in the column."""
        return self.first + lang.clamp(place, self.begin, self.end - 1)

    def moved(self, rows: Integer) -> RowTile:
        return self._replace(first=self.first + rows, is_aligned=False)

    def pieces(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        return [items[at : at + self.vector] for at in range(0, self.items, self.vector)]


def either(
    condition: Condition, if_true: Callable[[], list[Row]], if_false: Callable[[], list[Row]]
) -> list[Row]:
    """A branch that gives rows."""
    seen: list[list[Row]] = []

    def packed(rows: list[Row]) -> tuple[list[Value], list[Any]]:
        seen.append(rows)
        pack = flags.packed if rows[0].value.dtype is dtypes.bool else lang.for_a_branch
        return pack([row.value for row in rows]), flags.packed([row.is_valid for row in rows])

    values, valid = lang.cond(condition, lambda: packed(if_true()), lambda: packed(if_false()))
    count, dtype = len(seen[0]), seen[0][0].value.dtype
    is_bool = dtype is dtypes.bool
    values = flags.unpacked(values, count) if is_bool else lang.regrouped(values, dtype)
    return list(map(Row, values, flags.unpacked(valid, count)))


class SharedRows:
    """A slot of scratch for each place of a tile, and `extra` slots after those."""

    def __init__(self, tile: RowTile, dtype: DType, *, has_nulls: bool, extra: int = 0) -> None:
        self._tile, count = tile, tile.size + extra
        self._values = lang.scratch_array(tile.group, count, dtype)
        self._flags = lang.scratch_array(tile.group, count, dtypes.bool) if has_nulls else None

    def __getitem__(self, place: Value) -> Row:
        return Row(self._values[place], True if self._flags is None else self._flags[place])

    def __setitem__(self, place: Integer, row: Row) -> None:
        self._values[place] = row.value
        if self._flags is not None:
            self._flags[place] = row.is_valid

    def write(self, rows: list[Row]) -> None:
        """Fill the caller's own slots."""
        for start, piece in zip(self._tile.starts(), self._tile.pieces(rows), strict=True):
            self._values.store(start, [row.value for row in piece])
            if self._flags is not None:
                self._flags.store(start, [dtypes.bool(row.is_valid) for row in piece])

    def read(self) -> list[Row]:
        starts, vector = self._tile.starts(), self._tile.vector
        fields = [self._values] if self._flags is None else [self._values, self._flags]
        items = ([item for at in starts for item in each.load(at, vector)] for each in fields)
        return list(map(Row, *items))
