"""`gp.knn` as a lazy search of each block of the corpus, and a tree of merges."""

import math
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.ops.distributed import graphs
from gpucoop.ops.distributed.blocks import host_copy, taking_turns
from gpucoop.ops.distributed.scheduling import current_client, forbid_stealing, layer_name
from gpucoop.ops.nearest import parts
from gpucoop.ops.nearest.arguments import Search, shape_of_neighbors


class _Part(NamedTuple):
    found: parts.Found
    """As NumPy arrays, which travel between workers."""
    rows: int


def lazy_knn(queries: Any, corpus: Any, k: Any, mask: Any, search: Search) -> list[Any]:
    """The indices and the distances, each as one block."""
    queries = host_copy(queries, "queries", "knn")
    mask = None if mask is None else host_copy(mask, "mask", "knn")
    _check_shape(corpus, mask)
    shape = shape_of_neighbors(queries, graphs.stand_in(corpus), k, mask)
    whole = {axis: -1 for axis in range(corpus.ndim) if axis != corpus.ndim - 2}
    if any(corpus.numblocks[axis] > 1 for axis in whole):
        corpus = corpus.rechunk(whole, method="tasks")
    name = layer_name("knn", corpus.name, queries, mask, shape, search)
    edges = list(accumulate(corpus.chunks[-2], initial=0))
    tasks: graphs.Tasks = {}
    for number, place in enumerate(np.ndindex(corpus.numblocks)):
        own = None if mask is None else mask[..., edges[number] : edges[number + 1]]
        # As a task's inputs, the queries could draw the task and its block to their worker.
        task = partial(_search_block, queries, shape[-1], own, search)
        tasks[name, number] = task, (corpus.name, *place)
    graph = graphs.graph_of(name, tasks, [corpus])
    best = graphs.combining(graph, name, partial(_merged, search.metric))
    forbid_stealing(current_client())
    dtypes = np.int64, sum_dtype(queries.dtype, corpus.dtype).dtype
    return [da.from_delayed(best[0][n], shape, dtype) for n, dtype in enumerate(dtypes)]


def _check_shape(corpus: Any, mask: Any) -> None:
    graphs.check_dask_array(corpus, "the corpus")
    if any(map(math.isnan, corpus.shape if mask is not None else corpus.shape[:-2])):
        raise InvalidValueError(
            f"a mask or a batch needs a corpus of known shape; got {corpus.shape}. "
            "Call its compute_chunk_sizes() first"
        )


def _search_block(queries: Any, k: int, mask: Any, search: Search, block: Any) -> _Part:
    with taking_turns():
        options = search.metric, search.workspace_limit, search.provider
        return _Part(parts.search_part(queries, block, k, mask, *options), block.shape[-2])


def _merged(metric: str, group: list[_Part]) -> _Part:
    def merge(first: _Part, second: _Part) -> _Part:
        found = parts.merged(first.found, second.found, first.rows, metric)
        return _Part(found, first.rows + second.rows)

    with taking_turns():
        return reduce(merge, group)
