"""Where a group lies in its warps, and its items in a tile, found from ranks alone."""

from gpucoop.builder import dtypes, math
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.values import Integer, Value, cast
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


def warp_width(group: Group) -> Integer:
    """How many members the caller's warp holds. Only a block's last warp can differ from others."""
    size = group.type.size
    if size <= WARP_SIZE or size % WARP_SIZE == 0:
        return min(size, WARP_SIZE)
    return math.minimum(size - group.rank() // WARP_SIZE * WARP_SIZE, WARP_SIZE)


def warp_mask(group: Group) -> Value:
    """The lanes of those members, a bit for each."""
    if group.type.fits_in_warp:
        return lane_mask(group)
    return cast(-1, dtypes.uint32) >> WARP_SIZE - warp_width(group)


def item_numbers(group: Group, items: int, is_warp_striped: bool = False) -> list[Value]:
    """The number of each of the caller's items, in a tile that is blocked or warp-striped."""
    rank = group.rank()
    if not is_warp_striped:
        return [rank * items + n for n in range(items)]
    first, width = rank // WARP_SIZE * (WARP_SIZE * items) + rank % WARP_SIZE, warp_width(group)
    return [first + n * width for n in range(items)]
