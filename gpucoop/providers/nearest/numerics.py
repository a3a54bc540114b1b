"""How inputs become operands, products become scores, and the best score a distance.

A centroid's weight is all that its score needs besides the product. It is NaN for one that must
not win. Since a row's own norm is the same for all its scores, only the winner gets it added.
"""

from typing import Any

from gpucoop.builder import dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.tiles import accesses
from gpucoop.builder.tiles import arithmetic as tile
from gpucoop.builder.tiles.values import Tile
from gpucoop.builder.values import Value
from gpucoop.dialects.tile.searches import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices.base import Winners, inverse_length, part_of
from gpucoop.providers.nearest.plan import Numerics, Plan

_TF32_SPLITTER = 2.0**13 + 1


def load_centre(
    group: Group, centre: Array | None, batch: Any, first: Any, depth: int
) -> Tile | None:
    if centre is None:
        return None
    return accesses.load(group, part_of(centre, batch, 1).tile(first), (1, depth))


def operands(numerics: Numerics, items: Tile, centre: Tile | None) -> list[Tile]:
    """What the tensor cores take for these items. The parts add up to them."""
    if centre is not None:
        items -= centre
    if numerics.dtype is not dtypes.float32:
        return [items]
    high = tile.map(_round_to_tf32, items)
    return [high, items - high][: numerics.parts]


def _round_to_tf32(number: Value) -> Value:
    """Veltkamp's splitting. The tensor cores would truncate, and the norms would not match."""
    scaled = number * _TF32_SPLITTER
    return scaled - (scaled - number)


def squares_of(numerics: Numerics, parts: list[Tile]) -> Tile:
    """Each row's squared norm. An inner product needs none: it gets 0, or NaN if not finite."""

    def square(first: Value, *others: Value) -> Value:
        whole = sum(others, sum_dtype(first.dtype)(first))
        return whole * (0 if numerics.metric == INNER_PRODUCT else whole)

    return tile.reduce(tile.map(square, *parts))


def product(
    plan: Plan, group: Group, left: list[Any], right: list[Array], sums: Tile | None = None
) -> Tile:
    """Of two parts each, the product of the low ones is too small to matter."""
    for a, b in [(1, 0), (0, 1), (0, 0)] if len(left) == 2 else [(0, 0)]:
        sums = tile.matmul(
            group, left[a], right[b], sums, precision="tf32", provider=plan.multiplier
        )
    assert sums is not None
    return sums


def weights_of(metric: str, squares: Tile, present: Any) -> Tile:
    """Of a column of centroids, of which only so many exist."""

    def weight(square: Value, row: Value) -> Value:
        finite = -inverse_length(square) if metric == COSINE else square / 2
        usable = math.isfinite(square) & (row < present)
        return select(usable, finite, math.nan)

    weights: Tile = tile.map(weight, squares, accesses.indices(squares.group, squares.shape)[0])
    return weights


def scores_of(winners: Winners, products: Tile, weights: Tile) -> Tile:
    scores = weights * products if winners.metric == COSINE else weights - products
    return scores if _direction(winners) > 0 else -scores


def _direction(winners: Winners) -> int:
    return -winners.sign if winners.metric == INNER_PRODUCT else winners.sign


def distance_of(winners: Winners, score: Value, square: Any) -> Value:
    """Not yet clamped. It takes the squared norm of the row."""
    score = _direction(winners) * score
    if winners.metric == INNER_PRODUCT:
        return 0 - score
    return 1 + score * inverse_length(square) if winners.metric == COSINE else square + 2 * score
