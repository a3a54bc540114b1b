"""The providers of `coop.neighbors`: between the lanes of a warp, or through shared memory."""

from gpucoop.builder import instructions, math
from gpucoop.builder.coop.geometry import first_lane, lane_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects.coop.runs import NeighborsOp
from gpucoop.providers.collective import CollectiveProvider, slot_bytes
from gpucoop.target import Target


def by_preference(op: NeighborsOp) -> list[CollectiveProvider[NeighborsOp]]:
    return [Lanes(), Shared()]


def _sources(op: NeighborsOp, group: Group) -> list[tuple[Value, Value]]:
    """Each of the caller's numbers, and the rank that it wants that number of."""
    rank = group.rank()
    before, after = math.maximum(rank - 1, 0), math.minimum(rank + 1, group.count() - 1)
    ranks = [before] * len(op.lasts) + [after] * len(op.firsts)
    return list(zip(map(number_of, (*op.lasts, *op.firsts)), ranks, strict=True))


class Lanes(CollectiveProvider[NeighborsOp]):
    name = "lanes"

    def why_unsupported(self, op: NeighborsOp, target: Target) -> str | None:
        return None if op.group_type.fits_in_warp else "the group is wider than a warp"

    def results(self, op: NeighborsOp, group: Group) -> list[list[Value]]:
        mask, first = lane_mask(group), first_lane(group)
        return [[instructions.shuffle("idx", mask, x, first + at)] for x, at in _sources(op, group)]


class Shared(CollectiveProvider[NeighborsOp]):
    name = "shared"

    def scratch_bytes(self, op: NeighborsOp) -> int:
        return slot_bytes(op.group_type.size, op.found)

    def results(self, op: NeighborsOp, group: Group) -> list[list[Value]]:
        sources = _sources(op, group)
        arrays = [scratch_array(group, group.count(), own.dtype) for own, _ in sources]
        for array, (own, _) in zip(arrays, sources, strict=True):
            array[group.rank()] = own
        group.sync()
        return [[array[rank]] for array, (_, rank) in zip(arrays, sources, strict=True)]
