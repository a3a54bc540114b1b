"""Reduce each warp, and then the warps' totals, with one barrier in between.

For a broadcast everyone repeats the second step, which is cheaper than a second barrier.
"""

from gpucoop.builder import math
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.coop.scratch import Slots, scratch
from gpucoop.builder.syntax.functions import func
from gpucoop.dialects.coop.group_types import LANES, GroupType
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.reduction import Reduction, fold, parts_needed
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, Target


class WarpReductions(ReduceProvider):
    """A reduction in which each thread that needs the result folds the warps' totals itself."""

    name = "warp_reductions"

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        return "the group is a single warp" if reduction.group.type.fits_in_warp else None

    def slot_count(self, reduction: Reduction) -> int:
        return _warps(reduction)

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        totals = _share_warp_totals(reduction, payload, count)
        if reduction.broadcast or reduction.group.rank() == 0:
            warps = parts_needed(count, WARP_SIZE)
            payload = fold(reduction, totals.__getitem__, _warps(reduction), warps)
        return payload


class WarpReductionsByLane(WarpReductions):
    """A reduction in which each warp that needs the result reduces the totals, one in a lane."""

    name = "warp_reductions_by_lane"

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        if reduction.size > WARP_SIZE and reduction.size % WARP_SIZE and reduction.broadcast:
            return "the last warp is too short to hold every total"
        return super().why_cannot_reduce(reduction, target)

    @func
    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        totals = _share_warp_totals(reduction, payload, count)
        rank = reduction.group.rank()
        if reduction.broadcast or rank < WARP_SIZE:
            warps = ceil_divide(reduction.size if count is None else count, WARP_SIZE)
            own = totals[math.minimum(rank % WARP_SIZE, warps - 1)]
            payload = reduction.over(PHYSICAL_WARP, own, warps, broadcast=reduction.broadcast)
        return payload


def _warps(reduction: Reduction) -> int:
    return -(-reduction.size // WARP_SIZE)


@func
def _share_warp_totals(reduction: Reduction, payload: Payload, count: Count) -> Slots:
    group = reduction.group
    rank = group.rank()
    totals = scratch(group, _warps(reduction), reduction.fields)
    warp_start = rank // WARP_SIZE * WARP_SIZE
    if count is None or warp_start < count:
        total = _warp_total(reduction, payload, None if count is None else count - warp_start)
        if rank % WARP_SIZE == 0:
            totals[rank // WARP_SIZE] = total
    group.sync()
    return totals


@func
def _warp_total(reduction: Reduction, payload: Payload, remaining: Count) -> Payload:
    short = reduction.size % WARP_SIZE
    is_whole = short == 0 or reduction.group.rank() < reduction.size - short
    if is_whole:
        lanes = None if remaining is None else math.minimum(remaining, WARP_SIZE)
        return reduction.over(PHYSICAL_WARP, payload, lanes, broadcast=False)
    return reduction.over(Group(GroupType(LANES, short)), payload, remaining, broadcast=False)
