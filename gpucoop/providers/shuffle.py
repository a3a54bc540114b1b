"""The providers of `coop.shuffle`: between the lanes of a warp, or through shared memory."""

from abc import abstractmethod

from xdsl.ir import SSAValue

from gpucoop.builder import control, instructions
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.geometry import first_lane, lane_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.values import Value, number_of
from gpucoop.dialects import types
from gpucoop.dialects.coop.moves import ShuffleOp
from gpucoop.dialects.kernel import enclosing_kernel
from gpucoop.providers.provider import Needs, Provider
from gpucoop.target import Target, padded


def by_preference(op: ShuffleOp) -> list[Provider[ShuffleOp]]:
    return [Lanes(), Shared()]


class ShuffleProvider(Provider[ShuffleOp]):
    @abstractmethod
    def of_rank(self, group: Group, own: Value, rank: Value) -> Value: ...

    def emit(self, op: ShuffleOp, target: Target) -> list[SSAValue]:
        group, own, distance = Group(op.group_type), number_of(op.value), number_of(op.distance)
        rank, size = group.rank(), group.count()
        if op.mode.data == "rotate":
            source = (rank + distance % size) % size
        else:
            source = select((distance >= -rank) & (distance < size - rank), rank + distance, rank)
        moved = control.cond(
            group.is_member(), lambda: self.of_rank(group, own, source), lambda: own
        )
        return [moved.ssa]


class Lanes(ShuffleProvider):
    name = "lanes"

    def why_unsupported(self, op: ShuffleOp, target: Target) -> str | None:
        return None if op.group_type.fits_in_warp else "the group is wider than a warp"

    def of_rank(self, group: Group, own: Value, rank: Value) -> Value:
        return instructions.shuffle("idx", lane_mask(group), own, first_lane(group) + rank)


class Shared(ShuffleProvider):
    name = "shared"

    def why_unsupported(self, op: ShuffleOp, target: Target) -> str | None:
        return None

    def needs(self, op: ShuffleOp) -> Needs:
        groups = op.group_type.count_in_block(enclosing_kernel(op).threads)
        return Needs(
            groups * padded(op.group_type.size * types.bytes_of(op.value.type)), op.group_type
        )

    def of_rank(self, group: Group, own: Value, rank: Value) -> Value:
        slots = scratch_array(group, group.count(), own.dtype)
        slots[group.rank()] = own
        group.sync()
        found: Value = slots[rank]
        return found
