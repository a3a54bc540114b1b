"""Bounds the rounding error of a fused search, and so tells which of its results can stand.

The bound is a worst case, of the form `error * (|x|^2 + |c|^2)` for a squared distance, and
`error * |x| * |c|` for a product. It depends on the row and the centroids alone.
"""

from typing import NamedTuple

from gpucoop.builder import math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.dtypes import float64, int64
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.matrices.base import reported
from gpucoop.providers.nearest import numerics
from gpucoop.providers.nearest.plan import Plan
from gpucoop.providers.nearest.redo_list import CheckedResult
from gpucoop.providers.nearest.results import RowResult
from gpucoop.rounding import ceil_divide

_TOLERANCES = {32: 1e-4, 64: 1e-10}
_ROUNDOFFS = {32: 2.0**-24, 64: 2.0**-53}

_ADDERS: dict[tuple[str | None, int], tuple[int, int]] = {
    ("wgmma", 16): (16, 25),
    ("wgmma", 32): (4, 25),
    ("mma", 16): (8, 24),
    ("mma", 32): (4, 24),
}
"""How many products a tensor core adds to a sum at once, and how many bits of each term it keeps
below the leading bit of the largest. It truncates the result too. `mma` has the figures of sm_80,
which are the coarsest."""

_SPLITTING_ROUNDOFFS = 16
"""The error of splitting: what TF32 drops of the two low parts, and their omitted product."""
_FURTHER_ROUNDOFFS = 8
"""The error of centring, and of the few steps from a product to a distance."""


def _roundoffs_of_product(plan: Plan, features: Integer) -> Integer:
    dtype = plan.numerics.dtype
    if dtype is float64:
        return features
    if not dtype.is_float:
        return 1  # It is exact until it is converted.
    terms, bits = _ADDERS[plan.matmul_provider, dtype.bits]
    # One addition's error, in units of 2^-25 of its largest term, which is half a roundoff. Each
    # product and the old sum lose less than their last kept bit, and the result less than 2^-23.
    halves, run = (terms + 1) * 2 ** (25 - bits) + 4, features
    if plan.promotion_interval:
        run = math.minimum(features, plan.promotion_interval * plan.tile_k)
    count: Integer = ceil_divide(ceil_divide(run, terms) * halves, 2)
    if plan.numerics.parts == 2:
        # The small products of resident rows are all added first, while the sum is as small.
        count = (count + count // 256 if plan.is_resident else 3 * count) + _SPLITTING_ROUNDOFFS
    if not plan.promotion_interval:
        return count
    # Each run rounds the whole sum once, and starts from a 256th of it.
    runs: Integer = ceil_divide(features, plan.promotion_interval * plan.tile_k)
    total: Integer = count + runs + ceil_divide(runs * count, 256)
    return total


def _roundoffs_of_norm(plan: Plan, features: Integer) -> Integer:
    """The error of a norm, which is summed in eight chains per tile, and then tile by tile."""
    tiles: Integer = ceil_divide(features, plan.norm_tile_k)
    return plan.tile_k // 8 + 3 + tiles


def _is_exact(plan: Plan, features: Integer) -> Condition:
    """Whether float32 holds every norm, score and distance of such rows of bytes, halves too."""
    how = plan.numerics
    return not how.dtype.is_float and how.metric != COSINE and features <= 2**23 // 255**2


class ErrorBound(NamedTuple):
    plan: Plan
    roundoffs: Value
    """The relative error, in units of half the spacing of the numbers just above 1."""

    @classmethod
    def of(cls, plan: Plan, features: Integer) -> "ErrorBound":
        """The bound for rows of so many features.

        Dividing by `1 - 4 * error` allows for the lengths in the bound being rounded too. That
        takes float32's roundoff for float64 as well, which is safe and keeps it in 64 bits.
        """
        count = _roundoffs_of_product(plan, features) + _roundoffs_of_norm(plan, features)
        count, one = int64(count + _FURTHER_ROUNDOFFS), round(1 / _ROUNDOFFS[32])
        roundoffs = ceil_divide(count * one, math.maximum(one - 4 * count, 1))
        return cls(plan, select(_is_exact(plan, features), 0, roundoffs))

    @property
    def error(self) -> Value:
        dtype = self.plan.numerics.sums
        error: Value = dtype(self.roundoffs) * dtype(_ROUNDOFFS[dtype.bits])
        return error

    def check(self, batch: Integer, row: Integer, found: RowResult) -> CheckedResult:
        how = self.plan.numerics
        assert found.square is not None and found.runner_up is not None
        distance = numerics.distance_of(how, found.score, found.square)
        error, is_in_range = self._error(found, distance)
        allowed = how.sums(_TOLERANCES[how.sums.bits]) * math.fmax(
            (abs(distance) if how.metric == INNER_PRODUCT else distance) - error, 0
        )
        lead = abs(numerics.slope_of(how, found.square)) * (found.runner_up - found.score)
        is_settled = is_in_range & math.isfinite(found.score) & (2 * error <= lead + allowed)
        has_no_winner = math.isnan(found.square)
        distance = reported(how.metric, distance)
        return CheckedResult(distance, is_settled | has_no_winner, error <= allowed)

    def greatest_score(self, square: Value, distance: Value) -> Value:
        """The most that any centroid within this distance of a row can score; NaN if not known.

        An inner product's score is lowered by `margin` first. The error is doubled, which allows
        for the rounding here.
        """
        how = self.plan.numerics
        least, most = map(how.sums, how.range_of_squares)
        if how.metric == INNER_PRODUCT:
            return select((square > 0) & (square <= most), -distance, math.nan)
        if how.metric == COSINE:
            error, is_in_range = self.error, (least <= square) & (square <= most)
        else:
            error, is_in_range = self._error(
                RowResult(square, square, None, square, None), distance
            )
        at_zero = numerics.distance_of(how, how.sums(0), square)
        score = (distance + 2 * error - at_zero) / numerics.slope_of(how, square)
        return select(is_in_range, score, math.nan)

    def margin(self, square: Value) -> Value:
        """Twice the error of a row's inner product with a centroid of the length 1."""
        how = self.plan.numerics
        margin: Value = (
            2 * self.error * math.sqrt(math.maximum(square, how.sums(how.range_of_squares[0])))
        )
        return margin

    def _error(self, found: RowResult, distance: Value) -> tuple[Value, Value]:
        """Bounds the error of the winner's distance, and of any centroid's that could be better.

        Also tells whether nothing can have overflowed or underflowed, as the bound assumes.
        """
        how, square = self.plan.numerics, found.square
        assert square is not None
        least, most = map(how.sums, how.range_of_squares)
        if how.metric == COSINE:
            assert found.max_bias is not None
            is_in_range = (square == 0) | ((least <= square) & (square <= most))
            return select(square == 0, 0, self.error), is_in_range & (found.max_bias <= 0)
        own = math.maximum(square, least)
        if how.metric == INNER_PRODUCT:
            assert found.max_bias is not None
            other = math.maximum(found.max_bias, least)
            error = select(square == 0, 0, self.error * math.sqrt(own) * math.sqrt(other))
            return error, (own <= most) & (other <= most)
        # A centroid that is no farther than the winner is not much longer than the row.
        other = 2 * (own + math.maximum(distance, 0)) if how.sign > 0 else how.sums(math.inf)
        if found.max_bias is not None:
            other = math.minimum(other, math.maximum(2 * found.max_bias, least))
        return self.error * (own + other), own + other <= most
