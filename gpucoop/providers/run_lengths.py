"""The provider of `coop.run_length_decode`: runs mark their starts, and a scan spreads those."""

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import ThreadData, array_of
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.accesses import store
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scan import exclusive_sum, inclusive_scan
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.dtypes import int32, uint16
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.coop.groups import tile_length
from gpucoop.dialects.coop.runs import RunLengthDecodeOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.collective import (
    CollectiveProvider,
    columns_of,
    items_of,
    scratch_like,
    slot_bytes,
)
from gpucoop.target import padded


def by_preference(op: RunLengthDecodeOp) -> list["Marks"]:
    return [Marks()]


class Marks(CollectiveProvider[RunLengthDecodeOp]):
    name = "marks"

    def scratch_bytes(self, op: RunLengthDecodeOp) -> int:
        size = op.group_type.size
        marks = padded(size * op.items.value.data * int32.itemsize)
        return marks + slot_bytes(size * (tile_length(op.lengths) | 1), op.values)

    @func
    def results(self, op: RunLengthDecodeOp, group: Group) -> list[list[Value]]:
        runs, count, offset = _Runs(op, group), op.items.value.data, number_of(op.offset)
        if not op.destinations:
            start = runs.total.dtype(math.minimum(offset, runs.total))
            return [[runs.total], *columns_of(runs.decoded(start, count))]
        for start in range(0, runs.total, group.count() * count):
            columns = columns_of(runs.decoded(runs.total.dtype(start), count))
            for array, column in zip(map(array_of, op.destinations), columns, strict=True):
                store(group, array, column, start=offset + start, valid_items=runs.total - start)
        return [[runs.total]]


class _Runs:
    """Where the caller's runs start and end, and the values of all runs in shared memory."""

    def __init__(self, op: RunLengthDecodeOp, group: Group) -> None:
        (lengths,), values = columns_of(items_of([op.lengths])), items_of(op.values)
        total, pitch = ThreadData(1), len(values) | 1  # An odd pitch has no bank conflicts.
        starts = exclusive_sum(group, ThreadData.of(lengths), aggregate_output=total)
        self.total: Value = total[0]
        self._group, self._bounds = group, [*starts, starts[len(lengths) - 1] + lengths[-1]]
        self._first = int32(group.rank() * pitch)
        self._mark_type = uint16 if uint16.holds(group.count() * pitch) else int32
        self._values = scratch_like(group, group.count() * pitch, values[0])
        for n, value in enumerate(values):
            self._values[self._first + n] = value

    @func
    def decoded(self, start: Value, count: int) -> list[Payload]:
        """The caller's items of the tile that starts there."""
        group, size = self._group, self._group.count() * count
        marks = scratch_array(group, size, self._mark_type)
        first = int32(group.rank() * count)
        marks.store(first, [0] * count)
        group.sync()
        places = [math.maximum(each - start, 0) for each in self._bounds]
        if places[0] < size:
            for n in unroll(len(places) - 1):
                if places[n] < math.minimum(places[n + 1], size):
                    marks[places[n]] = self._first + n
        group.sync()
        slots = inclusive_scan(
            group, ThreadData.of([int32(x) for x in marks.load(first, count)]), "max"
        )
        items, left = [self._values[slot] for slot in slots], self.total - start - first
        if left < count:
            items = [
                tuple([select(n < left, x, x.dtype(0)) for x in item])
                for n, item in enumerate(items)
            ]
        return items
