"""The rows that are clustered."""

import math
from typing import Any, NamedTuple

from gpucoop.builder.syntax.functions import func
from gpucoop.jit.programs import Aligned
from gpucoop.ops.batches import sliced
from gpucoop.target import WIDEST_ACCESS_BYTES


class Points(NamedTuple):
    """It holds views on the host, and arrays in a program."""

    x: Any
    """(batch, rows, features)"""
    weights: Any = None
    """(batch, rows)"""
    scales: Any = None
    """(batch, rows): for spherical k-means, the factor that gives each row the length 1."""
    vector: int = 1
    """How many features one access can take."""

    def cut(self, start: int, count: int) -> "Points":
        x, weights, scales = (each and sliced(each, 1, start, count) for each in self[:3])
        return Points(x, weights, scales)

    def vectorized(self) -> "Points":
        """For the programs that are worth compiling for each alignment."""
        layout, size = self.x.layout, self.x.layout.element.itemsize
        *outer, (features, step) = zip(layout.shape, layout.byte_strides, strict=True)
        strides = (stride for extent, stride in outer if extent > 1)
        width = math.gcd(WIDEST_ACCESS_BYTES, self.x.pointer, features * size, *strides)
        if step != size or width == size:
            return self
        return self._replace(x=Aligned(self.x, width), vector=width // size)

    @func
    def weight(self, batch: Any, row: Any) -> Any:
        """A bad one counts as 0, since the kernels go on after its error has been recorded."""
        if self.weights is None:
            return 1
        weight = self.weights[batch, row]
        return weight if 0 < weight < math.inf else 0

    def scale(self, batch: Any, row: Any) -> Any:
        return 1 if self.scales is None else self.scales[batch, row]

    @func
    def seed_weight(self, batch: Any, row: Any) -> Any:
        """A row of zeros has no direction, and so cannot be a spherical centroid."""
        return self.weight(batch, row) if self.scale(batch, row) > 0 else 0

    @func
    def copy_row(self, group: Any, batch: Any, row: Any, centroid: Any) -> None:
        for feature in range(group.rank(), len(centroid), group.count()):
            centroid[feature] = self.x[batch, row, feature] * self.scale(batch, row)
