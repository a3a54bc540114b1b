"""`gp.nearest`."""

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import Any, NamedTuple

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.builder.lazy import host
from gpucoop.errors import InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.metrics import DEFAULT_WORKSPACE_LIMIT
from gpucoop.ops.batches import as_input, as_output
from gpucoop.ops.distributed import is_dask_array, refuse_dask_array
from gpucoop.ops.nearest.arguments import (
    Search,
    broadcast,
    checked_result,
    given_results,
    label_type,
    shape_of_results,
)
from gpucoop.ops.routines import LibraryRoutine


class Nearest(NamedTuple):
    labels: Any
    distances: Any


class _NearestRoutine(LibraryRoutine):
    """`gp.nearest`, which searches a Dask array block by block when the results are computed."""

    def _call_in_general(self, stream: Any, /, *given: Any) -> Any:
        x, centroids, *options, out, provider = given
        centroids = centroids.compute() if is_dask_array(centroids) else centroids
        if not is_dask_array(x):
            return super()._call_in_general(stream, x, centroids, *given[2:])
        if out is not None or stream is not None:
            raise InvalidValueError("for a Dask array, nearest takes no `out` and no `stream`")
        from gpucoop.ops.distributed.searching import lazy_nearest

        metric, distances, label_dtype, precision, limit = options
        search = Search.checked(metric, precision, limit, provider)
        return Nearest(*lazy_nearest(self, x, centroids, search, distances, label_dtype))

    def _prepared(self, given: Sequence[Any]) -> Sequence[Any]:
        for each in given[:2]:
            refuse_dask_array(each, "gp.explain", "pass it one block, as an array in memory")
        return given


@_NearestRoutine.of("tile.nearest")
def nearest(
    x: AnyArray,
    centroids: AnyArray,
    metric: Const = "sqeuclidean",
    *,
    distances: Const = True,
    label_dtype: Const = None,
    precision: Const = None,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: Const = None,
) -> Nearest:
    """For each row of `x`, the index of the nearest centroid and the distance to it.

    Args:
        x: (..., rows, features) of a float type, int8 or uint8. For a Dask array, the results
            are lazy Dask arrays.
        centroids: (..., count, features) of any of these types. The leading axes broadcast.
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
    shape, given = shape_of_results(x, centroids), given_results(out, distances)
    kinds = (
        label_type(label_dtype, given["labels"], centroids.shape[-2]),
        sum_dtype(x.dtype, centroids.dtype),
    )
    arrays = {"x": x, "the centroids": centroids}
    for (name, array), dtype in zip(given.items(), kinds, strict=False):
        arrays[f"the {name}"] = checked_result(f"the {name}", array, shape, dtype, arrays)
    results = list(arrays.values())[2:]
    if not host.guard(prod(shape) == 0):
        inputs = [as_input(broadcast(each, shape[:-1], 2), 2) for each in (x, centroids)]
        with ExitStack() as outputs:
            search.emit(*inputs, *(outputs.enter_context(as_output(n, 1)) for n in results))
    return Nearest(results[0], results[1] if distances else None)
