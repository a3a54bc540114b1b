"""`gp.nearest` as a lazy search of each block."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from dask.delayed import Delayed

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.ops.distributed import graphs
from gpucoop.ops.distributed.blocks import host_copy, taking_turns
from gpucoop.ops.distributed.scheduling import current_client, forbid_stealing, layer_name
from gpucoop.ops.nearest.arguments import Search, given_results, label_type, shape_of_results


def lazy_nearest(
    nearest: Callable[..., Any],
    x: Any,
    centroids: Any,
    search: Search,
    distances: Any,
    label_dtype: Any,
) -> tuple[Any, Any]:
    """The labels and the distances. `nearest` searches one block."""
    # As a task's second input, the centroids could draw the task and its block to their worker.
    centroids = host_copy(centroids, "centroids", "nearest")
    _check_shape(x, centroids)
    shape = shape_of_results(graphs.stand_in(x), centroids)
    kinds = label_type(label_dtype, None, centroids.shape[-2]), sum_dtype(x.dtype, centroids.dtype)
    dtypes = [each.dtype for each in kinds[: len(given_results(None, distances))]]
    options = search._asdict() | {"distances": bool(distances), "label_dtype": dtypes[0]}
    x, added = graphs.with_whole_rows(x), len(shape) - (x.ndim - 1)
    name = layer_name("nearest", x.name, centroids, options)
    tasks: graphs.Tasks = {
        (name, *[0] * added, *place): (
            partial(_search_block, nearest, own, options),
            (x.name, *place, 0),
        )
        for place, own in _centroids_of_blocks(x, centroids)
    }
    pairs = Delayed(next(iter(tasks)), graphs.graph_of(name, tasks, [x]), layer=name)
    chunks = _chunks_of_results(x, shape)
    results = [_field(x, pairs, number, chunks, dtype) for number, dtype in enumerate(dtypes)]
    forbid_stealing(current_client())
    return results[0], results[1] if distances else None


def _search_block(
    nearest: Callable[..., Any], centroids: Any, options: dict[str, Any], block: Any
) -> tuple[Any, Any]:
    with taking_turns():
        labels, distances = nearest(block, centroids, **options)
    return labels, distances


def _check_shape(x: Any, centroids: Any) -> None:
    graphs.check_dask_array(x, "x")
    if any(map(math.isnan, x.shape[:-2])) and math.prod(centroids.shape[:-2]) != 1:
        raise InvalidValueError(
            f"a batch of centroids needs known batch axes in x; got the shape {x.shape}. "
            "Call its compute_chunk_sizes() first"
        )


def _centroids_of_blocks(x: Any, centroids: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    """The place of each block, and the centroids of its part of the batch."""
    shared_axes = range(-min(x.ndim, centroids.ndim), -2)
    edges = {
        axis: list(accumulate(x.chunks[axis], initial=0))
        for axis in shared_axes
        if centroids.shape[axis] == x.shape[axis] != 1
    }
    for place in np.ndindex(x.numblocks):
        cuts = [slice(None)] * centroids.ndim
        for axis, along in edges.items():
            cuts[axis] = slice(along[place[axis]], along[place[axis] + 1])
        # One object for all tasks is pickled once.
        yield place[:-1], centroids[tuple(cuts)] if edges else centroids


def _chunks_of_results(x: Any, shape: tuple[int, ...]) -> list[tuple[Any, ...]]:
    """The chunks of x, and one chunk along each axis over which x is broadcast."""
    own = [(1,)] * (len(shape) - (x.ndim - 1)) + list(x.chunks[:-1])
    return [(extent,) if each == (1,) else each for each, extent in zip(own, shape, strict=True)]


def _field(x: Any, pairs: Any, number: int, chunks: list[tuple[Any, ...]], dtype: Any) -> Any:
    (source,) = pairs.__dask_layers__()
    name, take = layer_name(source, number), operator.itemgetter(number)
    places = np.ndindex(*map(len, chunks))
    tasks: graphs.Tasks = {(name, *place): (take, (source, *place)) for place in places}
    return graphs.array_like(x, name, graphs.graph_of(name, tasks, [pairs]), chunks, dtype)
