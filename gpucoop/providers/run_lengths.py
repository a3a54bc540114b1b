"""The provider of `coop.run_length_decode`: each thread finds its first run, and walks on."""

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import ThreadData, array_of
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.accesses import store
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scan import inclusive_sum
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast, number_of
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


def by_preference(op: RunLengthDecodeOp) -> list["Search"]:
    return [Search()]


class Search(CollectiveProvider[RunLengthDecodeOp]):
    name = "search"

    def scratch_bytes(self, op: RunLengthDecodeOp) -> int:
        return slot_bytes(op.group_type.size * tile_length(op.lengths), [op.lengths, *op.values])

    @func
    def results(self, op: RunLengthDecodeOp, group: Group) -> list[list[Value]]:
        runs, count, offset = _Runs(op, group), op.items.value.data, number_of(op.offset)
        first = group.rank() * count
        if not op.destinations:
            return [
                [runs.total],
                *columns_of(runs.decoded(math.minimum(offset, runs.total) + first, count)),
            ]
        for start in range(0, runs.total, group.count() * count):
            columns = columns_of(runs.decoded(start + first, count))
            for array, column in zip(map(array_of, op.destinations), columns, strict=True):
                store(group, array, column, start=offset + start, valid_items=runs.total - start)
        return [[runs.total]]


class _Runs:
    """Where each run ends, and its value, in shared memory."""

    def __init__(self, op: RunLengthDecodeOp, group: Group) -> None:
        (lengths,) = columns_of(items_of([op.lengths]))
        values = items_of(op.values)
        total = ThreadData(1)
        ends = inclusive_sum(group, ThreadData.of(lengths), aggregate_output=total)
        self.total: Value = total[0]
        self._count, first = group.count() * len(values), group.rank() * len(values)
        self._ends = scratch_array(group, self._count, self.total.dtype)
        self._values = scratch_like(group, self._count, values[0])
        self._ends.store(first, ends)
        self._values.store(first, values)
        group.sync()

    @func
    def decoded(self, first: Value, count: int) -> list[Payload]:
        run = self._run_at(first)
        items: list[Payload] = []
        end = self._ends[run]
        for place in [first + n for n in unroll(count)]:
            while end <= place < self.total:  # It goes round again only for empty runs.
                run += 1
                end = self._ends[run]
            items = [
                *items,
                tuple([select(place < self.total, x, x.dtype(0)) for x in self._values[run]]),
            ]
        return items

    def _run_at(self, place: Value) -> Value:
        """The first run that ends after the place, or else the last."""
        run, last = cast(0, int32), self._count - 1
        for step in (1 << power for power in reversed(range(last.bit_length()))):
            further = math.minimum(run + step, last)
            run = select(self._ends[further - 1] <= place, further, run)
        return run
