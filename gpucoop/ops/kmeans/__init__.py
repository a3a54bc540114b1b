"""`gp.kmeans`."""

from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.dialects.tile.searches import DEFAULT_WORKSPACE_LIMIT, NearestOp
from gpucoop.errors import InvalidValueError
from gpucoop.jit.explain import Explanation, Rehearsal, explains
from gpucoop.jit.library import Runner
from gpucoop.ops.arguments import array_argument, new_array_like, note_change
from gpucoop.ops.batches import as_batch, merged
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.buffers import device_copy, repeated, unbatched, zeros
from gpucoop.ops.kmeans.checks import Problem, checked_problem, checked_results
from gpucoop.ops.kmeans.lloyd import RefillingLloyd
from gpucoop.ops.kmeans.measures import find_scales, normalize_rows
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.seeding import pick_seeds
from gpucoop.ops.kmeans.sorting import count_labels
from gpucoop.ops.kmeans.weights import check_on_device
from gpucoop.ops.nearest import Search
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import HOST, ArrayView, layout_of


class Clusters(NamedTuple):
    centroids: Any
    """(..., k, features), of x's dtype."""
    labels: Any
    """(..., rows), int32: the nearest of those centroids, or -1 for a row that is not finite."""
    counts: Any
    """(..., k), int64: how many rows have each label."""


def kmeans(
    x: Any,
    k: int,
    metric: str = "sqeuclidean",
    *,
    init: Any = "k-means++",
    seed: int = 0,
    weights: Any = None,
    max_iter: int = 25,
    tol: float | None = None,
    precision: str | None = None,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: str | None = None,
) -> Clusters:
    """Cluster the rows of `x` by Lloyd's iteration. Leading axes are a batch of problems.

    Args:
        x: (..., rows, features), of float16, bfloat16, float32 or float64.
        k: the number of clusters, from 1 to the number of rows.
        metric: "sqeuclidean" or "euclidean", which agree; or "cosine", for spherical k-means.
        init: "k-means++", "random", or centroids of x's dtype, with or without the leading axes.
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
    search = Search.checked(metric, precision, workspace_limit, provider)
    problem = checked_problem(x, k, search, init, seed, weights, max_iter, tol)
    results = [
        view or array_argument(new_array_like(x, stream, *wanted), "out", "kmeans")
        for view, wanted in checked_results(problem, out)
    ]
    device = device_for(arrays := [*problem.arrays, *results])
    with device.call(arrays, stream) as call:
        if tol is not None and call.is_captured():
            raise InvalidValueError("a CUDA graph cannot capture kmeans with a tol, which waits")
        _cluster(Runner(device, call), problem, *results)
    for view in results:
        note_change(view.owner)
    return Clusters(*(view.owner for view in results))


@explains(kmeans)
def _explain(
    x: Any,
    k: int,
    metric: str = "sqeuclidean",
    *,
    init: Any = "k-means++",
    seed: int = 0,
    weights: Any = None,
    max_iter: int = 25,
    tol: float | None = None,
    precision: str | None = None,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: str | None = None,
) -> Explanation:
    search = Search.checked(metric, precision, workspace_limit, provider)
    problem = checked_problem(x, k, search, init, seed, weights, max_iter, tol)
    results = [
        view or problem.x.at(0, layout_of(dtype.dtype, shape))
        for view, (shape, dtype) in checked_results(problem, out)
    ]
    rehearsal = Rehearsal(device_for([*problem.arrays, *results]))
    _cluster(rehearsal, problem._replace(max_iter=min(problem.max_iter, 1)), *results)
    return rehearsal.explanation(NearestOp.name)


def _cluster(
    runner: Runner, problem: Problem, centroids: ArrayView, labels: ArrayView, counts: ArrayView
) -> None:
    if 0 in problem.x.shape:
        return
    points = _points(runner, problem)
    seeds, in_place = _seeds(runner, problem, points), _in_place(runner, labels)
    found = in_place or runner.allocate(points.x.shape[:2], np.int32)
    lloyd = RefillingLloyd(runner, problem.search, points, seeds, found)
    for _ in range(problem.max_iter):
        if problem.tol is None:
            lloyd.step()
            continue
        moves, is_settled = lloyd.watched_step()
        if is_settled or not (moves > problem.tol * problem.tol).any():
            break
    totals, leading = zeros(runner, lloyd.centroids.shape[:2], np.int64), problem.x.shape[:-2]
    for _, _, some in lloyd.assignments():
        count_labels(runner, some, totals)
    if not in_place:
        copy_views(runner, labels, unbatched(found, leading))
    copy_views(runner, centroids, unbatched(lloyd.centroids, leading))
    copy_views(runner, counts, unbatched(totals, leading))


def _in_place(runner: Runner, labels: ArrayView) -> ArrayView | None:
    """The result, if every iteration can keep its labels there."""
    is_usable = runner.device.holds(labels) and labels.strides[-1] == 1
    return merged(labels, 1) if is_usable else None


def _points(runner: Runner, problem: Problem) -> Points:
    def on_device(view: ArrayView, rank: int) -> ArrayView:
        resident = view if runner.device.holds(view) else device_copy(runner, view)
        return as_batch(runner, resident, rank)

    x = on_device(problem.x, 2)
    points = Points(x)
    if problem.weights:
        weights = on_device(problem.weights, 1)
        if problem.weights.device != HOST:
            check_on_device(runner, weights)
        points = Points(x, repeated(weights, x.shape[0]))
    if problem.search.metric != "cosine":
        return points
    scales = runner.allocate(x.shape[:2], sum_dtype(x.layout.element).dtype)
    find_scales(runner, x, scales)
    return points._replace(scales=scales)


def _seeds(runner: Runner, problem: Problem, points: Points) -> ArrayView:
    if isinstance(problem.init, str):
        return pick_seeds(runner, points, problem.k, problem.init, problem.seed)
    batches, _, features = points.x.shape
    seeds = runner.allocate((batches, problem.k, features), problem.x.layout.element)
    copy_views(runner, unbatched(seeds, problem.x.shape[:-2]), problem.init)
    if problem.search.metric == "cosine":
        normalize_rows(runner, seeds)
    return seeds
