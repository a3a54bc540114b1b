"""Refuses a fill of a ring that the one thread which does its work might not reach."""

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from gpucoop.dialects import kernel
from gpucoop.dialects.coop import groups, rings
from gpucoop.dialects.flow import incoming, terminator
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.walks import find_ops


def check_fills(function: kernel.FuncOp) -> None:
    for fill in find_ops(function, rings.FillOp):
        if _may_differ_by_thread(_deciders(fill)):
            raise error_at(
                fill,
                "all threads of the role or block reach a fill, and the first does the work; this "
                "one stands under a condition on a thread's index or rank, so leave that out",
            )


def _deciders(op: Operation) -> list[SSAValue]:
    """The values that decide whether, and how often, an op runs."""
    found: list[SSAValue] = []
    while (around := op.parent_op()) is not None:
        if isinstance(around, scf.IfOp | scf.ForOp):
            found += around.operands[:3]
        elif isinstance(around, scf.WhileOp):
            found.append(terminator(around.before_region).operands[0])
        op = around
    return found


def _may_differ_by_thread(pending: list[SSAValue]) -> bool:
    seen = set(pending)
    while pending:
        value = pending.pop()
        op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
        if isinstance(op, kernel.ThreadIndexOp | groups.RankOp):
            return True
        if isinstance(op, kernel.ParallelOp) and op.binds_threads:
            return True
        if isinstance(op, Operation) and not isinstance(op, groups.CollectiveOp):
            sources = {*op.operands, *incoming(value)} - seen
            pending += sources
            seen |= sources
    return False
