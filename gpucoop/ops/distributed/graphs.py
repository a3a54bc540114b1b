"""Builds Dask graphs with a task for each block."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from gpucoop.errors import InvalidValueError
from gpucoop.ops.distributed.scheduling import layer_name
from gpucoop.runtime.interop.masks import refuse_masks

Tasks: TypeAlias = dict[Hashable, tuple[Any, ...]]

_FAN_IN = 8


def check_dask_array(x: Any, name: str) -> None:
    """Check what can be told of a Dask array without computing it."""
    refuse_masks(x._meta, name)
    if x.ndim > 1 and math.isnan(x.shape[-1]):
        raise InvalidValueError(
            f"the number of features of {name} is unknown; call its compute_chunk_sizes() first"
        )


def stand_in(x: Any) -> Any:
    """An array without memory, so that bad arguments are an error now, and not at `compute`."""
    shape = [1 if math.isnan(extent) else extent for extent in x.shape]
    return np.broadcast_to(np.zeros((), x.dtype), shape)


def with_whole_rows(x: Any) -> Any:
    """The array with one chunk along its features, since a row must lie on one worker."""
    return x if x.numblocks[-1] == 1 else x.rechunk({x.ndim - 1: -1}, method="tasks")


def graph_of(
    name: str, tasks: Tasks, inputs: Sequence[Any], annotations: dict[str, Any] | None = None
) -> Any:
    layer = MaterializedLayer(tasks, annotations=annotations)
    return HighLevelGraph.from_collections(name, layer, dependencies=inputs)


def array_like(x: Any, name: str, graph: Any, chunks: Sequence[Any], dtype: Any) -> Any:
    """A Dask array whose blocks are of the same library as those of `x`."""
    return da.Array(graph, name, tuple(chunks), meta=meta_from_array(x, len(chunks), dtype))


def combining(graph: Any, name: str, combine: Callable[[list[Any]], Any]) -> Any:
    """A layer's results, lazily combined on the workers in an order that is fixed."""
    keys = list(graph.layers[name])
    while len(keys) > 1:
        below, name = Delayed(keys[0], graph, layer=name), layer_name()
        groups = (keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN))
        tasks: Tasks = {(name, number): (combine, group) for number, group in enumerate(groups)}
        graph, keys = graph_of(name, tasks, [below]), list(tasks)
    return Delayed(keys[0], graph, layer=name)


def combined(graph: Any, name: str, combine: Callable[[list[Any]], Any]) -> Any:
    """Computes what `combining` gives. Optimizing would drop the annotations."""
    return combining(graph, name, combine).compute(optimize_graph=False)
