"""Reductions of a tile's rows, within a quad, and of its columns, across its warps."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.instructions import shuffle
from gpucoop.builder.tracer import current_tracer
from gpucoop.builder.values import Value
from gpucoop.dialects.coop.group_types import type_of_group
from gpucoop.dialects.tile.arithmetic import ReduceOp
from gpucoop.dialects.tile.layouts import QUAD, type_of_tile
from gpucoop.providers.algebra import COMBINE
from gpucoop.providers.tiles import fragments
from gpucoop.target import WARP_SIZE

Combine: TypeAlias = Callable[[Value, Value], Value]


def reduce_tile(op: ReduceOp) -> list[SSAValue]:
    type_, combine = type_of_tile(op.tile), _operator(op)
    rows = [[_widened(op, each) for each in row] for row in fragments.elements_of(op.tile)]
    if type_.shape[op.group is None] > 1:
        if op.group is None:
            rows = [[across_quad(combine, _of_row(combine, row))] for row in rows]
        else:
            own = [reduce(combine, column) for column in zip(*rows, strict=True)]
            rows = [_across_group(combine, own, Group(type_of_group(op.group)))]
    dtype = dtypes.from_ir(type_.element)
    results = [[each.astype(dtype) for each in row] for row in rows]
    return [fragments.tile_of(type_of_tile(op.result), results)]


def _operator(op: ReduceOp) -> Combine:
    def by_region(left: Value, right: Value) -> Value:
        (result,) = current_tracer().inline(op.combiner.block, [left.ssa, right.ssa])
        return Value(result, left.dtype)

    return COMBINE.get(op.kind.data, by_region)


def _widened(op: ReduceOp, item: Value) -> Value:
    if op.kind.data in ("umin", "umax") and item.dtype.is_signed:
        return item.view(dtypes.integer(item.dtype.bits, signed=False))
    is_summed = item.dtype.is_float and not op.combiner.blocks
    return item.astype(dtypes.sum_dtype(item.dtype)) if is_summed else item


def _of_row(combine: Combine, items: list[Value]) -> Value:
    """Two chains halve the latency, and still let each product fuse with its sum."""
    return combine(*(reduce(combine, items[n::2]) for n in (0, 1)))


def _across_group(combine: Combine, own: list[Value], group: Group) -> list[Value]:
    """Combines what the lanes of all warps hold that have the same place in their quad."""
    own = [_butterfly(combine, each, (4, 8, 16)) for each in own]
    if (warps := group.count() // WARP_SIZE) == 1:
        return own
    count, lane = len(own), fragments.lane()
    slots = scratch_array(group, warps * QUAD * count, own[0].dtype)
    first = (group.rank() // WARP_SIZE * QUAD + lane) * count
    control.cond(lane < QUAD, lambda: slots.store(first, own))
    group.sync()
    parts = [slots.load((warp * QUAD + lane % QUAD) * count, count) for warp in range(warps)]
    return [reduce(combine, each) for each in zip(*parts, strict=True)]


def _butterfly(combine: Combine, own: Value, distances: Sequence[int]) -> Value:
    for distance in distances:
        own = combine(own, shuffle("bfly", -1, own, distance))
    return own


def across_quad(combine: Combine, own: Value) -> Value:
    """Gives each of a row's four lanes the result of all."""
    return _butterfly(combine, own, (1, 2))
