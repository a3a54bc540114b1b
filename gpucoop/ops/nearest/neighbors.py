"""`gp.knn`."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.context import is_tracing
from gpucoop.errors import InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.jit.inspection import Compilation
from gpucoop.metrics import DEFAULT_WORKSPACE_LIMIT
from gpucoop.ops.copy import copy_views
from gpucoop.ops.distributed import is_dask_array, refuse_dask_array
from gpucoop.ops.nearest.arguments import (
    Search,
    checked_result,
    pair_of,
    shape_of_neighbors,
)
from gpucoop.ops.routines import LibraryRoutine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import HOST


class Neighbors(NamedTuple):
    indices: Any
    distances: Any


class _KnnRoutine(LibraryRoutine):
    """`gp.knn`, which takes a Dask array and a large host array a part at a time."""

    def _call_in_general(self, stream: Any, /, *given: Any) -> Any:
        queries, corpus, k, metric, mask, limit, out, provider = given
        refuse_dask_array(queries, "gp.knn", "only the corpus can be one, so compute the queries")
        mask = mask.compute() if is_dask_array(mask) else mask
        if not is_dask_array(corpus):
            return super()._call_in_general(stream, *given[:4], mask, *given[5:])
        if is_tracing():
            refuse_dask_array(corpus, "a program", "call gp.knn outside of it")
        if out is not None or stream is not None:
            raise InvalidValueError("for a Dask array, knn takes no `out` and no `stream`")
        from gpucoop.ops.distributed.neighbors import lazy_knn

        search = Search.checked(metric, None, limit, provider)
        return Neighbors(*lazy_knn(queries, corpus, k, mask, search))

    def _prepared(self, given: Sequence[Any]) -> Sequence[Any]:
        for each in given[:5]:
            refuse_dask_array(each, "gp.explain", "pass it one block, as an array in memory")
        return given

    def run(self, call: Call, /, *given: Any) -> Any:
        queries, corpus, k, metric, mask, limit, out, provider = given
        search = Search.checked(metric, None, limit, provider)
        low, high = corpus.span  # To upload it whole takes its gaps too.
        size = max(prod(corpus.shape) * corpus.dtype.itemsize, high - low)
        if corpus.device != HOST or size <= search.workspace_limit or isinstance(call, Compilation):
            return super().run(call, *given)
        from gpucoop.ops.nearest import parts

        shape_of_neighbors(queries, corpus, k, mask)
        parts.check_out(out, corpus, mask)
        # The search of no rows checks `out`, and makes the results.
        none, no_mask = parts.rows_of(corpus, mask, 0, 0)
        results = super().run(call, queries, none, k, metric, no_mask, limit, out, provider)
        found = parts.streamed(call, search, queries, corpus, k, mask)
        for result, own in zip(results, found, strict=False):
            copy_views(call, result, own, "same_kind")
        return results


@_KnnRoutine.of("tile.knn")
def knn(
    queries: AnyArray,
    corpus: AnyArray,
    k: int,
    metric: Const = "sqeuclidean",
    mask: AnyArray | None = None,
    *,
    workspace_limit: int = DEFAULT_WORKSPACE_LIMIT,
    out: Any = None,
    stream: Any = None,
    provider: Const = None,
) -> Neighbors:
    """For each query, the indices of the `k` nearest rows of the corpus and their distances.

    They come nearest first, with ties by the lowest index. -1 and NaN fill what is missing.

    Args:
        queries: (..., rows, features) of a float type, int8 or uint8.
        corpus: (..., count, features) of any of these types. The leading axes broadcast. For a
            Dask array, the results are lazy Dask arrays.
        k: from 1 to 2,048.
        metric: "sqeuclidean", "euclidean", "cosine", or "inner_product", where the largest wins.
        mask: (..., count) bools. Rows of the corpus for which it is false are left out.
        workspace_limit: the bytes that the search may work in. A corpus on the host that is
            larger than this is streamed.
        out: a pair of arrays for the indices and the distances; None in either place is made.
        stream: the stream to run on, in place of the arrays' current one.
        provider: "direct", "wgmma", "mma" or "unfused", to force one.
    """
    search = Search.checked(metric, None, workspace_limit, provider)
    shape = shape_of_neighbors(queries, corpus, k, mask)
    results = _results(out, shape, {"the queries": queries, "the corpus": corpus, "the mask": mask})
    search.emit_knn(queries, corpus, mask, *results)
    return results


def _results(out: Any, shape: tuple[Any, ...], inputs: dict[str, Any]) -> Neighbors:
    indices, distances = pair_of(out, "indices, distances")
    is_narrow = indices is not None and indices.dtype is dtypes.int32
    dtype = dtypes.int32 if is_narrow else dtypes.int64
    indices = checked_result("the indices", indices, shape, dtype, inputs)
    dtype = dtypes.sum_dtype(inputs["the queries"].dtype, inputs["the corpus"].dtype)
    others = inputs | {"the indices": indices}
    return Neighbors(indices, checked_result("the distances", distances, shape, dtype, others))
