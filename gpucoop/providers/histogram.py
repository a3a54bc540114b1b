"""The providers of `coop.histogram`. Both add up the counts in shared memory."""

from gpucoop.builder import atomic, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.geometry import item_numbers
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.neighbors import discontinuity
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.coop.sorts import radix_sort_keys
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value, number_of
from gpucoop.builder.vectors import from_vector
from gpucoop.dialects.coop.groups import tile_length
from gpucoop.dialects.coop.runs import HistogramOp
from gpucoop.providers.collective import CollectiveProvider, slot_bytes


def by_preference(op: HistogramOp) -> list["Atomic"]:
    return [Atomic(), Sort()]


class Atomic(CollectiveProvider[HistogramOp]):
    """Each sample adds one to its bin."""

    name = "atomic"

    def scratch_bytes(self, op: HistogramOp) -> int:
        return slot_bytes(op.group_type.size * tile_length(op.counts), [op.counts])

    def additions(
        self, group: Group, samples: list[Value], bins: int
    ) -> list[tuple[Value, Integer]]:
        """The bins that the caller adds to, and how much. A sample of no bin is `bins` or more."""
        return [(each, 1) for each in samples]

    @func
    def results(self, op: HistogramOp, group: Group) -> list[list[Value]]:
        bins, count = op.bins.value.data, tile_length(op.counts)
        samples = from_vector(op.samples, uint32)
        if op.valid_items is not None:
            pairs = zip(item_numbers(group, len(samples)), samples, strict=True)
            samples = [select(n < number_of(op.valid_items), each, bins) for n, each in pairs]
        additions = self.additions(group, samples, bins)
        counters = scratch_array(group, group.count() * count, int32)
        counters.store(group.rank() * count, [0] * count)
        group.sync()
        for number, amount in additions:
            if number < bins:
                atomic.add(counters, number, amount)
        group.sync()
        return [list(counters.load(group.rank() * count, count))]


class Sort(Atomic):
    """The samples are sorted first, so that only the ends of a run touch its bin."""

    name = "sort"

    def additions(
        self, group: Group, samples: list[Value], bins: int
    ) -> list[tuple[Value, Integer]]:
        keys = [math.minimum(each, bins) for each in samples]
        keys = radix_sort_keys(group, keys, end_bit=bins.bit_length())
        heads, tails = discontinuity(group, keys, mode="heads_and_tails")
        rows = zip(keys, heads, tails, item_numbers(group, len(keys)), strict=True)
        return [
            (select(head | tail != 0, key, bins), tail * int32(n + 1) - head * int32(n))
            for key, head, tail, n in rows
        ]
