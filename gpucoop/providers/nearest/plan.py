"""The shape of a fused kernel: its tiles, groups and stages, from the problem and the target."""

from typing import Literal, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.dialects.flow import alignment_of_rows, facts_of
from gpucoop.dialects.nvvm.matrices import WGMMA_ROWS
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.dialects.tile.searches import EUCLIDEAN, SQEUCLIDEAN
from gpucoop.providers.nearest.base import Problem
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES, Target

_MOST_STAGES = 8
_SPARE_BYTES = 3 * 1024
"""For the weights, the barriers, and what the driver takes of each block's shared memory."""


class Numerics(NamedTuple):
    """What is done to the inputs before they are multiplied."""

    dtype: dtypes.DType
    metric: str
    parts: int
    """A float32 is cut into so many TF32 numbers."""

    @classmethod
    def of(cls, problem: Problem) -> "Numerics":
        is_exact = problem.x.dtype is dtypes.float32 and not problem.allows_tf32
        return cls(problem.x.dtype, problem.winners.metric, 2 if is_exact else 1)

    @property
    def is_centred(self) -> bool:
        return self.dtype.bits > 16 and self.metric in (SQEUCLIDEAN, EUCLIDEAN)

    @property
    def changes_inputs(self) -> bool:
        return self.is_centred or self.dtype is dtypes.float32


class Plan(NamedTuple):
    numerics: Numerics
    multiplier: str
    """The provider of `tile.matmul`."""
    groups: int
    """Each is a warpgroup with rows of its own. All see the same centroids."""
    bands: int
    """A group multiplies and scans its rows in so many parts, one after the other."""
    band_rows: int
    columns: int
    """Centroids at a time."""
    depth: int
    """Features at a time."""
    is_resident: bool
    """Whether those are all the features, so that a group's rows stay in its registers."""
    is_raw: bool
    """Whether the kernel takes the centroids as they are, and not prepared."""
    keep: int = 4
    has_one_step: bool = False
    """Whether one tile holds all the centroids."""
    point_stages: int = 0
    """For each group."""
    centroid_stages: int = 0
    point_copier: str = "threads"
    centroid_copier: str = "threads"
    has_aligned_centroids: bool = False
    has_dense_points: bool = False
    """Whether a group's rows come as one run of memory, and not as a tile."""

    @property
    def group_rows(self) -> int:
        return self.bands * self.band_rows

    @property
    def block_rows(self) -> int:
        return self.groups * self.group_rows

    @property
    def width(self) -> int:
        """The columns of a stage. Wide panels make for wide loads."""
        line = LINE_BYTES // self.numerics.dtype.itemsize
        return self.depth if 2 * self.depth <= line else ceil_divide(self.depth, line) * line

    @property
    def point_stage_bytes(self) -> int:
        itemsize = self.numerics.dtype.itemsize
        if self.has_dense_points:
            return self.group_rows * self.depth * itemsize + LINE_BYTES
        return self.group_rows * self.width * itemsize

    @property
    def copies_centroids(self) -> bool:
        return not self.is_raw and (self.numerics.changes_inputs or not self.has_aligned_centroids)

    @property
    def copies_by_threads(self) -> bool:
        by_threads = self.point_copier == "threads" and not self.has_dense_points
        return by_threads or self.centroid_copier == "threads"

    @property
    def registers(self) -> tuple[int, int] | Literal[False] | None:
        """As `gp.roles` takes them."""
        if self.multiplier != "wgmma" or self.groups == 1:
            return False
        return (88, 208) if self.copies_by_threads else None

    @property
    def occupancy(self) -> int:
        """A lone group cannot hide its own waits, so a second block does."""
        return 2 if self.groups == 1 else 1


