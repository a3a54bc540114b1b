"""What all Reduce providers share: membership, the prefix, and each thread's own items."""

from abc import abstractmethod
from typing import ClassVar

from xdsl.ir import SSAValue

from gpucoop.builder import control
from gpucoop.builder.arithmetic import select
from gpucoop.builder.values import cast
from gpucoop.dialects.coop.folds import ReduceOp
from gpucoop.dialects.coop.group_types import CLUSTER, GRID
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.provider import Needs, Provider
from gpucoop.providers.reduce.reduction import Reduction, fold, parts_needed
from gpucoop.target import Target, padded


class ReduceProvider(Provider[ReduceOp]):
    algorithms: ClassVar[tuple[str, ...]] = ("warp_reductions",)
    spans: ClassVar[str | None] = None
    """The one kind of group that it serves, if that has several blocks."""

    @abstractmethod
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        """Combine one payload from each of the first `count` members.

        Built-in operators always get None for `count`: the others hold the identity.
        """

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        return None

    def slot_count(self, reduction: Reduction) -> int:
        """How many payloads one group keeps in shared memory."""
        return 0

    def why_unsupported(self, op: ReduceOp, target: Target) -> str | None:
        if op.algorithm is not None and op.algorithm.data not in self.algorithms:
            return f"the algorithm asked for is {op.algorithm.data}"
        kind = op.group_type.kind
        if self.spans != (kind if kind in (CLUSTER, GRID) else None):
            return f"the group is not a {self.spans}" if self.spans else f"the group is a {kind}"
        return self.why_cannot_reduce(Reduction(op), target)

    def needs(self, op: ReduceOp) -> Needs:
        reduction = Reduction(op)
        if not (slots := self.slot_count(reduction)):
            return Needs(0, op.group_type)
        groups = op.group_type.count_in_block(reduction.block_threads)
        size = sum(padded(slots * dtype.itemsize) for dtype in reduction.fields)
        return Needs(groups * size, op.group_type)

    def emit(self, op: ReduceOp, target: Target) -> list[SSAValue]:
        reduction = Reduction(op)

        def as_member() -> Payload:
            return self.reduce(reduction, *_own_part(op, reduction))

        totals = control.cond(
            reduction.group.is_member(),
            as_member,
            lambda: tuple(cast(0, dtype) for dtype in reduction.fields),
        )
        return [cast(*pair).ssa for pair in zip(totals, reduction.stored, strict=True)]


def _own_part(op: ReduceOp, reduction: Reduction) -> tuple[Payload, Count]:
    """The thread's items folded into one payload, and the number of threads that have any."""
    items, valid = reduction.items(), reduction.valid_items(is_checked=op.in_range is None)
    own_valid = None if valid is None else valid - reduction.group.rank() * len(items)
    if own_valid is not None and reduction.operator is not None:
        items = [
            tuple(select(slot < own_valid, each, reduction.identity(each.dtype)) for each in item)
            for slot, item in enumerate(items)
        ]
        valid = own_valid = None
    return fold(reduction, items.__getitem__, len(items), own_valid), parts_needed(
        valid, len(items)
    )
