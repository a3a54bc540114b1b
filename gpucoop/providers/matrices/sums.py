"""A block's distances of 64 rows to 64 centroids, without tensor cores.

Euclidean ones are sums of squared differences, and so are cosine ones, of normalized vectors. They
are therefore accurate wherever the data lie.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.control import Range
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_block, this_warp
from gpucoop.builder.dtypes import DType, float64, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices import ranges
from gpucoop.providers.matrices.ranges import LARGE, NORMAL, SMALL
from gpucoop.providers.matrices.vectors import Normalizer, cosine_distance
from gpucoop.target import WARP_SIZE

BLOCK_TILE, THREAD_TILE = 64, 4
"""How many rows, and how many centroids, a block takes and a thread takes."""
EACH = tuple(range(THREAD_TILE))
THREADS_ACROSS = BLOCK_TILE // THREAD_TILE
THREADS = THREADS_ACROSS**2
_STEP_BYTES = 128
_UNROLL = 8
"""The features in one loop of constant length, which the compiler unrolls."""
_LONGEST_RUN = 256
"""The most terms that are added in a row, which bounds the rounding error at any length."""

Vectors: TypeAlias = Callable[[Integer], Array]
"""A function that gives one of the block's vectors, by a number below `BLOCK_TILE`."""
Sums: TypeAlias = list[list[Value]]


class Arithmetic(NamedTuple):
    metric: str
    inputs: DType
    """The float type that holds both."""
    dtype: DType
    """The type of the sums."""
    most_features: int | None = None
    has_nan_for_infinity: bool = False
    """Whether an infinite input gives NaN, so that an infinite sum is always an overflow."""

    @property
    def levels(self) -> tuple[int, ...]:
        """The levels that a sum can need, in the order in which to try them."""
        has_room = self.inputs is dtypes.float16 or self.inputs.bits <= 32 < self.dtype.bits
        if has_room or self.metric == COSINE:
            return (NORMAL,)
        return (NORMAL, LARGE) if self.metric == INNER_PRODUCT else (NORMAL, LARGE, SMALL)

    @property
    def tile_k(self) -> int:
        """The features in shared memory at a time."""
        is_short = (self.most_features or math.inf) <= THREADS_ACROSS
        return THREADS_ACROSS if is_short else _STEP_BYTES // self.dtype.itemsize

    @property
    def has_long_rows(self) -> bool:
        return (self.most_features or math.inf) > _LONGEST_RUN

    def passes(self) -> Any:
        """What to loop over for `level`. Several passes share their code."""
        return [0] if len(self.levels) == 1 else Range(0, len(self.levels), 1)

    def level(self, pass_: Integer) -> Integer:
        if len(self.levels) == 1:
            return NORMAL
        return select(pass_ == 2, int32(SMALL), select(pass_ == 1, int32(LARGE), int32(NORMAL)))

    def level_of(self, total: Value) -> Integer:
        level = ranges.level_of(total) if len(self.levels) > 1 else NORMAL
        return math.maximum(level, NORMAL) if len(self.levels) == 2 else level


def vectors_of(matrix: Array) -> Vectors:
    """The first rows of a matrix. Its last one stands in for any that are missing."""
    return lambda number: matrix[math.minimum(number, matrix.shape[0] - 1)]


def own_place() -> list[Value]:
    """The first of this thread's rows, and the first of its centroids.

    A warp has 4 by 8 places, and each quad a square of them. Lanes that read the same 16 bytes of
    shared memory are then neighbours, which halves the cycles of such a load.
    """
    warp, lane = divmod(this_block().rank(), WARP_SIZE)
    down = warp // 2 * 4 + lane // 16 * 2 + lane // 2 % 2
    across = warp % 2 * 8 + lane // 4 % 4 * 2 + lane % 2
    return [down * THREAD_TILE, across * THREAD_TILE]


def block_any(condition: Condition) -> Value:
    most: Value = reduce.reduce(this_block(), int32(condition), "max")
    return most > 0


@func
def own_sums(
    how: Arithmetic, rows: Vectors, centroids: Vectors, level: Integer, is_wanted: Condition = True
) -> Sums:
    """This thread's sums, scaled as the level says. A thread that wants none only helps to load."""
    operands = [_Operand(how, each) for each in (rows, centroids)]
    features = operands[0].features
    if not how.has_long_rows:
        sums = _over_features(how, operands, int32(0), int32(features), level, is_wanted)
    else:
        totals = [[float64(0)] * THREAD_TILE] * THREAD_TILE
        for first in range(0, features, _LONGEST_RUN):
            count = int32(min(features - first, _LONGEST_RUN))
            run = _over_features(how, operands, first, count, level, is_wanted)
            totals = [[totals[i][j] + float64(run[i][j]) for j in EACH] for i in EACH]
        sums = [[how.dtype(each) for each in row] for row in totals]
    if how.metric != COSINE:
        return sums
    a, b = [operand.inverses(first) for operand, first in zip(operands, own_place(), strict=True)]
    this_block().sync()  # The next call overwrites them.
    return [[cosine_distance(sums[i][j], a[i], b[j]) for j in EACH] for i in EACH]


