"""The providers of `coop.reduce`."""

from gpucoop.dialects.coop.reduce import ReduceOp
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.cluster import Cluster
from gpucoop.providers.reduce.raking import Raking, RakingCommutativeOnly
from gpucoop.providers.reduce.redux import Redux
from gpucoop.providers.reduce.shuffle import Shuffle
from gpucoop.providers.reduce.warp_reductions import WarpReductions, WarpReductionsByLane
from gpucoop.target import WARP_SIZE

_MOST_WARPS_TO_FOLD_ALONE = 8


def by_preference(op: ReduceOp) -> list[ReduceProvider]:
    size = op.group_type.size
    in_warp: list[ReduceProvider] = [Redux(), Shuffle()]
    across_warps: list[ReduceProvider] = [WarpReductions(), WarpReductionsByLane()]
    if 2 * size <= WARP_SIZE:  # The groups of a warp shuffle at once, but take turns at redux.
        in_warp.reverse()
    if size > _MOST_WARPS_TO_FOLD_ALONE * WARP_SIZE:
        across_warps.reverse()
    return [*in_warp, *across_warps, RakingCommutativeOnly(), Raking(), Cluster()]
