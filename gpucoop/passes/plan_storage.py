"""The `plan-storage` pass."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.groups import Group, index_in_block, this_cluster
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Integer, Number, Value, to_index
from gpucoop.dialects import kernel, types
from gpucoop.dialects.coop.group_types import CLUSTER, GroupType
from gpucoop.dialects.coop.groups import ScratchOp
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import GroupPass, at_start, before, replace
from gpucoop.passes.scratch_lifetimes import Lifetime, ScratchUses, find_lifetimes
from gpucoop.passes.shared_layout import reserve, unplaced_arrays
from gpucoop.target import padded

_MOST_PLACEMENTS, _FEWEST_TRIALS = 64 * 64, 8


@dataclass(frozen=True)
class PlanStorage(GroupPass):
    """Places shared arrays and scratch, and keeps each use of scratch from racing with the last.

    Scratch arrays share bytes unless they can be in use at once. One that would follow itself in
    a loop alternates between two buffers. Only where that takes more than `budget` bytes for one
    type of group, or more than is free, do barriers take the place of memory.
    """

    name = "plan-storage"

    budget: int = 8192

    def apply_to(self, function: kernel.FuncOp) -> None:
        for array in unplaced_arrays(function):
            type_ = types.type_of_array(array.result)
            size, alignment = types.bytes_of(type_), types.alignment_of(type_)
            _place(array, reserve(array, size, self.target, alignment))
        # Groups of different types drift apart freely, so each type has bytes of its own.
        by_group: dict[GroupType, list[ScratchOp]] = {}
        for op in find_ops(function, ScratchOp):
            by_group.setdefault(op.group_type, []).append(op)
        for group, arrays in by_group.items():
            self._place_scratch(function, group, arrays, is_last=group is list(by_group)[-1])

    def _place_scratch(
        self, function: kernel.FuncOp, group: GroupType, arrays: list[ScratchOp], *, is_last: bool
    ) -> None:
        siblings = group.count_in_block(function.threads)
        free = self.target.shared_bytes - function.shared_bytes
        plan = _plan(arrays, min(self.budget, free if is_last else free // 4) // siblings)
        base = reserve(arrays[0], plan.size * siblings, self.target)
        add_remark(arrays[0], f"scratch of {group}", plan.summary(siblings))
        if group.kind == CLUSTER:
            with at_start(function):  # A block must be running before another writes into it.
                this_cluster().sync()
        for first in {plan.lifetimes[array].first for array in plan.barriers_before}:
            with before(first):
                Group(group).sync()
        for array in arrays:
            with before(array):
                offset = base + plan.offsets[array] + index_in_block(Group(group)) * plan.size
            if array in plan.alternating:
                offset = _alternate(array, offset)
            _place(array, offset)


class _Plan(NamedTuple):
    """The scratch of one group."""

    lifetimes: dict[ScratchOp, Lifetime]
    barriers_before: list[ScratchOp]
    alternating: set[ScratchOp]
    offsets: dict[ScratchOp, int]
    size: int

    def summary(self, siblings: int) -> str:
        barriers = len({self.lifetimes[array].first for array in self.barriers_before})
        return (
            f"{self.size * siblings} bytes, {len(self.alternating)} double-buffered, "
            f"{barriers} reuse barriers"
        )


def _plan(arrays: list[ScratchOp], budget: int) -> _Plan:
    uses = ScratchUses(arrays)
    lifetimes = find_lifetimes(uses)
    # Two buffers are enough only if a barrier parts each use from the one after the next.
    needed = [
        each
        for each in arrays
        if each in lifetimes[each].draining and not lifetimes[each].has_barrier
    ]
    plan = _lay_out(uses, needed)
    optional: list[list[ScratchOp]] = []
    for batch in _batches(sorted(arrays, key=_size, reverse=True)):
        if plan.size > budget and (added := [a for a in batch if plan.lifetimes[a].draining]):
            optional.append(added)
            plan = _lay_out(uses, plan.barriers_before + added)
    for dropped in map(set, reversed(optional)):
        without = _lay_out(uses, [each for each in plan.barriers_before if each not in dropped])
        if without.size <= max(budget, plan.size):
            plan = without
    return plan


def _batches(arrays: list[ScratchOp]) -> list[list[ScratchOp]]:
    """The arrays whose barriers are tried together, since each trial lays out all arrays."""
    trials = max(_MOST_PLACEMENTS // len(arrays), _FEWEST_TRIALS)
    count = -(-len(arrays) // trials)
    return [arrays[start : start + count] for start in range(0, len(arrays), count)]


def _lay_out(uses: ScratchUses, barriers_before: list[ScratchOp]) -> _Plan:
    """Give each array the lowest bytes that no array it may meet has."""
    lifetimes = find_lifetimes(uses, barriers_before)
    meets = {array: each.live_with | each.draining for array, each in lifetimes.items()}
    alternating = {array for array in meets if array in meets[array]}
    offsets: dict[ScratchOp, int] = {}
    # For each span of bytes, the arrays that lie there, and all that those meet.
    spans: dict[tuple[int, int], tuple[set[ScratchOp], set[ScratchOp]]] = {}
    for array, others in meets.items():
        size = _size(array) * (2 if array in alternating else 1)
        taken = [
            span
            for span, (there, met) in spans.items()
            if not there.isdisjoint(others) or array in met
        ]
        start = offsets[array] = _first_gap(taken, size)
        there, met = spans.setdefault((start, start + size), (set(), set()))
        there.add(array)
        met |= others
    total = max(end for _, end in spans)
    return _Plan(lifetimes, barriers_before, alternating, offsets, total)


def _first_gap(taken: list[tuple[int, int]], size: int) -> int:
    start = 0
    for low, high in sorted(taken):
        if start + size > low and high > start:
            start = high
    return start


def _size(array: ScratchOp) -> int:
    return padded(types.bytes_of(array.result.type))


def _alternate(array: ScratchOp, offset: Integer) -> Value:
    """The offset of the current one of two buffers. Members agree, as all pass equally often."""
    with at_start(kernel.enclosing_kernel(array)):
        buffer_offset = ThreadData(1, dtypes.int32)
        buffer_offset[0] = 0
    with before(array):
        current: Value = buffer_offset[0]
        buffer_offset[0] = current ^ _size(array)
        return offset + current


def _place(array: kernel.SharedOp | ScratchOp, offset: Number) -> None:
    def build() -> list[SSAValue]:
        return [emit(kernel.SharedOp(array.result.type, to_index(offset))).result]

    replace(array, build)
