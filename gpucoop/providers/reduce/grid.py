"""Reduce each block, pass the totals through workspace, and reduce those again in each block.

Which block finishes first changes nothing: every thread folds a fixed run of the totals, in order.
"""

from gpucoop.builder import math
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coop.scratch import Slots, workspace
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.coop.folds import ALGORITHMS
from gpucoop.dialects.coop.group_types import GRID
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.reduction import Reduction, parts_needed
from gpucoop.rounding import ceil_divide


class Grid(ReduceProvider):
    name = "grid"
    algorithms = ALGORITHMS
    spans = GRID

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        grid, block = reduction.group, this_block()
        own, threads = int32(grid.rank("block")), block.count()
        blocks = int32(grid.count("block") if count is None else parts_needed(count, threads))
        totals = workspace(grid, reduction.fields)
        if count is None or own < blocks:
            valid = None if count is None else math.minimum(count - own * threads, threads)
            total = reduction.over(block, payload, valid, broadcast=False)
            if block.rank() == 0:
                totals[own] = total
        grid.sync()
        if reduction.broadcast or own == 0:
            payload = _in_one_block(reduction, totals, blocks)
        return payload


@func
def _in_one_block(reduction: Reduction, totals: Slots, count: Value) -> Payload:
    block = this_block()
    run = ceil_divide(count, block.count())
    first = math.minimum(block.rank() * run, count - 1)
    total = totals[first]
    for later in range(first + 1, math.minimum(first + run, count)):
        total = reduction.combine(total, totals[later])
    return reduction.over(block, total, ceil_divide(count, run), broadcast=reduction.broadcast)
