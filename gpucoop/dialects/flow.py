"""Follows values back through branches, loops and views, and finds what is written."""

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.traits import IsTerminator, MemoryEffectKind

from gpucoop.dialects import kernel
from gpucoop.dialects.traits import arrays_with_effect
from gpucoop.dialects.views import access_of, source_of_view
from gpucoop.dialects.walks import find_ops, ops_in


def incoming(value: SSAValue) -> list[SSAValue]:
    """The values of which control flow passes one on as this one; none for any other value."""
    if isinstance(value, OpResult):
        match op := value.op:
            case scf.IfOp():
                return [_passed(region, value.index) for region in op.regions]
            case scf.ForOp():
                return [op.body.block.args[value.index + 1]]
            case scf.WhileOp():
                return [_passed(op.before_region, value.index + 1)]
            case arith.SelectOp():
                return [op.lhs, op.rhs]
    elif isinstance(value, BlockArgument):
        match loop := value.block.parent_op():
            case scf.ForOp() if value.index > 0:
                return [loop.iter_args[value.index - 1], _passed(loop.body, value.index - 1)]
            case scf.WhileOp() if value.block is loop.before_region.block:
                return [loop.arguments[value.index], _passed(loop.after_region, value.index)]
            case scf.WhileOp():
                return [_passed(loop.before_region, value.index + 1)]
    return []


def terminator(region: Region) -> Operation:
    last = region.block.last_op
    assert last is not None
    return last


def enclosing_function(op: Operation) -> Operation:
    """The kernel or the host function that an op stands in."""
    while not isinstance(op, kernel.FuncOp | func.FuncOp):
        around = op.parent_op()
        assert around is not None
        op = around
    return op


def _passed(region: Region, position: int) -> SSAValue:
    return terminator(region).operands[position]


def array_roots(*arrays: SSAValue) -> set[SSAValue]:
    """The arguments and allocations that any of the arrays may be a view of."""
    roots, seen, pending = set(), set(arrays), list(arrays)
    while pending:
        value = pending.pop()
        sources = [viewed] if (viewed := source_of_view(value)) else incoming(value)
        if not sources:
            roots.add(value)
        pending.extend(source for source in sources if source not in seen)
        seen.update(sources)
    return roots


def written_arrays(op: Operation) -> list[SSAValue]:
    """The arrays that the op may write, leaving out the ops in its regions."""
    if access := access_of(op):
        return [access.array] * access.writes
    arrays = [each for each in op.operands if isinstance(each.type, MemRefType)]
    if not arrays or op.regions or op.has_trait(IsTerminator):
        return []
    declared = arrays_with_effect(op, MemoryEffectKind.WRITE)
    return arrays if declared is None else declared


def written_roots(function: Operation, *, count_atomic_loads: bool = False) -> set[SSAValue]:
    """The arguments and allocations that a kernel or a host function may write to."""
    written = [array for op in ops_in(function) for array in written_arrays(op)]
    if count_atomic_loads:
        written += (op.array for op in find_ops(function, kernel.AtomicOp))
    return array_roots(*written)


def written_arguments(function: Operation, *, count_atomic_loads: bool = False) -> list[int]:
    """The positions of the arguments that a kernel or a host function may write to."""
    roots = written_roots(function, count_atomic_loads=count_atomic_loads)
    return [argument.index for argument in function.regions[0].block.args if argument in roots]
