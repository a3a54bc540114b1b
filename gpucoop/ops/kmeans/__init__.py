"""`gp.kmeans`."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import gpucoop as gp
from gpucoop.builder.dtypes import float16, int32, int64, uint64
from gpucoop.builder.lazy import func, host
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.metrics import COSINE, DEFAULT_WORKSPACE_LIMIT
from gpucoop.ops.arguments import checked_integer
from gpucoop.ops.batches import as_input, as_output
from gpucoop.ops.distributed import refuse_dask_array
from gpucoop.ops.kmeans import checks
from gpucoop.ops.kmeans.points import Points, scales_of
from gpucoop.ops.kmeans.summing import move_centroids, new_sums, sum_rows
from gpucoop.ops.nearest.arguments import Search
from gpucoop.ops.routines import LibraryRoutine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import HOST

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array
    from gpucoop.builder.values import Integer


class Clusters(NamedTuple):
    centroids: Any
    """(..., k, features), of x's dtype, or of float32 for bytes."""
    labels: Any
    """(..., rows), int32: the nearest of those centroids, or -1 for a row that is not finite."""
    counts: Any
    """(..., k), int64: how many rows have each label."""


class _KMeansRoutine(LibraryRoutine):
    def _prepared(self, given: Sequence[Any]) -> Sequence[Any]:
        refuse_dask_array(given[0], "gp.kmeans", "gp.KMeans does")
        return given

    def run(self, call: Call, /, *given: Any) -> Any:
        # Weights on the host are checked there, so that a bad one is an error at once.
        weights = given[[each.name for each in self._signature.parameters].index("weights")]
        if weights and weights.device == HOST and weights.dtype.kind in "fV" and weights.shape:
            checks.check_weights(call.read_on_host(weights), "the weights of kmeans")
        return super().run(call, *given)


@_KMeansRoutine.of("tile.nearest")
def kmeans(
    x: AnyArray,
    k: int,
    metric: Const = "sqeuclidean",
    *,
    init: Any = "k-means++",
    seed: int = 0,
    weights: AnyArray | None = None,
    max_iter: int = 25,
    tol: float | None = None,
    precision: Const = None,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: Const = None,
) -> Clusters:
    """Cluster the rows of `x` by Lloyd's iteration. Leading axes are a batch of problems.

    Args:
        x: (..., rows, features), of a float type, int8 or uint8.
        k: the number of clusters, from 1 to the number of rows.
        metric: "sqeuclidean" or "euclidean", which agree; or "cosine", for spherical k-means.
        init: "k-means++", "random", or centroids, with or without the leading axes.
        seed: decides what "k-means++" and "random" pick.
        weights: (..., rows) or (rows,) floats, which are finite and not negative.
        max_iter: the most times that the centroids move.
        tol: stop once no centroid moves farther than this. The call then waits for the device.
        precision: as for `gp.nearest`.
        workspace_limit: the bytes that the search and the sort may take.
        out: the three arrays to write to; None in any place is made, in `x`'s library.
        stream: the stream to run on, in place of the arrays' current one.
        provider: forces a provider of `gp.nearest`.
    """
    search = checks.checked_search(metric, precision, workspace_limit, provider)
    k, max_iter = (
        checked_integer(k, "k", 1, int32.highest),
        checked_integer(max_iter, "max_iter", 0),
    )
    key = int64(checked_integer(seed, "seed", 0, uint64.highest))
    tol = None if tol is None else checks.checked_tolerance(tol)
    checks.check_rows(x, k, weights)
    checks.check_init(x, k, init)
    results = checks.checked_results(x, k, out, {"x": x, "weights": weights, "init": init})
    if not host.guard(x.size == 0):
        with ExitStack() as outputs:
            ranks = zip(results, (2, 1, 1), strict=True)
            centroids, labels, counts = (outputs.enter_context(as_output(*each)) for each in ranks)
            points = _points(x, weights, metric)
            _seed(points, centroids, init, key, search)
            iterate = _iterate if x.dtype.is_float else _iterate_on_bytes
            iterate(points, centroids, labels, search, max_iter, tol)
            gp.algorithms.histogram(labels, k, out=counts)
    return Clusters(*results)


def _points(x: "Array", weights: "Array | None", metric: str) -> Points:
    x = as_input(x, 2)
    if weights is not None:
        host.op("kmeans.check_weights", weights=(weights := as_input(weights, 1)))
        weights = host.broadcast(weights, x.shape[:1], 1)
    return Points(x, weights, scales_of(x) if metric == COSINE else None)


def _seed(
    points: Points, centroids: "Array", init: "str | Array", key: "Integer", search: Search
) -> None:
    if isinstance(init, str):
        from gpucoop.ops.kmeans.seeding import seed

        return seed(points, centroids, key, init, search)
    centroids.assign(init if init.ndim == 2 else as_input(init, 2))
    if points.is_spherical:
        host.op("kmeans.normalize", centroids=centroids)


@func
def _iterate(
    points: Points, centroids: "Array", labels: "Array", search: Search, most: "Integer", tol: Any
) -> "Integer":
    """Gives the number of steps. The labels are those of the last centroids."""
    steps, is_settled = 0, False
    while True:
        search.half().emit(points.x, centroids, labels)
        if is_settled or steps == most:
            break
        sums = new_sums(centroids)
        sum_rows(points, labels, sums, search)
        refill = points._asdict() | {"labels": labels}
        moves = move_centroids(sums, centroids, points.is_spherical, **refill)
        if tol is not None:
            moved = host.zeros(1, int64)
            host.op("kmeans.count_moved", moves=moves, bound=tol * tol, total=moved)
            is_settled = moved[0] == 0
        steps += 1
    return steps


@func
def _iterate_on_bytes(
    points: Points, centroids: "Array", labels: "Array", search: Search, most: "Integer", tol: Any
) -> None:
    """float16 is finer than the rows, and far faster to search. So only the end is in float32."""
    if most > 1:
        rounded = host.empty_like(centroids, float16)
        rounded.assign(centroids)
        most -= _iterate(points, rounded, labels, search, most - 1, tol)
        centroids.assign(rounded)
    _iterate(points, centroids, labels, search, most, tol)
