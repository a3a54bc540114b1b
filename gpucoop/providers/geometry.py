"""Where a group lies in its warp and its block, found from ranks alone."""

from gpucoop.builder import dtypes
from gpucoop.builder.coop.groups import Group, this_block
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.coop.groups import LANES, THREAD, WARP, WARPS, GroupType
from gpucoop.target import WARP_SIZE

# Unlike `this_warp()`, this may name the short last warp of a block.
PHYSICAL_WARP = Group(GroupType(WARP))


def first_lane(group: Group) -> Value | int:
    """The lane of rank 0, in a group that fits in a warp."""
    if group.type.kind not in (THREAD, LANES) or 2 * group.type.size > WARP_SIZE:
        return 0
    return PHYSICAL_WARP.rank() - group.rank()


def lane_mask(group: Group) -> Value:
    """The lanes of a group that fits in a warp, a bit for each."""
    return cast((1 << group.type.size) - 1, dtypes.uint32) << first_lane(group)


def index_in_block(group: Group) -> Value | int:
    """Which of the block's groups of this type the caller's is."""
    type_ = group.type
    if type_.kind not in (THREAD, LANES, WARP, WARPS):
        return 0
    rank = this_block().rank() - type_.first
    if type_.kind == LANES:
        return rank // WARP_SIZE * (WARP_SIZE // type_.size) + rank % WARP_SIZE // type_.size
    return rank // type_.size
