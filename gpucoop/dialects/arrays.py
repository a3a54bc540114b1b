"""What is known about the arrays of a host function, and about those that it launches with."""

import math
from itertools import takewhile

from xdsl.dialects import arith, func
from xdsl.ir import BlockArgument, SSAValue

from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.flow import array_roots
from gpucoop.dialects.walks import find_ops
from gpucoop.target import WIDEST_ACCESS_BYTES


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


def may_overlap(a: SSAValue, b: SSAValue) -> bool:
    pairs = ((first, second) for first in array_roots(a) for second in array_roots(b))
    return any(p is q or not (facts_of(p).disjoint or facts_of(q).disjoint) for p, q in pairs)
