"""Measures of one vector, or of a pair, that a few lanes work out together in float64."""

from collections.abc import Callable
from typing import NamedTuple

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import common_float, float64, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices import ranges
from gpucoop.providers.matrices.base import inverse_length, reported
from gpucoop.providers.matrices.ranges import LARGE, NORMAL, SMALL
from gpucoop.target import WIDEST_ACCESS_BYTES

Terms = Callable[..., tuple[Value, ...]]
"""A function from an item of each vector to a term for each of some sums."""


@func
def _add_up(
    lanes: Group, vectors: list[Array], terms: Terms, count: int, run: int = 1
) -> tuple[Value, ...]:
    """`count` sums over the features, of which a lane loads `run` at a time."""
    features, sums = len(vectors[0]), (float64(0),) * count
    whole = features & -run
    for first in range(lanes.rank() * run, whole, lanes.count() * run):
        runs = [list(each.load(first, run)) for each in vectors]
        sums = _with(sums, [terms(*items) for items in zip(*runs, strict=True)])
    if run > 1:
        for feature in range(whole + lanes.rank(), features, lanes.count()):
            sums = _with(sums, [terms(*[each[feature] for each in vectors])])
    totals: tuple[Value, ...] = reduce.sum(lanes, sums)
    return totals


def _with(sums: tuple[Value, ...], terms: list[tuple[Value, ...]]) -> tuple[Value, ...]:
    """Adds the terms of a run to the sums. The few terms are first added in their own type."""
    columns = zip(sums, *terms, strict=True)
    return tuple(total + float64(sum(others, first)) for total, first, *others in columns)


def _sum_of_squares(lanes: Group, vectors: list[Array], run: int = 1) -> tuple[Value, Integer]:
    """The squared length of a vector, or of a difference of two, and the level of its scaling."""
    dtype = common_float(*(each.dtype for each in vectors))
    compute_dtype = dtypes.float32 if dtype is dtypes.float16 and len(vectors) == 2 else float64
    compute_dtype = int32 if _are_bytes(vectors) else compute_dtype

    def difference(items: list[Value]) -> Value:
        return items[0] if len(items) == 1 else items[0] - items[1]

    def at_one_level(*items: Value) -> tuple[Value, ...]:
        return (_square(difference(list(map(compute_dtype, items)))),)

    def at_each_level(*items: Value) -> tuple[Value, ...]:
        plain, (down, up) = difference(list(map(float64, items))), _scales()
        shrunk = difference([float64(each) * down for each in items])
        return _square(plain), _square(plain * up), _square(shrunk)

    if dtype is not float64:
        return _add_up(lanes, vectors, at_one_level, 1, run)[0], NORMAL
    normal, small, large = _add_up(lanes, vectors, at_each_level, 3, run)
    level = ranges.level_of(normal)
    return select(level == NORMAL, normal, select(level == SMALL, small, large)), level


def _are_bytes(vectors: list[Array]) -> bool:
    return not any(each.dtype.is_float for each in vectors)


def _scales() -> list[Value]:
    return [ranges.unit_of(-level, float64) for level in (LARGE, SMALL)]


def _square(number: Value) -> Value:
    return number * number


class Normalizer(NamedTuple):
    """Gives a vector the length 1, in two steps since one factor might overflow."""

    power: Value
    inverse: Value

    @classmethod
    def of(cls, lanes: Group, vector: Array, run: int = 1) -> "Normalizer":
        squares, level = _sum_of_squares(lanes, [vector], run)
        inverse = select(math.isfinite(squares), inverse_length(squares), math.nan)
        return cls(ranges.unit_of(-level, float64), inverse)

    def __call__(self, item: Value) -> Value:
        # A plain product would be fused into the next difference, and equal items not give 0.
        return math.fma(float64(item) * self.power, self.inverse, float64(0))


def cosine_distance(squares: Value, inverse: Value, other_inverse: Value) -> Value:
    """The cosine distance, from that of normalized vectors, squared, and their inverse lengths."""
    has_zero = ((inverse == 0) | (other_inverse == 0)) & math.isfinite(squares)
    return select(has_zero, squares.dtype(1), squares / 2)


def distance_between(lanes: Group, metric: str, row: Array, centroid: Array) -> Value:
    """The distance of a row to a centroid as it is reported, for any finite vectors."""
    total, level = scaled_distance(lanes, metric, row, centroid)
    return reported(metric, total, ranges.unit_of(level, float64))


def scaled_distance(
    lanes: Group, metric: str, row: Array, centroid: Array
) -> tuple[Value, Integer]:
    """That distance without its root, and the level of its scaling. Only float64 needs one."""
    pair = [row, centroid]
    run = WIDEST_ACCESS_BYTES // max(each.dtype.itemsize for each in pair)
    if metric == INNER_PRODUCT:
        return _product(lanes, pair, run)
    if metric == COSINE:
        left, right = (Normalizer.of(lanes, each, run) for each in pair)
        (squares,) = _add_up(lanes, pair, lambda a, b: (_square(left(a) - right(b)),), 1, run)
        return cosine_distance(squares, left.inverse, right.inverse), NORMAL
    return _sum_of_squares(lanes, pair, run)


def _product(lanes: Group, pair: list[Array], run: int) -> tuple[Value, Integer]:
    if all(each.dtype is not float64 for each in pair):
        exact = int32 if _are_bytes(pair) else float64
        return _add_up(lanes, pair, lambda a, b: (exact(a) * exact(b),), 1, run)[0], NORMAL
    down, unit = _scales()[0], ranges.unit_of(LARGE, float64)
    plain, shrunk = _add_up(lanes, pair, lambda a, b: (a * b, (a * down) * (b * down)), 2, run)
    total = select(math.isfinite(plain), plain, shrunk * unit * unit)  # The terms may cancel.
    is_large = ~math.isfinite(total)
    return select(is_large, shrunk, total), select(is_large, int32(LARGE), int32(NORMAL))


@func
def are_equal(lanes: Group, row: Array, centroid: Array) -> Condition:
    differences, dtype = int32(0), common_float(row.dtype, centroid.dtype)
    for feature in range(lanes.rank(), len(row), lanes.count()):
        differences |= int32(dtype(row[feature]) != dtype(centroid[feature]))
    total: Value = reduce.sum(lanes, differences)
    return total == 0
