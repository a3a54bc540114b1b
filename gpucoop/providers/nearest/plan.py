"""The shape of a fused kernel: its tiles, groups and stages. `planning.py` chooses one."""

from typing import Literal, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.values import Value
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.metrics import EUCLIDEAN, SQEUCLIDEAN
from gpucoop.providers.matrices import ranges
from gpucoop.providers.nearest.base import Inputs
from gpucoop.rounding import ceil_divide
from gpucoop.target import LINE_BYTES, SHARED_ALIGNMENT, WARPGROUP_SIZE, WGMMA_ROWS

_MOST_BIAS_BYTES = 2048
_BARRIER_BYTES = 640


class Numerics(NamedTuple):
    """What is done to the inputs before they are multiplied."""

    dtype: dtypes.DType
    """That of the operands. An input of another type is converted as it is loaded."""
    metric: str
    sign: int
    """The sign of `ArgminOutputs`: 1 if the least score wins, and -1 if the greatest does."""
    is_guaranteed: bool
    """Whether the results must be right, which TF32 gives up."""
    has_margins: bool = False
    """Whether an inner product's bias is the centroid's length, which scales its error."""

    @classmethod
    def of(cls, problem: Inputs) -> "Numerics":
        dtype = problem.operand_type(problem.most_features)
        return cls(dtype, problem.metric, problem.sign, not problem.allows_tf32)

    @property
    def parts(self) -> int:
        """How many TF32 numbers a float32 is cut into; 1 for other types."""
        return 2 if self.dtype is dtypes.float32 and self.is_guaranteed else 1

    @property
    def sums(self) -> dtypes.DType:
        return dtypes.sum_dtype(self.dtype)

    @property
    def products(self) -> dtypes.DType:
        """The type of the tensor cores' sums."""
        return self.sums if self.dtype.is_float else dtypes.int32

    @property
    def has_small_range(self) -> bool:
        """Whether no square of an operand can overflow or underflow."""
        return self.dtype is dtypes.float16 or not self.dtype.is_float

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

    def changes(self, given: dtypes.DType) -> bool:
        """Whether the tensor cores cannot take an input of this type as it is."""
        return self.is_centred or self.dtype is dtypes.float32 or given is not self.dtype

    @property
    def line_features(self) -> int:
        """The features in a cache line, which is also the widest panel of a swizzled array."""
        return LINE_BYTES // self.dtype.itemsize


