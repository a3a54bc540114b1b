"""Follows values back through branches, loops and views."""

import math
from itertools import takewhile

from xdsl.dialects import arith, func, memref, scf
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from gpucoop.dialects import host, kernel, nvvm, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.views import access_of
from gpucoop.dialects.walks import find_ops, ops_in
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
    launches = (op for each in hosts for op in find_ops(each, host.LaunchOp))
    return [op for op in launches if op.callee.root_reference == function.sym_name]


def facts_of(array: SSAValue) -> Facts:
    """What is known about a value of a host function, or an argument of a kernel."""
    if isinstance(array.owner, host.AllocOp):
        return Facts(align=_alignment_of_allocation(array.owner), disjoint=True)
    if isinstance(array.owner, host.SpanOp) and array is array.owner.memory:
        return Facts(align=WIDEST_ACCESS_BYTES)
    if not isinstance(array, BlockArgument):
        return Facts()
    main = array.block.parent_op()
    return (
        argument_facts(main)[array.index]
        if isinstance(main, func.FuncOp | kernel.FuncOp)
        else Facts()
    )


def _alignment_of_allocation(op: host.AllocOp) -> int:
    """Every open stride is a multiple of the last open extent, and of those after it."""
    type_ = types.type_of_array(op.result)
    shape = types.shape_of(type_)
    if None not in shape[1:]:
        return WIDEST_ACCESS_BYTES
    known = math.prod(takewhile(bool, reversed(shape)))  # type: ignore[arg-type]
    step = _known_factor(op.extents[-1]) * known * types.bytes_of(type_.element_type)
    return math.gcd(step, WIDEST_ACCESS_BYTES)


def _known_factor(number: SSAValue) -> int:
    if isinstance(number.owner, arith.MuliOp | arith.IndexCastOp):
        return math.prod(map(_known_factor, number.owner.operands))
    return types.constant_integer(number) or 1


def alignment_of_rows(array: SSAValue) -> int:
    """The bytes, up to 16, at a multiple of which every row starts; 1 if rows have gaps."""
    type_ = types.type_of_array(array)
    *outer, last = types.strides_of(type_)
    known = (each * types.bytes_of(type_.element_type) for each in outer if each is not None)
    return math.gcd(facts_of(array).align, *known, WIDEST_ACCESS_BYTES) if last == 1 else 1


def _passed(region: Region, position: int) -> SSAValue:
    return terminator(region).operands[position]


def array_roots(*arrays: SSAValue) -> set[SSAValue]:
    """The arguments and allocations that any of the arrays may be a view of."""
    roots, seen, pending = set(), set(arrays), list(arrays)
    while pending:
        value = pending.pop()
        is_view = isinstance(value.owner, _VIEWS)
        sources = [value.owner.operands[0]] if is_view else incoming(value)  # type: ignore[union-attr]
        if not sources:
            roots.add(value)
        pending.extend(source for source in sources if source not in seen)
        seen.update(sources)
    return roots


def may_overlap(a: SSAValue, b: SSAValue) -> bool:
    pairs = ((first, second) for first in array_roots(a) for second in array_roots(b))
    return any(p is q or not (facts_of(p).disjoint or facts_of(q).disjoint) for p, q in pairs)


def written_roots(function: kernel.FuncOp, *, count_atomic_loads: bool = False) -> set[SSAValue]:
    """The arguments and allocations that a kernel may write to."""
    written: set[SSAValue] = set()
    for op in ops_in(function):
        access = access_of(op)
        if access and (access.writes or (count_atomic_loads and isinstance(op, kernel.AtomicOp))):
            written.add(access.array)
    return array_roots(*written)


def written_arguments(function: kernel.FuncOp, *, count_atomic_loads: bool = False) -> set[int]:
    """The positions of the arguments that a kernel may write to."""
    roots = written_roots(function, count_atomic_loads=count_atomic_loads)
    return {argument.index for argument in function.body.block.args if argument in roots}
