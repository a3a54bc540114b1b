"""Finds a loop that waits for another thread with plain loads, which LLVM would read only once."""

from graphlib import CycleError, TopologicalSorter

from xdsl.dialects import memref, scf, vector
from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind, get_effects

from gpucoop.dialects.flow import incoming, terminator
from gpucoop.dialects.walks import ops_in

_LOADS = (memref.LoadOp, vector.LoadOp)


def polls_in_vain(loop: scf.WhileOp) -> bool:
    """Whether a loop's end depends on memory that it does not write, and on nothing it advances."""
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
