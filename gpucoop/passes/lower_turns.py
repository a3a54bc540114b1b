"""The `lower-turns` pass."""

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from gpucoop.builder.coop.groups import Group, this_block
from gpucoop.dialects import kernel
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.turns import PassTurnOp, TakeTurnOp, TurnOp
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.tile.accesses import StoreOp
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import GroupPass, at_start, before
from gpucoop.passes.shared_layout import reserve_mbarriers


@dataclass(frozen=True)
class LowerTurns(GroupPass):
    """Gives each group that takes turns an mbarrier. Needs sm_80."""

    name = "lower-turns"

    def apply_to(self, function: kernel.FuncOp) -> None:
        by_group: dict[GroupType, list[TurnOp]] = {}
        for op in find_ops(function, TurnOp):
            by_group.setdefault(op.group_type, []).append(op)
        for group, ops in by_group.items():
            self._lower(function, group, ops)

    def _lower(self, function: kernel.FuncOp, group: GroupType, ops: list[TurnOp]) -> None:
        from gpucoop.providers.turns import Turns  # Most kernels are spared the import.

        if not self.target.has_mbarrier:
            raise error_at(ops[0], f"turns need sm_80 or later; the target is {self.target.name}")
        if {type(op) for op in ops} != {TakeTurnOp, PassTurnOp}:
            raise error_at(ops[0], "a group both takes its turn and passes it, or the kernel hangs")
        with at_start(function):
            turns = Turns(group, reserve_mbarriers(ops[0], group.siblings, self.target))
            this_block().sync()
        storing = [op for op in ops if isinstance(op, PassTurnOp) and _may_have_stored(op)]
        for op in ops:
            with before(op):
                if op in storing:
                    Group(group).sync()  # `stage-stores` waits for TMA there.

                turns.take() if isinstance(op, TakeTurnOp) else turns.pass_on()
            Rewriter.erase_op(op)


def _may_have_stored(passing: PassTurnOp) -> bool:
    """Whether a tile may have been stored in the turn that ends here."""
    op: Operation | None = passing
    while op is not None and not isinstance(op, TakeTurnOp) and not find_ops(op, StoreOp):
        op = op.prev_op
    if op is None:  # The turn began in another block.
        return bool(find_ops(kernel.enclosing_kernel(passing), StoreOp))
    return not isinstance(op, TakeTurnOp)
