"""The rows that are clustered."""

import math
import operator
from functools import reduce
from typing import Any, NamedTuple

from gpucoop.builder import host
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.arrays import facts_of

THREADS = 256
"""The block size of every k-means kernel."""


def widest_vector(x: Array) -> int:
    """How many features one access can take, in every row of the example."""
    *outer, step = host.strides_of(x)
    strides = [
        select(extent > 1, stride, 0) for extent, stride in zip(x.shape, outer, strict=False)
    ]
    numbers = reduce(operator.or_, strides, x.shape[2] | host.address(x) // x.dtype.itemsize)
    vectors = (size // x.dtype.itemsize for size in (16, 8, 4) if size > x.dtype.itemsize)
    return next((each for each in vectors if host.guard((step == 1) & (numbers % each == 0))), 1)


class Points(NamedTuple):
    """The operands `x`, `weights` and `scales` of an op."""

    x: Array
    weights: Array | None = None
    scales: Array | None = None
    vector: int = 1
    """How many features one access can take."""

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Points":
        x, vector = given.pop("x"), given.pop("vector", 1)
        if vector > 1:
            *outer, step = host.strides_of(x)
            is_whole = (step == 1) & (x.shape[2] % vector == 0)
            host.require(is_whole, f"the rows are not contiguous vectors of {vector}")
            strides = [select(n > 1, stride, 0) for n, stride in zip(x.shape, outer, strict=False)]
            facts = facts_of(x.ssa)._replace(align=vector * x.dtype.itemsize, disjoint=False)
            x = host.view(x, x.shape, [*strides, 1], facts=facts)
        return cls(x, given.pop("weights", None), given.pop("scales", None), vector)

    def cut(self, rows: slice) -> "Points":
        x, weights, scales = (None if each is None else each[:, rows] for each in self[:3])
        return Points(x, weights, scales, self.vector)  # type: ignore[arg-type]

    @func
    def weight(self, batch: Integer, row: Integer) -> Value | float:
        """A row's weight. A bad one counts as 0, as kernels go on after its error is recorded."""
        if self.weights is None:
            return 1
        weight = self.weights[batch, row]
        return weight if 0 < weight < math.inf else 0

    def scale(self, batch: Integer, row: Integer) -> Value | float:
        return 1 if self.scales is None else self.scales[batch, row]

    @func
    def seed_weight(self, batch: Integer, row: Integer) -> Value | float:
        """A seed's weight. A row of zeros has no direction, so is no spherical centroid."""
        return self.weight(batch, row) if self.scale(batch, row) > 0 else 0

    @func
    def copy_row(self, group: Group, batch: Integer, row: Integer, centroid: Array) -> None:
        for feature in range(group.rank(), len(centroid), group.count()):
            centroid[feature] = self.x[batch, row, feature] * self.scale(batch, row)