@func
def _over_features(
    how: Arithmetic,
    operands: list["_Operand"],
    first: Integer,
    count: Value,
    level: Integer,
    is_wanted: Condition,
) -> Sums:
    block, sums = this_block(), [[how.dtype(0)] * THREAD_TILE] * THREAD_TILE
    for start in range(int32(0), count, how.tile_k):
        for part in range(0, how.tile_k, THREADS_ACROSS):
            feature = part + block.rank() % THREADS_ACROSS
            for operand, items in [(each, each.load(first + start + feature)) for each in operands]:
                operand.stage(feature, items, feature < count - start, level)
        block.sync()
        k = select(is_wanted, math.minimum(count - start, how.tile_k), int32(0))
        if SMALL in how.levels and level == SMALL:
            sums = _over_stage(how, operands, sums, k, ranges.unit_of(-SMALL, how.dtype))
        else:
            sums = _over_stage(how, operands, sums, k, None)
        block.sync()
    return sums


@func
def _over_stage(
    how: Arithmetic, operands: list["_Operand"], sums: Sums, k: Value, scale: Value | None
) -> Sums:
    """Adds a stage's terms. Small differences are scaled up only now, as the items may be large."""
    places, unrolled = own_place(), _UNROLL if scale is None else 1
    for first in range(int32(0), k, unrolled):
        for offset in range(unrolled):
            a, b = [
                list(operands[n].items.load((first + offset, places[n]), THREAD_TILE))
                for n in (0, 1)
            ]
            sums = [[sums[i][j] + _term(how.metric, a[i], b[j], scale) for j in EACH] for i in EACH]
    return sums


def _term(metric: str, a: Value, b: Value, scale: Value | None) -> Value:
    if metric == INNER_PRODUCT:
        return a * b
    difference = a - b if scale is None else (a - b) * scale
    return difference * difference


class _Operand:
    """The block's rows, or its centroids. A k-tile of them lies transposed in shared memory."""

    def __init__(self, how: Arithmetic, vectors: Vectors) -> None:
        self._how, self._first = how, this_block().rank() // THREADS_ACROSS * THREAD_TILE
        self._vectors = [vectors(self._first + i) for i in EACH]
        self.features = self._vectors[0].shape[0]
        self.items = shared_array((how.tile_k, BLOCK_TILE + THREAD_TILE), how.dtype)
        if how.metric == COSINE:
            self._normalizers = shared_array((len(Normalizer._fields), BLOCK_TILE), float64)
            self._find_normalizers(vectors)

    @func
    def _find_normalizers(self, vectors: Vectors) -> None:
        lanes = this_warp().group_by(THREADS // BLOCK_TILE)
        number = this_block().rank() // lanes.count()
        found = Normalizer.of(lanes, vectors(number))
        if lanes.rank() == 0:
            self._normalizers[0, number], self._normalizers[1, number] = found
        this_block().sync()

    def inverses(self, first: Value) -> list[Value]:
        return list(self._normalizers.load((1, first), THREAD_TILE))

    def load(self, feature: Integer) -> list[Value]:
        """One feature of the vectors that this thread stages. The last stands in for more."""
        return [each[math.minimum(feature, self.features - 1)] for each in self._vectors]

    def stage(
        self, place: Integer, items: list[Value], is_present: Condition, level: Integer
    ) -> None:
        converted = [select(is_present, self._converted(i, items[i], level), 0) for i in EACH]
        self.items.store((place, self._first), converted)

    def _converted(self, i: int, item: Value, level: Integer) -> Value:
        how = self._how
        if how.metric == COSINE:
            fields = (self._normalizers[field, self._first + i] for field in (0, 1))
            return how.dtype(Normalizer(*fields)(item))  # type: ignore[no-any-return]
        item = how.dtype(item)
        if LARGE in how.levels:
            item *= ranges.unit_of(-math.maximum(level, NORMAL), how.dtype)
        return math.fma(item, how.dtype(0), item) if how.has_nan_for_infinity else item
