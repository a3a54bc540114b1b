"""Follows values back through branches, loops and views."""

from xdsl.dialects import arith, func, memref, scf
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from gpucoop.dialects import host, kernel, nvvm, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.views import access_of
from gpucoop.target import WIDEST_ACCESS_BYTES

_VIEWS = (memref.SubviewOp, memref.CastOp, nvvm.MapSharedOp, host.ViewOp, host.SpanOp)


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


def launches_of(function: kernel.FuncOp) -> list[host.LaunchOp]:
    hosts = (op for op in (function.parent.ops if function.parent else ()) if op is not function)
    launches = (op for each in hosts for op in each.walk() if isinstance(op, host.LaunchOp))
    return [op for op in launches if op.callee.root_reference == function.sym_name]


def facts_of(array: SSAValue) -> Facts:
    """What is known about a value of a host function."""
    if isinstance(array.owner, host.AllocOp):
        has_open_stride = None in types.strides_of(types.type_of_array(array))
        return Facts(align=1 if has_open_stride else WIDEST_ACCESS_BYTES, disjoint=True)
    if isinstance(array.owner, host.SpanOp) and array is array.owner.memory:
        return Facts(align=WIDEST_ACCESS_BYTES)
    main = array.block.parent_op() if isinstance(array, BlockArgument) else None
    return argument_facts(main)[array.index] if isinstance(main, func.FuncOp) else Facts()  # type: ignore[attr-defined]


def _passed(region: Region, position: int) -> SSAValue:
    return terminator(region).operands[position]


def array_roots(array: SSAValue) -> set[SSAValue]:
    """The arguments and allocations that an array may be a view of."""
    roots, seen, pending = set(), {array}, [array]
    while pending:
        value = pending.pop()
        is_view = isinstance(value.owner, _VIEWS)
        sources = [value.owner.operands[0]] if is_view else incoming(value)  # type: ignore[union-attr]
        if not sources:
            roots.add(value)
        pending.extend(source for source in sources if source not in seen)
        seen.update(sources)
    return roots


def written_arguments(function: kernel.FuncOp, *, count_atomic_loads: bool = False) -> set[int]:
    """The positions of the arguments that a kernel may write to."""
    written: set[SSAValue] = set()
    for op in function.walk():
        access = access_of(op)
        if access and (access.writes or (count_atomic_loads and isinstance(op, kernel.AtomicOp))):
            written |= array_roots(access.array)
    return {argument.index for argument in function.body.block.args if argument in written}
