"""Allows for queries that were rounded to 16 bits, so that their search misses no candidate."""

from typing import NamedTuple

from gpucoop.builder import math
from gpucoop.builder.dtypes import bfloat16, float16, float32
from gpucoop.builder.values import Integer, Value
from gpucoop.metrics import COSINE, INNER_PRODUCT
from gpucoop.providers.nearest.plan import Numerics

_ERRORS = {float16: (2.0**-11, 2.0**-25), bfloat16: (2.0**-8, 2.0**-62)}
"""Of an item, relative and absolute. The second also covers a square that underflows."""
_SLACK = 1.125
"""For lengths that are those of rounded vectors, and for the arithmetic here."""


class Rounding(NamedTuple):
    how: Numerics
    features: Integer

    def shift(self, square: Value) -> Value:
        """The most that rounding can have moved a query, which now has this squared length."""
        relative, absolute = (float32(_SLACK * each) for each in _ERRORS[self.how.dtype])
        shift: Value = relative * math.sqrt(square) + absolute * math.sqrt(float32(self.features))
        return shift

    def widened(self, square: Value, distance: Value) -> Value:
        """A query's bound without its root, for the rounded query. By the triangle inequality."""
        if self.how.metric == INNER_PRODUCT:  # Its margin grows instead.
            return distance
        shift = self.shift(square)
        if self.how.metric == COSINE:
            # The direction moves by at most twice this, and a distance is half of a chord's square.
            shift *= math.sqrt(2 / square)
        widened: Value = (math.sqrt(distance) + shift) ** 2
        return widened
