"""What is known about the arrays of a host function, and about those that it launches with."""

import math
from functools import reduce
from itertools import takewhile
from typing import TypeAlias

from xdsl.dialects import arith, func, memref
from xdsl.ir import BlockArgument, Operation, SSAValue

from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.facts import Facts, argument_facts
from gpucoop.dialects.flow import array_roots, incoming
from gpucoop.dialects.views import Index, slices_of
from gpucoop.dialects.walks import find_ops
from gpucoop.target import WIDEST_ACCESS_BYTES

Extent: TypeAlias = int | SSAValue | tuple[SSAValue, int]
"""A number, an `index` value, or an array and one of its axes."""


def launches_of(function: kernel.FuncOp) -> list[host.LaunchOp]:
    hosts = (op for op in (function.parent.ops if function.parent else ()) if op is not function)
    launches = (op for each in hosts for op in find_ops(each, host.LaunchOp))
    return [op for op in launches if op.callee.root_reference == function.sym_name]


def facts_of(array: SSAValue) -> Facts:
    """What is known about a value of a host function, or an argument of a kernel."""
    return _facts_of(array, set())


def _facts_of(array: SSAValue, seen: set[SSAValue]) -> Facts:
    """The facts of a value. They only weaken on the way here, so a source in `seen` adds none."""
    if array in seen:
        return Facts(WIDEST_ACCESS_BYTES, small=True)
    seen.add(array)
    if sources := incoming(array):
        facts = [_facts_of(each, seen) for each in sources]
        return reduce(Facts.common, facts)._replace(disjoint=False)
    if isinstance(array, BlockArgument):
        function = array.block.parent_op()
        is_argument = isinstance(function, func.FuncOp | kernel.FuncOp)
        return argument_facts(function)[array.index] if function and is_argument else Facts()
    op = array.owner
    assert isinstance(op, Operation)
    stated = Facts.from_attributes(op.attributes)
    match op:
        case host.AllocOp():
            return stated.combined(Facts(_alignment_of_allocation(op), disjoint=True))
        case host.SpanOp() if array is op.memory:
            return Facts(align=WIDEST_ACCESS_BYTES)
        case kernel.TransposeOp():
            return _facts_of(op.source, seen)
        case memref.SubviewOp() | memref.CastOp() if stated == Facts():
            return _inherited(op, _facts_of(op.source, seen))
    return stated


def _inherited(view: memref.SubviewOp | memref.CastOp, source: Facts) -> Facts:
    """The facts of a view, whose run-time strides and steps to its start are the source's."""
    old, new = (types.type_of_array(each) for each in (view.source, view.results[0]))
    strides, is_small = types.strides_of(old), source.small
    if isinstance(view, memref.CastOp):
        steps = [
            was for was, now in zip(strides, types.strides_of(new), strict=True) if now is None
        ]
    else:
        slices = list(zip(slices_of(view), strides, strict=True))
        steps = [stride * _known_factor(each.offset) for each, stride in slices if stride]
        is_small &= all(each.step == 1 for each, _ in slices)
    size = types.bytes_of(old.element_type)
    return Facts(math.gcd(source.align, *(step * size for step in steps if step)), is_small)


def _alignment_of_allocation(op: host.AllocOp) -> int:
    """An allocation's `align`. Open strides are multiples of the last open extent and all after."""
    type_ = types.type_of_array(op.result)
    shape = types.shape_of(type_)
    if None not in shape[1:]:
        return WIDEST_ACCESS_BYTES
    known = math.prod(takewhile(bool, reversed(shape)))  # type: ignore[arg-type]
    step = _known_factor(op.extents[-1]) * known * types.bytes_of(type_.element_type)
    return math.gcd(step, WIDEST_ACCESS_BYTES)


def _known_factor(number: Index) -> int:
    if isinstance(number, int):
        return number
    if isinstance(number.owner, arith.MuliOp | arith.IndexCastOp):
        return math.prod(map(_known_factor, number.owner.operands))
    return types.constant_integer(number) or 1


def alignment_of_rows(array: SSAValue, of_transpose: bool = False) -> int:
    """The bytes, up to 16, at a multiple of which every row starts; 1 if rows have gaps."""
    type_ = types.type_of_array(array)
    *outer, last = types.strides_of(types.transposed(type_) if of_transpose else type_)
    known = (each * types.bytes_of(type_.element_type) for each in outer if each is not None)
    return math.gcd(facts_of(array).align, *known, WIDEST_ACCESS_BYTES) if last == 1 else 1


def may_overlap(a: SSAValue, b: SSAValue) -> bool:
    pairs = ((first, second) for first in array_roots(a) for second in array_roots(b))
    return any(p is q or not (facts_of(p).disjoint or facts_of(q).disjoint) for p, q in pairs)


def extent_source(array: SSAValue, axis: int) -> Extent:
    """Follows an extent back through views, allocations, branches and loops, as far as it can."""
    found = _extent_sources((array, axis), set())
    return found.pop() if len(found) == 1 else (array, axis)


def _extent_sources(extent: Extent, seen: set[Extent]) -> set[Extent]:
    if extent in seen:
        return set()
    seen.add(extent)
    earlier = _earlier_extents(extent)
    return set().union(*(_extent_sources(each, seen) for each in earlier)) if earlier else {extent}


def _earlier_extents(extent: Extent) -> list[Extent]:
    if isinstance(extent, int):
        return []
    if isinstance(extent, SSAValue):
        op = extent.owner
        if isinstance(op, memref.DimOp):
            return [(op.source, types.constant_integer(op.index) or 0)]
        return [op.input] if isinstance(op, arith.IndexCastOp) and _has_64_bits(op) else []
    array, axis = extent
    if (known := types.shape_of(types.type_of_array(array))[axis]) is not None:
        return [known]
    match op := array.owner:
        case host.AllocOp() | host.ViewOp():
            return [op.shape[axis]]
        case memref.SubviewOp():
            return [[each.size for each in slices_of(op) if each.is_kept][axis]]
        case memref.CastOp():
            return [(op.source, axis)]
    return [(each, axis) for each in incoming(array)]


def _has_64_bits(cast: arith.IndexCastOp) -> bool:
    return types.bits_of(cast.input.type) == types.bits_of(cast.result.type)
