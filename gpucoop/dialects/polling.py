"""Questions about threads that wait for each other by reading memory."""

from graphlib import CycleError, TopologicalSorter

from xdsl.dialects import memref, scf, vector
from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind, get_effects

from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.flow import array_roots, incoming, terminator
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import find_ops, ops_in

_LOADS = (memref.LoadOp, vector.LoadOp)


def polls_in_vain(loop: scf.WhileOp) -> bool:
    """Whether a loop's end depends on memory that it does not write, and on nothing it advances.

    LLVM would read that memory only once.
    """
    if any(_may_write(op) for op in ops_in(loop) if op.dialect_name() != "scf"):
        return False
    sources = _sources(terminator(loop.before_region).operands[0], loop)
    try:
        TopologicalSorter(sources).prepare()
    except CycleError:
        return False
    return any(isinstance(each.owner, _LOADS) for each in sources)


def _may_write(op: Operation) -> bool:
    effects = () if isinstance(op, _LOADS) else get_effects(op)
    return effects is None or any(each.kind is MemoryEffectKind.WRITE for each in effects)


def _sources(value: SSAValue, loop: scf.WhileOp) -> dict[SSAValue, list[SSAValue]]:
    """For each value in the loop that this one depends on, those that it is made from."""
    sources: dict[SSAValue, list[SSAValue]] = {}
    pending = [value]
    while pending:
        if (value := pending.pop()) not in sources and loop.is_ancestor(value.owner):
            sources[value] = [*incoming(value), *getattr(value.owner, "operands", ())]
            pending += sources[value]
    return sources


def blocks_talk(function: kernel.FuncOp) -> bool:
    """Whether a block can learn how far another has come."""
    return bool(find_ops(function, nvvm.GridBarrierOp)) or any(
        op.result and op.result.first_use and types.is_global(op.array.type)
        for op in find_ops(function, kernel.AtomicOp)
    )


def deciding_values(loop: scf.WhileOp) -> set[SSAValue]:
    """The values in a loop that its end depends on, by way of branches and memory too."""
    writes = [
        (op, array_roots(each.array))
        for op in ops_in(loop)
        if (each := access_of(op)) and each.writes
    ]
    found: set[SSAValue] = set()
    pending = _conditions_of(loop)
    while pending:
        if (value := pending.pop()) in found or not loop.is_ancestor(value.owner):
            continue
        found.add(value)
        pending += incoming(value)
        if not isinstance(op := value.owner, Operation):
            continue
        pending += _conditions_of(op) if op.regions else op.operands
        if access := access_of(op):
            read = array_roots(access.array)
            pending += (v for write, roots in writes if roots & read for v in _inputs(write, loop))
    return found


def _conditions_of(op: Operation) -> list[SSAValue]:
    """What decides whether, and how often, the regions of an op run."""
    if isinstance(op, scf.WhileOp):
        return [terminator(op.before_region).operands[0]]
    return list(op.operands[:3] if isinstance(op, scf.ForOp) else op.operands)


def _inputs(op: Operation, loop: scf.WhileOp) -> list[SSAValue]:
    inputs = list(op.operands)
    while (around := op.parent_op()) and around is not loop:
        inputs, op = inputs + _conditions_of(around), around
    return inputs