class Plan(NamedTuple):
    numerics: Numerics
    point_type: dtypes.DType
    centroid_type: dtypes.DType
    matmul_provider: str | None
    """The provider of `tile.matmul`, or None for a search by differences."""
    tile_k: int
    """The features in one product."""
    tile_n: int
    """The centroids in one product."""
    groups: int = 1
    """The number of warpgroups. Each has rows of its own, and all see the same centroids."""
    m_tiles: int = 1
    """How many tiles of `tile_m` rows a group multiplies and scans, one after the other."""
    tile_m: int = WGMMA_ROWS
    keep: int = 2
    """The `keep` of `tile.minima`."""
    occupancy: int = 1
    is_resident: bool = True
    """Whether `tile_k` covers all features, so that a group's rows stay in its registers."""
    promotion_interval: int | None = None
    """The k-tiles after which the leading bits of each sum move to a second accumulator."""
    is_raw: bool = False
    """Whether the kernel takes the centroids as they are, and not prepared."""
    has_one_n_tile: bool = False
    """Whether `tile_n` covers all centroids."""
    has_distances: bool = False
    has_aligned_centroids: bool = False
    has_dense_points: bool = False
    """Whether a group's rows come as one run of memory, and not as a tile."""
    point_copier: str = "threads"
    centroid_copier: str = "threads"
    point_stages: int = 1
    """The stages of rows that each group has."""
    centroid_stages: int = 1

    @classmethod
    def of(cls, problem: Inputs, matmul_provider: str | None, tile_k: int, tile_n: int) -> "Plan":
        inputs = problem.x.dtype, problem.centroids.dtype
        return cls(Numerics.of(problem), *inputs, matmul_provider, tile_k, tile_n)

    @property
    def group_rows(self) -> int:
        return self.m_tiles * self.tile_m

    @property
    def block_rows(self) -> int:
        return self.groups * self.group_rows

    def first_row(self, rank: Value, m_tile: int) -> Value:
        """Where an m-tile starts, for the thread of this rank among those that search."""
        return rank // WARPGROUP_SIZE * self.group_rows + m_tile * self.tile_m

    def columns_of(self, dtype: dtypes.DType) -> int:
        """The columns of a stage of this type. Wide panels make for wide loads."""
        row_bytes = self.tile_k * dtype.itemsize
        panel = STEP_BYTES if 2 * row_bytes <= LINE_BYTES else LINE_BYTES
        columns: int = ceil_divide(row_bytes, panel) * panel // dtype.itemsize
        return columns

    @property
    def stage_columns(self) -> int:
        """The columns of a stage of operands."""
        return self.columns_of(self.numerics.dtype)

    @property
    def changes_centroids(self) -> bool:
        return self.numerics.changes(self.centroid_type)

    @property
    def norm_tile_k(self) -> int:
        """The features of the centroids whose squares are summed at a time, raw or prepared."""
        return min(self.stage_columns, self.numerics.line_features)

    @property
    def has_runner_up(self) -> bool:
        return self.matmul_provider is not None and self.numerics.is_guaranteed

    @property
    def has_squares(self) -> bool:
        """Whether the norms of the rows are needed."""
        return self.has_runner_up or (self.matmul_provider is not None and self.has_distances)

    @property
    def has_max_bias(self) -> bool:
        """Whether the bound takes the longest centroid. Short rows have a tight one without."""
        how = self.numerics
        return self.has_runner_up and not (how.is_euclidean and how.sign > 0 and self.is_resident)

    @property
    def copies_centroids(self) -> bool:
        return not self.is_raw and (self.changes_centroids or not self.has_aligned_centroids)

    @property
    def copies_by_threads(self) -> bool:
        by_threads = self.point_copier == "threads" and not self.has_dense_points
        return by_threads or self.centroid_copier == "threads"

    @property
    def registers(self) -> tuple[int, int] | Literal[False] | None:
        """The register counts of the two roles, as `gp.roles` takes them."""
        if self.matmul_provider != "wgmma" or self.groups == 1:
            return False
        if self.copies_by_threads:
            return (88, 208) if self.is_resident else False
        return None

    @property
    def point_stage_bytes(self) -> int:
        itemsize = self.point_type.itemsize
        if self.has_dense_points:
            return self.group_rows * self.tile_k * itemsize + LINE_BYTES
        return self.group_rows * self.columns_of(self.point_type) * itemsize

    @property
    def _bias_bytes(self) -> int:
        return self.tile_n * self.numerics.sums.itemsize

    @property
    def bias_stages(self) -> int:
        fitting = _MOST_BIAS_BYTES // self._bias_bytes
        return 1 if self.is_raw else min(self.centroid_stages, fitting)

    def _tile_bytes(self, dtype: dtypes.DType) -> int:
        return self.tile_n * self.columns_of(dtype) * dtype.itemsize

    @property
    def shared_bytes(self) -> int:
        operands = self.numerics.parts * self._tile_bytes(self.numerics.dtype)
        centroids = self.centroid_stages * operands
        if self.is_raw:
            stages = self.centroid_stages * self._tile_bytes(self.centroid_type)
            centroids = stages + (operands + SHARED_ALIGNMENT) * self.changes_centroids
        points = self.groups * self.point_stages * self.point_stage_bytes
        tables = self.block_rows * (1 + self.has_squares) * self.numerics.sums.itemsize
        return points + centroids + self.bias_stages * self._bias_bytes + tables + _BARRIER_BYTES
