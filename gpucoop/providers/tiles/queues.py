"""Queues the scores that pass a bound. Few do, so a row takes one comparison for its least."""

import operator
from functools import reduce

from xdsl.ir import SSAValue

from gpucoop.builder import atomic, math
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import int32, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.tile.layouts import QUAD, type_of_tile
from gpucoop.dialects.tile.selections import EnqueueOp
from gpucoop.providers.tiles import fragments
from gpucoop.providers.tiles.fragments import elements_of, in_runs

_CHAINS = 4


def enqueue(op: EnqueueOp) -> list[SSAValue]:
    type_, arrays = type_of_tile(op.scores), (array_of(op.queues), array_of(op.counts))
    row, column = fragments.place_in_warp(type_)
    row += fragments.first_row_of_warp(Group(op.group_type))
    first = number_of(op.first) + column
    rows = zip(type_.row_offsets, elements_of(op.scores), elements_of(op.bounds), strict=True)
    for offset, scores, (bound,) in rows:
        for number, own in enumerate(in_runs(scores, uint32.bits)):
            start = first + type_.column_offsets[number * uint32.bits]
            _enqueue(*arrays, row + offset, own, bound, start, type_.run)
    return []


def _least(scores: list[Value]) -> Value:
    chains = (reduce(math.fmin, scores[n::_CHAINS]) for n in range(min(_CHAINS, len(scores))))
    return reduce(math.fmin, chains)


@func
def _enqueue(
    queues: Array,
    counts: Array,
    row: Value,
    scores: list[Value],
    bound: Value,
    first: Value,
    run: int,
) -> None:
    """Takes up to 32 of a thread's scores of one row. A mask keeps the code for them short."""
    if _least(scores) <= bound and row < min(len(queues), len(counts)):
        mask = reduce(operator.or_, [uint32(each <= bound) << n for n, each in enumerate(scores)])
        place = uint32(atomic.add(counts, row, math.popcount(mask)))
        while mask != 0 and place < queues.shape[1]:
            bit = uint32.bits - 1 - math.clz(mask)
            queues[row, place] = first + int32(bit // run * run * QUAD + bit % run)
            mask, place = mask ^ uint32(1) << bit, place + 1
