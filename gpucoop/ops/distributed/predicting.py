"""The estimator's lazy results: a block of labels or of distances for each block of rows."""

from functools import partial
from typing import Any

from gpucoop.builder.dtypes import int32, sum_dtype
from gpucoop.ops.distributed import graphs
from gpucoop.ops.distributed.blocks import as_rows, taking_turns
from gpucoop.ops.distributed.scheduling import current_client, forbid_stealing, layer_name
from gpucoop.ops.kmeans.fitting import Settings
from gpucoop.ops.kmeans.predicting import distances_of, labels_of
from gpucoop.ops.kmeans.refilling import HostArray


def lazy_labels(x: Any, settings: Settings, centroids: HostArray) -> Any:
    return _of_each_block(labels_of, x, settings, centroids, [], int32.dtype)


def lazy_distances(x: Any, settings: Settings, centroids: HostArray) -> Any:
    dtype = sum_dtype(settings.dtype).dtype
    return _of_each_block(distances_of, x, settings, centroids, [(len(centroids),)], dtype)


def _of_each_block(
    function: Any, x: Any, settings: Settings, centroids: HostArray, columns: list[Any], dtype: Any
) -> Any:
    x = graphs.with_whole_rows(x)
    name = layer_name(function.__name__, x.name, settings, centroids)
    task = partial(_of_block, function, settings, centroids.copy())
    tasks: graphs.Tasks = {
        (name, number, *[0] * len(columns)): (task, (x.name, number, 0))
        for number in range(x.numblocks[0])
    }
    forbid_stealing(current_client())
    graph = graphs.graph_of(name, tasks, [x])
    return graphs.array_like(x, name, graph, [x.chunks[0], *columns], dtype)


def _of_block(function: Any, settings: Settings, centroids: HostArray, block: Any) -> Any:
    with taking_turns():
        return function(as_rows(block), settings, centroids)
