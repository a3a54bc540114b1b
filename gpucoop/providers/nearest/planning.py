"""Chooses the plan of a fused kernel. Registers set the limits, and measurements the rest."""

import math

from gpucoop.builder import dtypes
from gpucoop.dialects.arrays import facts_of
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.providers.nearest.base import Inputs, has_aligned_rows
from gpucoop.providers.nearest.plan import Numerics, Plan
from gpucoop.providers.provider import Configuration
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARPGROUP_SIZE, WGMMA_ROWS, Target

LONGEST_SUM = 1024
"""The most features for which it costs less to redo a few rows than to promote all sums."""
_PROMOTION_INTERVAL = 12
_MOST_STAGES, _ENOUGH_STAGES = 8, 4
_DRIVERS_BYTES = 1024
"""The driver's shared memory in each block. A target's limit has room for the first block's."""


def make_plan(
    problem: Inputs, matmul_provider: str, target: Target, *, scan_waits: bool = False
) -> Plan:
    """If a scan waits for memory, it takes more groups to hide that."""
    numerics, features = Numerics.of(problem), problem.most_features
    step = max(STEP_BYTES // numerics.dtype.itemsize, 8)
    plan = Plan.of(problem, matmul_provider, ceil_divide(features or 0, step) * step, tile_n=64)
    plan = plan._replace(has_distances=problem.has_distances)
    plan = _for_wgmma(plan) if matmul_provider == "wgmma" else _for_mma(plan)
    if numerics.is_guaranteed and (features or math.inf) > LONGEST_SUM:
        plan = _with_promotion(plan)
    if matmul_provider == "wgmma" and features is not None:
        plan = _with_long_k_tiles(plan, features)
    if problem.has_many_centroids:
        plan = _for_many_centroids(plan)
    plan = _with_copiers(plan, problem)
    plan = plan if scan_waits else _with_wide_tiles(plan)
    if plan.copies_by_threads:  # The loaders need registers for that.
        plan = plan._replace(groups=min(plan.groups, 2), tile_n=min(plan.tile_n, 128))
    if not plan.is_raw and (problem.most_centroids or math.inf) <= plan.tile_n:
        plan = _for_few_centroids(plan, problem.most_centroids or 0)
    return _with_stages(plan, target)


def configurations(plan: Plan) -> list[Configuration]:
    """The plan's configuration, and those that need less of everything and so fit too."""
    widths = [plan.tile_n] + [plan.tile_n // 2] * (
        plan.tile_n % 128 == 0 and not plan.has_one_n_tile
    )
    stages = range(plan.centroid_stages, 1, -2) if plan.is_resident else [plan.centroid_stages]
    fixed = {"groups": plan.groups, "m_tiles": plan.m_tiles, "point_stages": plan.point_stages}
    return [fixed | {"tile_n": n, "centroid_stages": each} for n in widths for each in stages]


def _operand_registers(plan: Plan) -> float:
    """The registers that each thread needs to hold all features of 64 rows."""
    row_bytes = plan.tile_k * plan.numerics.dtype.itemsize * plan.numerics.parts
    return row_bytes * WGMMA_ROWS / (4 * WARPGROUP_SIZE) or math.inf


def _streamed(plan: Plan) -> Plan:
    return plan._replace(tile_k=plan.numerics.line_features, is_resident=False)


def _with_promotion(plan: Plan) -> Plan:
    """Turns promotion on. Two parts truncate more, and leave fewer registers for it."""
    if plan.numerics.products is not dtypes.float32:  # The others are rounded, or exact.
        return plan
    parts = plan.numerics.parts
    tile_n = min(plan.tile_n, 192) if parts == 2 else plan.tile_n
    return plan._replace(promotion_interval=_PROMOTION_INTERVAL // parts, tile_n=tile_n)


def _with_long_k_tiles(plan: Plan, features: int) -> Plan:
    """Doubles `tile_k` if that pads no row further. The tensor cores idle after each k-tile."""
    has_room = not plan.is_resident and plan.numerics.parts == 1 and not plan.promotion_interval
    doubled = 2 * plan.tile_k
    return plan._replace(tile_k=doubled) if has_room and features % doubled == 0 else plan


def _for_wgmma(plan: Plan) -> Plan:
    """Sizes the tiles for wgmma. While one group scans, the others keep the tensor cores busy."""
    registers = _operand_registers(plan)
    if registers <= 16:
        return plan._replace(groups=3, m_tiles=2, tile_n=128, keep=8)
    if registers <= 32:  # The rows and the sums share what the minima leave.
        return plan._replace(groups=3, m_tiles=2, tile_n=min(224 - 4 * int(registers), 128), keep=4)
    if registers <= 64:
        return plan._replace(groups=3, tile_n=128, keep=8 if registers <= 48 else 4)
    if registers <= 128 and plan.numerics.parts == 2:
        return plan._replace(groups=2, keep=4)
    return _streamed(plan)._replace(groups=2, tile_n=256, keep=4)


def _with_wide_tiles(plan: Plan) -> Plan:
    """Trades a group for a `tile_n` of 128. Two groups suffice if the rows come ready for use."""
    is_ready = plan.point_copier == plan.centroid_copier == "tma" and plan.numerics.parts == 1
    if is_ready and plan.m_tiles == 2 and plan.tile_n < 128:
        return plan._replace(groups=2, m_tiles=3, tile_n=128)
    return plan


def _for_mma(plan: Plan) -> Plan:
    """Sizes the tiles for mma. Each warp reads all centroids, so it should have many rows."""
    dtype, plan = plan.numerics.dtype, plan._replace(groups=2)
    factor = 1 if dtype is dtypes.float64 else 2
    if _operand_registers(plan) <= 16 * factor:
        return plan._replace(tile_m=factor * WGMMA_ROWS, tile_n=32)
    return _streamed(plan)._replace(tile_n=128 if dtype.bits <= 16 else 64)


def _for_many_centroids(plan: Plan) -> Plan:
    """One group on raw centroids. A second block hides its waits, if the registers suffice.

    The number of rows leads here, and must not change a row's result. So `tile_k` stays, and with
    it the order of every sum.
    """
    is_light = _operand_registers(plan) <= {32: 16, 64: 8}.get(plan.numerics.dtype.bits, 64)
    return Plan(
        plan.numerics,
        plan.point_type,
        plan.centroid_type,
        plan.matmul_provider,
        plan.tile_k,
        tile_n=64,
        occupancy=2 if is_light else 1,
        is_resident=plan.is_resident,
        promotion_interval=plan.promotion_interval,
        is_raw=True,
        has_distances=plan.has_distances,
    )


def _for_few_centroids(plan: Plan, count: int) -> Plan:
    """Covers all centroids with one n-tile. A work tile is then short, so it wants many rows."""
    tile_n = min(ceil_divide(count, 32) * 32, plan.tile_n)
    plan = plan._replace(tile_n=tile_n, keep=min(plan.keep, 4), has_one_n_tile=True)
    is_light = plan.numerics.dtype.bits <= 16 and _operand_registers(plan) <= 8 and tile_n <= 64
    by_tma = plan.point_copier == plan.centroid_copier == "tma"
    return plan._replace(groups=4, m_tiles=4) if plan.is_resident and is_light and by_tma else plan


def _with_copiers(plan: Plan, problem: Inputs) -> Plan:
    """Chooses TMA where it can: for tiles of aligned arrays, with coordinates of 32 bits."""
    plan = plan._replace(has_aligned_centroids=has_aligned_rows(problem.centroids))
    if plan.matmul_provider != "wgmma":
        return plan
    is_small = facts_of(problem.centroids.ssa).small
    if is_small and (plan.has_aligned_centroids or plan.copies_centroids):
        plan = plan._replace(centroid_copier="tma")
    if has_aligned_rows(problem.x) and facts_of(problem.x.ssa).small:
        return plan._replace(point_copier="tma")
    has_room = plan.is_resident and _operand_registers(plan) <= 96
    return plan._replace(has_dense_points=has_room and problem.has_dense_rows)


def _with_stages(plan: Plan, target: Target) -> Plan:
    """Adds as many stages as fit, and at least two for the centroids.

    Resident rows are taken seldom, so they get a second stage only once the centroids have enough.
    """
    room = (target.shared_bytes + _DRIVERS_BYTES) // plan.occupancy - _DRIVERS_BYTES
    counts = [(n, n) for n in range(2, _MOST_STAGES + 1)]
    if plan.is_resident:
        most = 1 if plan.is_raw else _ENOUGH_STAGES
        counts = [(1, n) for n in range(2, _ENOUGH_STAGES)]
        counts += [
            (m, n) for m in range(1, most + 1) for n in range(_ENOUGH_STAGES, _MOST_STAGES + 1)
        ]
    plans = [plan._replace(point_stages=m, centroid_stages=n) for m, n in counts]
    fitting = [each for each in plans if each.shared_bytes <= room]
    return fitting[-1] if fitting else plans[0]._replace(occupancy=1)
