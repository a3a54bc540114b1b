"""Reduce within a warp by shuffles. Takes any operator, and no storage."""

from gpucoop.builder import instructions
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.geometry import first_lane, lane_mask
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Number, Value
from gpucoop.providers.algebra import Count, Payload
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.reduction import Reduction
from gpucoop.target import Target


class Shuffle(ReduceProvider):
    name = "shuffle"

    def why_cannot_reduce(self, reduction: Reduction, target: Target) -> str | None:
        return None if reduction.group.type.fits_in_warp else "the group is wider than a warp"

    def reduce(self, reduction: Reduction, payload: Payload, count: Count) -> Payload:
        if reduction.operator is not None and reduction.size.bit_count() == 1:
            return _butterfly(reduction, payload)
        return _towards_root(reduction, payload, reduction.size if count is None else count)


def _butterfly(reduction: Reduction, payload: Payload) -> Payload:
    """Reduces so that every lane ends with the total. Half of them see their operands swapped."""
    for distance in _doublings(reduction.size):
        payload = reduction.combine(payload, _shuffle(reduction, "bfly", payload, distance))
    return payload


@func
def _towards_root(reduction: Reduction, payload: Payload, count: Integer) -> Payload:
    """Reduces in order: each lane takes in the run of ranks just above its own."""
    rank = reduction.group.rank()
    for distance in unroll(_doublings(reduction.size if isinstance(count, Value) else count)):
        above = _shuffle(reduction, "down", payload, distance)
        if rank + distance < count:
            payload = reduction.combine(payload, above)
    if reduction.broadcast and reduction.size > 1:
        payload = _shuffle(reduction, "idx", payload, first_lane(reduction.group))
    return payload


def _doublings(limit: int) -> list[int]:
    return [1 << power for power in range((limit - 1).bit_length())]


def _shuffle(reduction: Reduction, mode: str, payload: Payload, lane: Number) -> Payload:
    mask = lane_mask(reduction.group)
    return tuple(instructions.shuffle(mode, mask, field, lane) for field in payload)
