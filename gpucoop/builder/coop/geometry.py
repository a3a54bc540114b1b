"""Where a group lies in its warp, found from ranks alone."""

from gpucoop.builder import dtypes
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.coop.group_types import LANES, THREAD
from gpucoop.target import WARP_SIZE


def first_lane(group: Group) -> Value | int:
    """The lane of rank 0, in a group that fits in a warp."""
    if group.type.kind not in (THREAD, LANES) or 2 * group.type.size > WARP_SIZE:
        return 0
    return PHYSICAL_WARP.rank() - group.rank()


def lane_mask(group: Group) -> Value:
    """The lanes of a group that fits in a warp, a bit for each."""
    return cast((1 << group.type.size) - 1, dtypes.uint32) << first_lane(group)
