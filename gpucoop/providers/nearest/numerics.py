"""How inputs become operands, products become scores, and the best score a distance.

A centroid's bias is all that its score needs besides the product; under cosine it is a factor. It
is NaN for one that must not win, and infinite for one whose length is out of range. Since a row's
own norm is the same for all its scores, only the winner gets it added.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.tiles import accesses
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices.base import inverse_length, part_of
from gpucoop.providers.nearest.plan import Numerics, Plan

_TF32_SPLITTER = 2.0**13 + 1


def load_centre(
    group: Group, centre: Array | None, batch: Integer, first: Integer, tile_k: int
) -> Tile | None:
    if centre is None:
        return None
    return accesses.load(group, part_of(centre, batch, 1).tile(first), (1, tile_k))


def centred(how: Numerics, items: Tile, centre: Tile | None) -> Tile:
    """An input's items in the type of the operands, less the centre."""
    items = items.astype(how.dtype)
    return items if centre is None else items - centre


def operands(how: Numerics, items: Tile) -> list[Tile]:
    """What the tensor cores take for these items. The parts add up to them."""
    if how.dtype is not dtypes.float32:
        return [items]
    high = tile.map(_round_to_tf32, items)
    return [high, items - high][: how.parts]


def _round_to_tf32(number: Value) -> Value:
    """Rounds by Veltkamp's splitting. Tensor cores would truncate, and the norms not match."""
    scaled = number * _TF32_SPLITTER
    return scaled - (scaled - number)


def squares_of(how: Numerics, items: Tile) -> Tile:
    """Each row's squared norm, as the tensor cores see it.

    Where it only stands for a length, it is 0 for a zero vector alone, and NaN for one that is not
    finite. Neither is then taken for one that is out of range.
    """

    if not how.dtype.is_float:
        wide = items.astype(how.products)
        return tile.reduce(wide * wide).astype(how.sums)

    def square(given: Value) -> Value:
        item: Value = how.sums(given if how.is_guaranteed else _round_to_tf32(given))
        if how.is_euclidean or how.has_small_range:
            return item * item
        if not how.is_guaranteed:
            factor: Value = item if how.metric == COSINE else how.sums(0)
            return item * factor
        least = select(item == 0, how.sums(0), how.sums(np.finfo(how.sums.dtype).tiny))
        return math.fma(item, item, math.fma(item, how.sums(0), least))

    return tile.reduce(tile.map(square, items))


def product(
    plan: Plan,
    group: Group,
    left: Sequence[Tile | Array],
    right: list[Array],
    sums: Tile | None = None,
) -> Tile:
    """Multiplies operands. Of two parts each, the product of the low ones is negligible."""
    for a, b in [(1, 0), (0, 1), (0, 0)] if len(left) == 2 else [(0, 0)]:
        sums = tile.matmul(
            group, left[a], right[b], sums, precision="tf32", provider=plan.matmul_provider
        )
    assert sums is not None
    return sums


def promote(promoted: Value, rest: Value) -> tuple[Value, Value]:
    """Two numbers with the same sum, of which the first has its 8 leading bits."""
    whole = rest.dtype(promoted) + rest
    leading = whole.astype(promoted.dtype)
    return leading, whole - rest.dtype(leading)


def biases_of(how: Numerics, squares: Tile, takes_part: Callable[[Value], Value]) -> Tile:
    """The biases of a column of centroids. The function tells by its row whether one may win."""

    def bias(square: Value, row: Value) -> Value:
        is_usable = takes_part(row)
        if how.has_small_range or not how.is_guaranteed:
            is_usable &= math.isfinite(square)
        return select(is_usable, _bias(how, square), math.nan)

    biases: Tile = tile.map(bias, squares, accesses.indices(squares.group, squares.shape)[0])
    return biases


def _bias(how: Numerics, square: Value) -> Value:
    if how.metric == INNER_PRODUCT and how.has_margins:
        return math.sqrt(math.maximum(square, how.sums(how.range_of_squares[0])))
    if how.metric != COSINE:
        return square / 2 if how.is_euclidean else square
    bias = select(math.isnan(square), square, -inverse_length(square))
    if not how.is_guaranteed:
        return bias
    least, most = map(how.sums, how.range_of_squares)
    return select(((square > 0) & (square < least)) | (square > most), math.inf, bias)


def scores_of(how: Numerics, products: Tile, biases: Tile) -> Tile:
    def score(product: Value, bias: Value) -> Value:
        if how.metric == INNER_PRODUCT:  # Only a NaN of the bias counts here.
            return math.fma(bias, how.sums(0), -product)
        return bias * product if how.metric == COSINE else bias - product

    scores: Tile = tile.map(score, products, biases)
    return scores if _direction(how) > 0 else -scores


def _direction(how: Numerics) -> int:
    return -how.sign if how.metric == INNER_PRODUCT else how.sign


def slope_of(how: Numerics, square: Value) -> Value:
    """How a row's distances change with its scores. It takes the row's squared norm."""
    if how.metric == COSINE:
        return _direction(how) * inverse_length(square)
    slope: Value = how.sums(_direction(how) * (2 if how.is_euclidean else -1))
    return slope


def distance_of(how: Numerics, score: Value, square: Value) -> Value:
    """The distance that a score stands for, not yet clamped."""
    start = square if how.is_euclidean else how.sums(how.metric == COSINE)
    return math.fma(slope_of(how, square), score, start)
