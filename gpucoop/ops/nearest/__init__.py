"""`gp.nearest`."""

from typing import Any, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.dialects.tile.searches import DEFAULT_WORKSPACE_LIMIT, NearestOp
from gpucoop.errors import InvalidValueError
from gpucoop.jit.explain import Explanation, Rehearsal, explains
from gpucoop.jit.library import Runner
from gpucoop.ops.arguments import array_argument, new_array_like, note_change
from gpucoop.ops.batches import as_batch, merged
from gpucoop.ops.copy import copy_views
from gpucoop.ops.distributed import is_dask_array, refuse_dask_array
from gpucoop.ops.nearest.arguments import Arguments
from gpucoop.ops.nearest.packing import nearest_views
from gpucoop.ops.nearest.programs import Search, pairwise_views
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView, layout_from_bytes, layout_of

__all__ = ["Nearest", "Search", "nearest", "nearest_views", "pairwise_views"]


class Nearest(NamedTuple):
    labels: Any
    distances: Any


def nearest(
    x: Any,
    centroids: Any,
    metric: str = "sqeuclidean",
    *,
    distances: bool = True,
    label_dtype: Any = None,
    precision: str | None = None,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: str | None = None,
) -> Nearest:
    """For each row of `x`, the index of the nearest centroid and the distance to it.

    Args:
        x: (..., rows, features) of float16, bfloat16, float32 or float64. For a Dask array, the
            results are lazy Dask arrays.
        centroids: (..., count, features) of the same dtype. The leading axes broadcast.
        metric: "sqeuclidean", "euclidean", "cosine", or "inner_product", where the largest wins.
        distances: whether to compute them; if not, that field of the result is None.
        label_dtype: int32 or int64. By default int32, unless there are too many centroids.
        precision: "tf32" lets float32 inputs be rounded to 11 bits, for speed.
        workspace_limit: the most bytes that the search allocates besides its results.
        out: a pair of arrays for the labels and the distances; None in either place is made.
        stream: the stream to run on, in place of the arrays' current one.
        provider: "direct", "wgmma", "mma" or "unfused", to force one.
    """
    search = Search.checked(metric, precision, workspace_limit, provider)
    if is_dask_array(x):
        from gpucoop.ops.distributed.searching import lazy_nearest

        if out is not None or stream is not None:
            raise InvalidValueError("for a Dask array, nearest takes no `out` and no `stream`")
        return lazy_nearest(x, centroids, search, distances, label_dtype)
    centroids = centroids.compute() if is_dask_array(centroids) else centroids
    given = Arguments.checked(x, centroids, distances, label_dtype, out)
    results = [
        view or array_argument(new_array_like(x, stream, given.shape, dtype), "out", "nearest")
        for view, dtype in given.results
    ]
    device = device_for(arrays := [given.x, given.centroids, *results])
    with device.call(arrays, stream) as call:
        _search(Runner(device, call), search, given, results)
    for view in results:
        note_change(view.owner)
    return Nearest(results[0].owner, results[1].owner if distances else None)


@explains(nearest)
def _explain(
    x: Any,
    centroids: Any,
    metric: str = "sqeuclidean",
    *,
    distances: bool = True,
    label_dtype: Any = None,
    precision: str | None = None,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: str | None = None,
) -> Explanation:
    def stand_in(dtype: dtypes.DType) -> ArrayView:
        return given.x.at(0, layout_of(dtype.dtype, given.shape))

    for each in (x, centroids):
        refuse_dask_array(each, "gp.explain", "pass it one block, as an array in memory")
    search = Search.checked(metric, precision, workspace_limit, provider)
    given = Arguments.checked(x, centroids, distances, label_dtype, out)
    results = [view or stand_in(dtype) for view, dtype in given.results]
    rehearsal = Rehearsal(device_for([given.x, given.centroids, *results]))
    _search(rehearsal, search, given, results)
    return rehearsal.explanation(NearestOp.name)


def _search(runner: Runner, search: Search, given: Arguments, results: list[ArrayView]) -> None:
    if 0 in given.shape:
        return
    batch = given.shape[:-1]
    x, centroids = (as_batch(runner, _broadcast(each, batch), 2) for each in given[:2])
    written = [
        view if merged(view, 1) else runner.allocate(view.shape, view.layout.element)
        for view in results
    ]
    labels, *distances = (as_batch(runner, view, 1) for view in written)
    nearest_views(runner, search, x, centroids, labels, distances[0] if distances else None)
    for result, view in zip(results, written, strict=True):
        if view is not result:
            copy_views(runner, result, view)


def _broadcast(view: ArrayView, batch: tuple[int, ...]) -> ArrayView:
    """A stack of matrices with the whole batch shape. A lone matrix needs no such thing."""
    leading, layout = view.shape[:-2], view.layout
    if leading == batch or set(leading) <= {1}:
        return view
    strides = [
        stride * (extent > 1) for extent, stride in zip(leading, layout.byte_strides, strict=False)
    ]
    strides = [0] * (len(batch) - len(leading)) + strides + [*layout.byte_strides[-2:]]
    return view.at(
        view.pointer, layout_from_bytes(layout.element, batch + view.shape[-2:], tuple(strides))
    )
