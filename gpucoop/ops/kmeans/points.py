"""The rows that are clustered, as the ops of the `kmeans` dialect take them."""

from typing import TYPE_CHECKING, Any, NamedTuple

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.lazy import host

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array


class Points(NamedTuple):
    """Each has a batch axis."""

    x: Any
    weights: Any = None
    scales: Any = None
    """For spherical k-means, the factor that gives each row the length 1."""

    @property
    def is_spherical(self) -> bool:
        return self.scales is not None

    def op(self, name: str, **fields: Any) -> None:
        """Emit an op on these rows."""
        host.op(name, **self._asdict(), **fields)


def scales_of(x: "Array") -> "Array":
    host.op("kmeans.scales", x=x, scales=(scales := host.empty(x.shape[:2], sum_dtype(x.dtype))))
    return scales
