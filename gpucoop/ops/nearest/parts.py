"""Searches a corpus a part at a time, and merges the neighbours that the parts have given."""

from math import prod
from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop.builder import nested
from gpucoop.builder.dtypes import sum_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.jit.arguments import AnyArray, Const
from gpucoop.metrics import INNER_PRODUCT
from gpucoop.ops.batches import ROW_STEP
from gpucoop.ops.copy import copy_views
from gpucoop.ops.nearest.arguments import Search, shape_of_neighbors
from gpucoop.ops.routines import LibraryRoutine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView

_THREADS = 256


class Found(NamedTuple):
    indices: Any
    distances: Any
    scores: Any
    """They order neighbours whose distances are beyond the range of their type."""


@LibraryRoutine.of("tile.knn")
def search_part(
    queries: AnyArray,
    corpus: AnyArray,
    k: int,
    mask: AnyArray | None,
    metric: Const,
    workspace_limit: int,
    provider: Const,
) -> Found:
    shape = shape_of_neighbors(queries, corpus, k, mask)
    dtypes = gp.int64, sum_dtype(queries.dtype, corpus.dtype), gp.float64
    found = Found(*(gp.empty(shape, each) for each in dtypes))
    Search(metric, None, workspace_limit, provider).emit_knn(queries, corpus, mask, *found)
    return found


@LibraryRoutine
def merged(first: Any, second: Any, offset: int, metric: Const) -> Found:
    """The best of the neighbours in two parts, of which the second starts `offset` rows later."""
    both = Found(*map(gp.empty_like, first))
    rows = [Found(*map(gp.host.as_rows, each)) for each in (first, second, both)]
    blocks, sign = gp.ceil_divide(both.indices.size, _THREADS), -1 if metric == INNER_PRODUCT else 1
    merge_neighbors[blocks, _THREADS](*rows, offset, sign)
    return both


@gp.kernel
def merge_neighbors(first: Found, second: Found, out: Found, offset: int, sign: gp.Const) -> None:
    """Each thread fills one place, by a binary search for how many of the first come before it."""
    if gp.coop.this_grid().rank() >= out.indices.size:
        return
    row, place = divmod(gp.coop.this_grid().rank(), out.indices.shape[1])
    low, high = 0, place
    while low < high:
        middle = (low + high + 1) // 2
        ahead = _is_better(second, (row, place - middle), first, (row, middle - 1), sign)
        low, high = (low, middle - 1) if ahead else (middle, high)
    if _is_better(second, (row, place - low), first, (row, low), sign):
        for array, source in zip(out, second, strict=True):
            array[row, place] = source[row, place - low]
        out.indices[row, place] += offset
    else:
        for array, source in zip(out, first, strict=True):
            array[row, place] = source[row, low]


@gp.func
def _is_better(one: Found, at: Any, other: Found, other_at: Any, sign: int) -> Any:
    own, theirs = sign * one.distances[at], sign * other.distances[other_at]
    is_nearer = own < theirs or (own == theirs and one.scores[at] < other.scores[other_at])
    return one.indices[at] >= 0 and (other.indices[other_at] < 0 or is_nearer)


def rows_of(corpus: ArrayView, mask: ArrayView | None, first: int, count: int) -> tuple[Any, Any]:
    return corpus.sliced(-2, first, count), mask and mask.sliced(-1, first, count)


def check_out(out: Any, corpus: ArrayView, mask: ArrayView | None) -> None:
    """Check what a search of none of the rows cannot tell."""
    arrays = [each for each in nested.flatten(out)[0] if isinstance(each, ArrayView)]
    if any(each.meets(other) for each in arrays for other in filter(None, (corpus, mask))):
        raise InvalidValueError("the results must not overlap the corpus or the mask")
    if corpus.shape[-2] > 2**31 and any(each.dtype == "int32" for each in arrays):
        raise InvalidValueError(f"int32 indices cannot tell {corpus.shape[-2]} rows apart")


def streamed(
    call: Call,
    search: Search,
    queries: ArrayView,
    corpus: ArrayView,
    k: int,
    mask: ArrayView | None,
) -> Found:
    """Uploads a corpus through one buffer, which takes half of the workspace."""
    *batch, count, features = corpus.shape
    half = search.half().workspace_limit
    rows = min(half // (prod(batch) * features * corpus.dtype.itemsize), 2**30)
    rows = min(rows - rows % ROW_STEP or max(rows, 1), count)
    buffer = call.allocate((*batch, rows, features), corpus.dtype)
    queries, mask = _on_device(call, queries), mask and _on_device(call, mask)
    best: Found | None = None
    for first in range(0, count, rows):
        source, flags = rows_of(corpus, mask, first, rows)
        copy_views(call, part := buffer.sliced(-2, 0, source.shape[-2]), source)
        found = search_part.run(call, queries, part, k, flags, search.metric, half, search.provider)
        best = merged.run(call, best, found, first, search.metric) if best else found
    assert best is not None
    return best


def _on_device(call: Call, array: ArrayView) -> ArrayView:
    if not call.device.holds(array):
        copy_views(call, copy := call.allocate(array.shape, array.dtype), array)
        return copy
    return array
