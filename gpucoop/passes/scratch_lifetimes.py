"""Finds which scratch arrays of one group type can be in use at the same moment.

An array is live from its first use to its last. After that it drains: the thread that we follow is
done with it, but a slower member of its group may not be, until a barrier that covers the group.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeAlias

from xdsl.dialects import scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, Region

from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import IsMemberOp, ScratchOp, SyncOp
from gpucoop.dialects.kernel import enclosing_kernel
from gpucoop.dialects.walks import find_ops, ops_in

Draining: TypeAlias = frozenset[ScratchOp]


@dataclass
class Lifetime:
    first: Operation
    last: Operation
    """The first and the last op of the array's own block that use it, or hold an op that does."""
    has_barrier: bool = False
    live_with: set[ScratchOp] = field(default_factory=set)
    """The arrays that are live when this one starts."""
    draining: set[ScratchOp] = field(default_factory=set)
    """The arrays that may still be draining when this one starts. In a loop, itself too."""


class ScratchUses:
    """The uses of some arrays and their kernel's barriers, found once for all plans to try."""

    def __init__(self, arrays: Sequence[ScratchOp]) -> None:
        self.function = enclosing_kernel(arrays[0])
        self.group: GroupType = arrays[0].group_type
        positions = {op: position for position, op in enumerate(ops_in(self.function))}
        self.extents = {array: _extent(array, positions) for array in arrays}
        barriers = find_ops(self.function, SyncOp)
        steps = _with_ancestors([*barriers, *chain(*self.extents.values())])
        self.steps: dict[Block | None, list[Operation]] = {}
        """Of each block, the ops that are or hold a barrier or an end of a lifetime."""
        for op in sorted(steps & positions.keys(), key=positions.__getitem__):
            self.steps.setdefault(op.parent, []).append(op)


def find_lifetimes(
    uses: ScratchUses, barriers_before: Collection[ScratchOp] = ()
) -> dict[ScratchOp, Lifetime]:
    """The lifetimes as they would be with a barrier added before the start of some arrays."""
    analysis = _Analysis(uses, barriers_before)
    analysis.through_op(uses.function, frozenset())
    return analysis.lifetimes


def _with_ancestors(ops: Sequence[Operation]) -> set[Operation]:
    found: set[Operation] = set()
    pending = list(ops)
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += filter(None, [op.parent_op()])
    return found


def _extent(array: ScratchOp, positions: dict[Operation, int]) -> tuple[Operation, Operation]:
    block, users, views = array.parent, set(), [array.results[0]]
    assert block is not None
    while views:
        for use in views.pop().uses:
            user = use.operation
            users.add(block.find_ancestor_op_in_block(user))
            # An array that is yielded lives on in the results of the op around the yield.
            carrier = user.parent_op() if user.next_op is None else user
            assert carrier is not None
            views.extend(each for each in carrier.results if isinstance(each.type, MemRefType))
    ordered = sorted(filter(None, users), key=positions.__getitem__) or [array]
    return ordered[0], ordered[-1]


class _Analysis:
    def __init__(self, uses: ScratchUses, barriers_before: Collection[ScratchOp]) -> None:
        self._group, self._steps = uses.group, uses.steps
        self.lifetimes = {array: Lifetime(*ends) for array, ends in uses.extents.items()}
        self._barriers_before = {self.lifetimes[array].first for array in barriers_before}
        self._live: set[ScratchOp] = set()
        self._starting: dict[Operation, list[ScratchOp]] = {}
        self._ending: dict[Operation, list[ScratchOp]] = {}
        for array, lifetime in self.lifetimes.items():
            self._starting.setdefault(lifetime.first, []).append(array)
            self._ending.setdefault(lifetime.last, []).append(array)

    def _through_block(self, block: Block, draining: Draining) -> Draining:
        for op in self._steps.get(block, ()):
            if op in self._barriers_before:
                draining = frozenset()
            for array in self._starting.get(op, ()):
                self.lifetimes[array].draining |= draining
                self.lifetimes[array].live_with |= self._live
                self._live.add(array)
            draining = self.through_op(op, draining).union(self._ending.get(op, ()))
            self._live.difference_update(self._ending.get(op, ()))
        return draining

    def _through_region(self, region: Region, draining: Draining) -> Draining:
        return self._through_block(region.block, draining) if region.blocks else draining

    def through_op(self, op: Operation, draining: Draining) -> Draining:
        if isinstance(op, SyncOp) and op.group_type.covers(self._group):
            for array in self._live:
                self.lifetimes[array].has_barrier |= array.parent is op.parent
            return frozenset()
        if isinstance(op, scf.IfOp):
            taken = self._through_region(op.true_region, draining)
            guard = op.cond.owner
            if isinstance(guard, IsMemberOp) and guard.group_type == self._group:
                return taken  # No one who could touch the arrays takes the other side.
            return taken | self._through_region(op.false_region, draining)
        if isinstance(op, scf.ForOp | scf.WhileOp):
            return self._through_loop(op, draining)
        for region in op.regions:
            draining = self._through_region(region, draining)
        return draining

    def _through_loop(self, loop: scf.ForOp | scf.WhileOp, at_head: Draining) -> Draining:
        *test, body = loop.regions
        while True:
            at_exit = self._through_region(test[0], at_head) if test else at_head
            at_end = self._through_region(body, at_exit)
            if at_end <= at_head:
                return at_exit
            at_head |= at_end
