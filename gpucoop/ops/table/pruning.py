"""Finds the rows that a filter may keep, from the zone maps of its columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Rows, bytes_to_read
from gpucoop.columns.segments import source_of
from gpucoop.formats.alike import Numbers
from gpucoop.formats.literals import integers_in
from gpucoop.formats.types import SortedStrings
from gpucoop.formats.zones import ZoneMap
from gpucoop.ops.column import Column
from gpucoop.ops.column.arrow import on_host
from gpucoop.ops.column.codes import ranks_of
from gpucoop.ops.table.filters import Condition, Filter
from gpucoop.ops.table.opening import Stored

Flags = np.ndarray[Any, np.dtype[np.bool_]]


class _Zones:
    """A zone map, decoded. What it does not tell is taken to allow everything."""

    def __init__(self, name: str, found: ZoneMap, strings: SortedStrings | None) -> None:
        self.edges = np.append(np.arange(0, found.length, found.size), found.length) + found.start
        self._name, self._strings = name, strings
        self._rows = Rows.of(found.type, source_of(found.layout, found.type), len(self.edges) - 1)
        self.size = bytes_to_read([self._rows])
        self._nulls, self._nans = map(self._statistic, ("null_count", "nan_count"))
        self._low, self._high = map(self._statistic, ("min", "max"))

    def _statistic(self, name: str) -> tuple[Any, Flags]:
        """A number for each zone, and whether that is known."""
        if name not in (names := list(dict(self._rows.type.fields))):
            return np.zeros(self._rows.length, int), np.zeros(self._rows.length, bool)
        rows = self._rows.field(names.index(name) + 1)
        rows = rows.field(1) if rows.type.kind == "struct" else rows
        rows = ranks_of(rows, self._strings) if rows.type.is_text and self._strings else rows
        decoded = Column(rows, self._name).decode()
        numbers = on_host(decoded.values)
        numbers = np.array(integers_in(numbers), object) if numbers.ndim > 1 else numbers
        is_known = numbers == numbers
        return numbers, is_known if decoded.validity is None else is_known & on_host(
            decoded.validity
        )

    def may_match(self, condition: Condition) -> Flags:
        (nulls, knows_nulls), (nans, knows_nans) = self._nulls, self._nans
        has_others = nulls * knows_nulls + nans * knows_nans != np.diff(self.edges)
        found: Flags = has_others & self._meets(condition.intervals)
        found |= condition.keeps_nulls & (~knows_nulls | (nulls > 0))
        found |= condition.keeps_nan & (~knows_nans | (nans > 0))
        return found

    def _meets(self, intervals: list[tuple[Any, Any]]) -> Flags:
        """Whether some interval reaches into the range of each zone."""
        (low, knows_low), (high, knows_high) = self._low, self._high
        starts, ends = (np.array([each[n] for each in intervals], object) for n in (0, 1))
        first = ends.astype(low.dtype).searchsorted(low) * knows_low if knows_low.any() else 0
        stop = starts.astype(high.dtype).searchsorted(high, "right") if knows_high.any() else 0
        meets: Flags = first < np.where(knows_high, stop, len(intervals))
        return meets


def pruned(filter_: Filter, columns: Mapping[str, Stored], length: int) -> tuple[Ranges, int]:
    """The rows of the zones that may have a match, and the bytes of the zone maps."""
    zones = {
        name: [_Zones(name, each, filter_.strings.get(name)) for each in columns[name].zone_maps()]
        for name in filter_.columns
    }
    maps = [each for own in zones.values() for each in own]
    edges = np.unique(np.concatenate([[0, length], *(each.edges for each in maps)]))

    def may_match(condition: Condition) -> Flags:
        flags = np.ones(len(edges) - 1, bool)
        for each in zones[condition.column]:
            places = edges.searchsorted(each.edges)
            flags[places[0] : places[-1]] &= each.may_match(condition).repeat(np.diff(places))
        return flags

    kept = np.any([np.all(list(map(may_match, each)), axis=0) for each in filter_.clauses], axis=0)
    turns: Numbers = edges[np.flatnonzero(np.diff(kept, prepend=False, append=False))]
    return Ranges(turns[::2], turns[1::2] - turns[::2]), sum(each.size for each in maps)
