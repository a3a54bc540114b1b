"""Finds the rows of one piece that lie farthest from their centroids."""

from typing import Any

import gpucoop as gp
from gpucoop.jit.routine import Routine
from gpucoop.metrics import COSINE, EUCLIDEAN
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.nearest.arguments import Search

_THREADS = 128


@Routine
def far_rows(points: dict[str, Any], centroids: Any, count: int, search: Search) -> Any:
    """The table of `FarRows`. A row without weight or without direction counts as near."""
    x, *factors = points.values()
    # Squared distances may leave the range of their type.
    search = search._replace(metric=COSINE if "scales" in points else EUCLIDEAN)
    labels, distances = gp.nearest(x, centroids, **search._asdict())
    distances, rows = gp.algorithms.topk((distances, *factors), count, map=_distance_if_fit)
    table = gp.empty((count, x.shape[1] + 3), gp.float64)
    list_rows[count, _THREADS](Points(**points), labels, distances, rows, table)
    return table


@gp.func
def _distance_if_fit(fields: tuple[Any, ...]) -> Any:
    return fields[0] if all(each > 0 for each in fields) else 0


@gp.kernel
def list_rows(
    points: Points, labels: gp.Array, distances: gp.Array, rows: gp.Array, table: gp.Array
) -> None:
    entry, row = table[gp.block_idx.x], rows[gp.block_idx.x]
    scale = points.scales[row] if points.is_spherical else 1
    for feature in range(gp.thread_idx.x, points.x.shape[1], _THREADS):
        entry[3 + feature] = gp.float64(points.x[row, feature]) * scale
    if gp.thread_idx.x == 0:
        entry[0], entry[1] = distances[gp.block_idx.x], labels[row]
        entry[2] = 1 if points.weights is None else points.weights[row]
