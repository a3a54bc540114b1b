"""The shape of a fused kernel: its tiles, groups and stages. `planning.py` chooses one."""

from typing import Literal, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.metrics import EUCLIDEAN, SQEUCLIDEAN
from gpucoop.providers.matrices import ranges
from gpucoop.providers.nearest.base import Problem
from gpucoop.target import LINE_BYTES, SHARED_ALIGNMENT, WGMMA_ROWS

_MOST_WEIGHT_BYTES = 2048
_BARRIER_BYTES = 640


class Numerics(NamedTuple):
    """What is done to the inputs before they are multiplied."""

    dtype: dtypes.DType
    metric: str
    sign: int
    """As in `Winners`."""
    is_guaranteed: bool
    """Whether the results must be right, which TF32 gives up."""

    @classmethod
    def of(cls, problem: Problem) -> "Numerics":
        return cls(problem.x.dtype, problem.metric, problem.winners.sign, not problem.allows_tf32)

    @property
    def parts(self) -> int:
        """A float32 is cut into so many TF32 numbers."""
        return 2 if self.dtype is dtypes.float32 and self.is_guaranteed else 1

    @property
    def sums(self) -> dtypes.DType:
        return dtypes.sum_dtype(self.dtype)

    @property
    def range_of_squares(self) -> tuple[float, float]:
        """The squared norms of vectors that multiply with no harm from the limits of their types.

        Tensor cores align a subnormal float16 as if it were the least normal one.
        """
        least = ranges.least_sum(self.sums)
        return 2.0**-28 if self.dtype is dtypes.float16 else least, 1 / least

    @property
    def is_euclidean(self) -> bool:
        return self.metric in (SQEUCLIDEAN, EUCLIDEAN)

    @property
    def is_centred(self) -> bool:
        return self.dtype.bits > 16 and self.is_euclidean

    @property
    def changes_inputs(self) -> bool:
        return self.is_centred or self.dtype is dtypes.float32

    @property
    def line(self) -> int:
        """The features in a cache line, which is also the widest panel of a swizzled array."""
        return LINE_BYTES // self.dtype.itemsize


class Plan(NamedTuple):
    numerics: Numerics
    multiplier: str | None
    """The provider of `tile.matmul`, or None for a search by differences."""
    depth: int
    """Features at a time."""
    columns: int
    """Centroids at a time."""
    groups: int = 1
    """Each is a warpgroup with rows of its own. All see the same centroids."""
    bands: int = 1
    """A group multiplies and scans its rows in so many parts, one after the other."""
    band_rows: int = WGMMA_ROWS
    keep: int = 2
    """Of `tile.minima`."""
    occupancy: int = 1
    is_resident: bool = True
    """Whether `depth` covers all features, so that a group's rows stay in its registers."""
    chunks_in_a_run: int | None = None
    """After so many steps of `depth`, the leading bits of each sum are set aside."""
    is_raw: bool = False
    """Whether the kernel takes the centroids as they are, and not prepared."""
    has_one_step: bool = False
    """Whether `columns` covers all centroids."""
    has_distances: bool = False
    has_aligned_centroids: bool = False
    has_dense_points: bool = False
    """Whether a group's rows come as one run of memory, and not as a tile."""
    point_copier: str = "threads"
    centroid_copier: str = "threads"
    point_stages: int = 1
    """For each group."""
    centroid_stages: int = 1

    @property
    def group_rows(self) -> int:
        return self.bands * self.band_rows

    @property
    def block_rows(self) -> int:
        return self.groups * self.group_rows

    @property
    def width(self) -> int:
        """The columns of a stage. Wide panels make for wide loads."""
        line = self.numerics.line
        return self.depth if 2 * self.depth <= line else ceil_divide(self.depth, line) * line

    @property
    def piece(self) -> int:
        """The features of the centroids whose squares are summed at a time, raw or prepared."""
        return min(self.width, self.numerics.line)

    @property
    def has_runner_up(self) -> bool:
        return self.multiplier is not None and self.numerics.is_guaranteed

    @property
    def has_squares(self) -> bool:
        """Whether the norms of the rows are needed."""
        return self.has_runner_up or (self.multiplier is not None and self.has_distances)

    @property
    def has_heaviest(self) -> bool:
        """Whether the bound takes the longest centroid. Short rows have a tight one without."""
        how = self.numerics
        return self.has_runner_up and not (how.is_euclidean and how.sign > 0 and self.is_resident)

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
        if self.copies_by_threads:
            return (88, 208) if self.is_resident else False
        return None

    @property
    def point_stage_bytes(self) -> int:
        itemsize = self.numerics.dtype.itemsize
        if self.has_dense_points:
            return self.group_rows * self.depth * itemsize + LINE_BYTES
        return self.group_rows * self.width * itemsize

    @property
    def _weight_bytes(self) -> int:
        return self.columns * self.numerics.sums.itemsize

    @property
    def weight_stages(self) -> int:
        fitting = _MOST_WEIGHT_BYTES // self._weight_bytes
        return 1 if self.is_raw else min(self.centroid_stages, fitting)

    @property
    def shared_bytes(self) -> int:
        parts, stages = self.numerics.parts, self.centroid_stages
        tiles = stages + parts * self.numerics.changes_inputs if self.is_raw else stages * parts
        centroids = tiles * self.columns * self.width * self.numerics.dtype.itemsize
        points = self.groups * self.point_stages * self.point_stage_bytes
        rest = _BARRIER_BYTES + SHARED_ALIGNMENT * (self.is_raw and self.numerics.changes_inputs)
        tables = self.block_rows * (1 + self.has_squares) * self.numerics.sums.itemsize
        return points + centroids + self.weight_stages * self._weight_bytes + tables + rest
