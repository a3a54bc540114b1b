"""The providers of `coop.reduce`, and which to prefer. docs/performance.md has the measurements."""

from gpucoop.dialects import types
from gpucoop.dialects.coop.folds import ReduceOp
from gpucoop.providers.reduce.base import ReduceProvider
from gpucoop.providers.reduce.cluster import Cluster
from gpucoop.providers.reduce.grid import Grid
from gpucoop.providers.reduce.raking import Raking, RakingCommutativeOnly, RakingHalves
from gpucoop.providers.reduce.redux import Redux
from gpucoop.providers.reduce.shuffle import Shuffle
from gpucoop.providers.reduce.warp_reductions import WarpReductions, WarpReductionsByLane
from gpucoop.target import WARP_SIZE

_MOST_WARPS_TO_FOLD_ALONE = 8


def by_preference(op: ReduceOp) -> list[ReduceProvider]:
    across = _across_warps(op)
    across.insert(0 if _sums_floats_for_all(op) else len(across), RakingHalves)
    return [provider() for provider in _in_a_warp(op) + across] + [Cluster(), Grid()]


def _sums_floats_for_all(op: ReduceOp) -> bool:
    """Whether a total from each warp would take many shuffles, and several loads in each thread."""
    is_sum = op.operator == "sum" and any(map(types.is_float, op.totals.types))
    warps = op.group_type.size // WARP_SIZE
    return is_sum and op.root_only is None and 4 < warps <= _MOST_WARPS_TO_FOLD_ALONE


def _in_a_warp(op: ReduceOp) -> list[type[ReduceProvider]]:
    # Several groups in one warp shuffle at once, but take turns at redux.
    return [Shuffle, Redux] if 2 * op.group_type.size <= WARP_SIZE else [Redux, Shuffle]


def _across_warps(op: ReduceOp) -> list[type[ReduceProvider]]:
    """Ranks the providers. Raking takes fewest instructions, but a second barrier to broadcast."""
    has_few_warps = op.group_type.size <= _MOST_WARPS_TO_FOLD_ALONE * WARP_SIZE
    broadcasts = op.root_only is None
    if has_few_warps and (broadcasts or op.operator is None):
        return [WarpReductions, WarpReductionsByLane, RakingCommutativeOnly, Raking]
    if op.operator is None or (broadcasts and not any(map(types.is_float, op.totals.types))):
        return [WarpReductionsByLane, RakingCommutativeOnly, Raking, WarpReductions]
    return [RakingCommutativeOnly, Raking, WarpReductionsByLane, WarpReductions]
