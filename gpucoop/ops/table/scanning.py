"""Takes some columns of files through a filter, a batch of rows at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeAlias

from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Rows, bytes_to_read, in_batches
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.jit.inspection import Explanation
from gpucoop.ops.column import Column, as_loaded
from gpucoop.ops.column.decoded import Decoded
from gpucoop.ops.table.decoded import Table, as_chunks, unknown_column
from gpucoop.ops.table.filters import filter_of
from gpucoop.ops.table.matching import matches
from gpucoop.ops.table.opening import Stored
from gpucoop.ops.table.pruning import pruned
from gpucoop.ops.table.selection import rows_at
from gpucoop.runtime.selection import device_for
from gpucoop.trees import MOST_ROWS

Batch: TypeAlias = dict[str, Column]

_SHARE_FOR_A_BATCH = 32
"""A filtered scan loads at most this fraction of the device's memory at a time."""


class Scan:
    """It has read the zone maps, and knows which rows are left."""

    def __init__(
        self, stored: Mapping[str, Stored], length: int, columns: Any, filters: Any
    ) -> None:
        self._stored, self._device = stored, device_for(())
        self._wanted = list(stored) if columns is None else self._names(columns)
        self._filter = None if filters is None else filter_of(filters, self._type_of)
        self._tested = self._filter.columns if self._filter else []
        self.ranges = self._all = Ranges.of(0, length)
        self._zone_bytes = 0
        if self._filter:
            self.ranges, self._zone_bytes = pruned(self._filter, stored, length)

    def _names(self, columns: Any) -> list[str]:
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            raise InvalidTypeError(f"columns is a list of names; got {describe(columns)}")
        for name in (names := list(columns)):
            self._type_of(name)
        if len(set(names)) < len(names):
            raise InvalidValueError(f"a column can be named only once; got {describe(names)}")
        return names

    def _type_of(self, name: Any) -> Any:
        if not isinstance(name, str) or name not in self._stored:
            raise unknown_column(name, list(self._stored))
        return Column(self._stored[name].whole.rows(), name).type

    def _columns(self, ranges: Ranges) -> dict[str, Column]:
        """All that are read, the filter's first. Their memory goes when they do."""
        kept: set[Any] = set()
        names = dict.fromkeys([*self._tested, *self._wanted])
        columns = {
            name: Column(Rows(self._stored[name].whole, ranges, kept), name) for name in names
        }
        for column in columns.values():
            with column._naming_errors():
                column._rows.whole.source()
        return columns

    def _bytes_of(self, ranges: Ranges) -> int:
        return bytes_to_read(each._rows for each in self._columns(ranges).values())

    def _parts(self, *limits: int) -> Iterator[Ranges]:
        rows = [each._rows for each in self._columns(self.ranges).values()]
        return map(self.ranges.within, in_batches(rows, self.ranges.length, *limits))

    def _loading(self, ranges: Ranges) -> Iterator[Column]:
        return as_loaded(list(self._columns(ranges).values()), self._device)

    def _filtered(self, ranges: Ranges, loaded: Iterator[Column]) -> tuple[int, Iterator[Column]]:
        """The number of the rows that are kept, and the wanted columns of those, in any order."""
        if self._filter is None:
            return ranges.length, loaded
        tested = {str(each.name): each for each in islice(loaded, len(self._tested))}
        numbers = matches(self._filter, tested, self._device)
        columns = chain((each for name, each in tested.items() if name in self._wanted), loaded)
        return numbers.shape[0], (Column(rows_at(c._rows, numbers), c.name) for c in columns)

    def table(self, **options: Any) -> Table:
        parts = [self.ranges]
        if self._filter and self.ranges.length:
            parts = list(self._parts(MOST_ROWS, self._device.total_bytes // _SHARE_FOR_A_BATCH))
        counts, found = zip(*(self._decoded(ranges, options) for ranges in parts), strict=True)
        joined = {
            name: _joined([each.pop(name) for each in found], options) for name in self._wanted
        }
        self._device.synchronize()  # It raises what decoding has found wrong, and frees the chunks.
        return Table(joined, sum(counts))

    def _decoded(self, ranges: Ranges, options: dict[str, Any]) -> tuple[int, dict[Any, Decoded]]:
        count, columns = self._filtered(ranges, self._loading(ranges))
        return count, {each.name: each.decode(**options) for each in columns}

    def batches(self, most_rows: int, report: Callable[[int], object]) -> Iterator[Batch]:
        """One is loaded while another is used. `report` gets the rows that each is picked from."""
        parts, process = self._parts(most_rows), os.getpid()
        with ThreadPoolExecutor(1, "gpucoop") as thread:
            ahead = ((each, thread.submit(list, self._loading(each))) for each in parts)
            pending = list(islice(ahead, 1))
            while pending:
                if os.getpid() != process:
                    raise InvalidValueError("batches do not go on in a forked process; begin anew")
                rows = pending[0][0].length
                ready = self._batch(*pending.pop())
                pending += islice(ahead, 1)
                if ready:
                    yield ready.pop()  # Nothing here keeps it, so it goes when its user drops it.
                report(rows)

    def _batch(self, ranges: Ranges, loaded: Future[list[Column]]) -> list[Batch]:
        """The batch in a list, unless it has no rows."""
        count, columns = self._filtered(ranges, iter(loaded.result()))
        found = {each.name: each for each in columns}
        return [{name: found[name] for name in self._wanted}] if count else []

    def explanation(self) -> Explanation:
        read, whole = map(self._bytes_of, (self.ranges, self._all))
        return Explanation(
            "zone_maps" if read < whole else "all_rows",
            is_complete=False,
            bytes_read=read + self._zone_bytes,
            bytes_spared=whole - read,
        )


def _joined(parts: list[Decoded], options: dict[str, Any]) -> Decoded:
    return parts[0] if len(parts) == 1 else Column(as_chunks(parts)).decode(**options)