def make_plan(problem: Problem, multiplier: str, target: Target) -> Plan:
    numerics = Numerics.of(problem)
    step = max(STEP_BYTES // numerics.dtype.itemsize, 8)
    features = problem.most_features and ceil_divide(problem.most_features, step) * step
    if problem.has_many_centroids:
        plan = _for_many_centroids(numerics, multiplier, features)
    else:
        plan = (_for_wgmma if multiplier == "wgmma" else _for_mma)(numerics, features)
        if problem.most_centroids and problem.most_centroids <= plan.columns:
            plan = _for_few_centroids(plan, ceil_divide(problem.most_centroids, 32) * 32)
    plan = plan._replace(has_aligned_centroids=_is_aligned(problem.centroids))
    if multiplier == "wgmma":
        plan = _with_copy_engine(plan, problem)
    if plan.copies_by_threads:  # That leaves no registers for a third group.
        plan = plan._replace(groups=min(plan.groups, 2))
    return with_stages(plan, target)


def _is_aligned(array: Array) -> bool:
    return alignment_of_rows(array.ssa) == WIDEST_ACCESS_BYTES


def _with_copy_engine(plan: Plan, problem: Problem) -> Plan:
    """It takes tiles of aligned arrays, with coordinates of 32 bits."""
    if (plan.has_aligned_centroids or plan.copies_centroids) and facts_of(
        problem.centroids.ssa
    ).small:
        plan = plan._replace(centroid_copier="tma")
    if _is_aligned(problem.x) and facts_of(problem.x.ssa).small:
        return plan._replace(point_copier="tma")
    return plan._replace(has_dense_points=plan.is_resident and problem.has_dense_rows)


def _registers_for_a_band(numerics: Numerics, features: int | None) -> float:
    """How many each thread needs to hold 64 rows."""
    return (features or float("inf")) * numerics.dtype.itemsize * numerics.parts / 8


def _line(numerics: Numerics) -> int:
    return LINE_BYTES // numerics.dtype.itemsize


def _for_wgmma(numerics: Numerics, features: int | None) -> Plan:
    """While one of three groups scans its scores, the others keep the tensor cores busy."""
    plan = Plan(numerics, "wgmma", 3, 1, WGMMA_ROWS, 128, features or 0, True, False)
    registers = _registers_for_a_band(numerics, features)
    if registers <= 32:
        return plan._replace(bands=2, keep=8 if registers <= 16 else 2)
    if registers <= 64:
        return plan._replace(keep=2)
    if registers <= 128 and numerics.parts == 2:
        return plan._replace(groups=2, columns=64)
    return plan._replace(groups=2, columns=256, depth=_line(numerics), is_resident=False)


def _for_mma(numerics: Numerics, features: int | None) -> Plan:
    """Each warp reads all centroids into registers, so it should use them for many rows."""
    plan = Plan(numerics, "mma", 2, 1, 2 * WGMMA_ROWS, 32, features or 0, True, False, keep=2)
    is_double = numerics.dtype is dtypes.float64
    if _registers_for_a_band(numerics, features) <= (16 if is_double else 32):
        return plan._replace(band_rows=WGMMA_ROWS) if is_double else plan
    columns = 64 if numerics.dtype.bits > 16 else 128
    return plan._replace(
        band_rows=WGMMA_ROWS, columns=columns, depth=_line(numerics), is_resident=False
    )


def _for_few_centroids(plan: Plan, columns: int) -> Plan:
    """A job is now so short that its overheads count, unless it has many rows."""
    plan = plan._replace(columns=columns, keep=min(plan.keep, 4), has_one_step=True)
    is_light = plan.multiplier == "wgmma" and _registers_for_a_band(plan.numerics, plan.depth) <= 8
    return (
        plan._replace(groups=4, bands=4)
        if is_light and plan.is_resident and columns <= 64
        else plan
    )


def _for_many_centroids(numerics: Numerics, multiplier: str, features: int | None) -> Plan:
    plan = Plan(
        numerics, multiplier, 1, 1, WGMMA_ROWS, WGMMA_ROWS, features or 0, True, True, keep=2
    )
    if _registers_for_a_band(numerics, features) <= (16 if numerics.changes_inputs else 32):
        return plan
    return plan._replace(depth=_line(numerics) // (1 + numerics.changes_inputs), is_resident=False)


def with_stages(plan: Plan, target: Target) -> Plan:
    """As many as fit. Resident rows are taken seldom, and need stages only to hide the latency."""
    row = plan.width * plan.numerics.dtype.itemsize
    points, prepared = (
        plan.groups * plan.point_stage_bytes,
        plan.numerics.parts * plan.columns * row,
    )
    centroids = plan.columns * row if plan.is_raw else prepared
    room = target.shared_bytes // plan.occupancy - _SPARE_BYTES
    room -= prepared if plan.is_raw and plan.numerics.changes_inputs else 0
    if not plan.is_resident:
        stages = min(room // (points + centroids), _MOST_STAGES)
        return plan._replace(point_stages=stages, centroid_stages=stages)
    point_stages = (
        1 if plan.is_raw else min(max((room - 4 * centroids) // points, 1), _MOST_STAGES // 2)
    )
    centroid_stages = min((room - point_stages * points) // centroids, _MOST_STAGES)
    return plan._replace(point_stages=point_stages, centroid_stages=centroid_stages)
