"""Finds the values of a traced kernel that may differ between the threads of a block."""

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from gpucoop.dialects import kernel, types
from gpucoop.dialects.coop.folds import ReduceOp, ScanOp
from gpucoop.dialects.coop.group_types import LANES, THREAD, WARP, WARPS, GroupType
from gpucoop.dialects.coop.groups import RankOp
from gpucoop.dialects.coop.rings import RingOp, TakeOp
from gpucoop.dialects.coop.runs import RunLengthDecodeOp
from gpucoop.dialects.coop.votes import BallotOp
from gpucoop.dialects.flow import array_roots, incoming, terminator
from gpucoop.dialects.views import access_of


def varying_values(function: kernel.FuncOp) -> set[SSAValue]:
    """The values that depend on the thread or on its group. A role counts as a block of its own."""
    varying: set[SSAValue] = set()
    while True:
        known = len(varying)
        _propagate(function.body.block, varying, is_divergent=False)
        if len(varying) == known:
            return varying


def _propagate(block: Block, varying: set[SSAValue], *, is_divergent: bool) -> None:
    """Add the values that vary. `is_divergent` says whether only some threads may get here."""
    for op in block.ops:
        if op.regions and op.dialect_name() in ("scf", "kernel"):
            _spread_through_regions(op, varying, is_divergent=is_divergent)
        elif (access := access_of(op)) and access.writes and access.is_local:
            if is_divergent or not varying.isdisjoint(op.operands):
                varying.update(array_roots(access.array))
        else:
            varying.update(_varying_results(op, varying))


def _spread_through_regions(op: Operation, varying: set[SSAValue], *, is_divergent: bool) -> None:
    if isinstance(op, scf.WhileOp):
        deciding = [terminator(op.before_region).operands[0]]
    else:
        deciding = list(op.operands[: 3 if isinstance(op, scf.ForOp) else 1])
    diverges = not varying.isdisjoint(deciding)
    if isinstance(op, scf.ForOp) and not varying.isdisjoint((op.lb, op.step)):
        varying.add(op.body.block.args[0])
    for block in (block for region in op.regions for block in region.blocks):
        varying.update(each for each in block.args if not varying.isdisjoint(incoming(each)))
        _propagate(block, varying, is_divergent=is_divergent or diverges)
    varying.update(
        each for each in op.results if diverges or not varying.isdisjoint(incoming(each))
    )


def _varying_results(op: Operation, varying: set[SSAValue]) -> tuple[SSAValue, ...]:
    has_varying_group = bool(op.operands) and op.operands[0] in varying
    match op:
        case kernel.ThreadIndexOp():
            return op.results
        case kernel.ParallelOp():
            return op.results if op.binds_threads else ()
        case kernel.AtomicOp() if op.kind.data != "load":
            return op.results
        case ReduceOp() | BallotOp() | TakeOp() | RingOp():
            return op.results if has_varying_group else ()
        case RunLengthDecodeOp():
            return op.results if has_varying_group else op.results[1:]
        case ScanOp():
            return op.results if has_varying_group else op.results[: len(op.values)]
        case arith.ShRSIOp() | arith.FloorDivSIOp() if _counts_whole_blocks(op):
            return ()
    if op.results and isinstance(group := op.results[0].type, GroupType):
        return op.results if group.kind in (THREAD, LANES, WARP, WARPS) else ()
    is_of_members = any(isinstance(each.type, GroupType) for each in op.operands)
    return op.results if is_of_members or not varying.isdisjoint(op.operands) else ()


def _counts_whole_blocks(op: arith.ShRSIOp | arith.FloorDivSIOp) -> bool:
    """Whether an op turns a rank into one of whole blocks, as `this_grid().rank("block")` does."""
    source, count = op.lhs.owner, types.constant_integer(op.rhs)
    if not isinstance(source, arith.IndexCastOp) or not isinstance(source.input.owner, RankOp):
        return False
    divisor = count if count is None or isinstance(op, arith.FloorDivSIOp) else 1 << count
    return divisor is not None and divisor % kernel.enclosing_kernel(op).threads == 0
