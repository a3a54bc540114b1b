"""The rows of a fit and their weights, as blocks that many passes go over."""

import math
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import CancelledError
from itertools import chain
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np

from gpucoop.errors import InvalidTypeError, InvalidValueError
from gpucoop.ops.distributed import graphs, is_dask_array, scheduling
from gpucoop.ops.distributed.blocks import host_copy
from gpucoop.ops.kmeans.checks import check_weights


class Rows:
    """A cluster keeps the blocks while this lives. A local scheduler makes them anew for each
    pass, since they may not fit in its one machine."""

    def __init__(self, x: Any) -> None:
        self._client = scheduling.current_client()
        scheduling.forbid_stealing(self._client)
        self._x = self._kept(graphs.with_whole_rows(x))
        self._weights: Any = None
        self._weight_keys: dict[int, Hashable] = {}
        lengths = dict(enumerate(self._x.chunks[0]))
        if self._client or math.isnan(x.shape[0]):  # On a cluster, this also waits for the blocks.
            lengths = dict(enumerate(self.reduced(dict.fromkeys(lengths, _length), joined)))
        self.lengths: dict[int, int] = {number: n for number, n in lengths.items() if n}
        """The length of each block that has rows, by its number."""
        self.weighty = self.lengths
        """How many rows of each have a weight."""
        self.count, self.features = sum(self.lengths.values()), int(x.shape[1])

    def weigh(self, weights: Any) -> None:
        """Cuts a Dask array, a checked NumPy array or a number like the rows, and sends each part
        to its block."""
        chunks = (tuple(self.lengths.values()),)
        parts, name = _cut(weights, chunks), scheduling.layer_name()
        self._weight_keys = {number: (name, n) for n, number in enumerate(self.lengths)}
        tasks: graphs.Tasks = {
            (name, n): (_checked_weights, (parts.name, n)) for n in range(len(self.lengths))
        }
        graph = graphs.graph_of(name, tasks, [parts], self._placement(self._weight_keys))
        self._weights = da.Array(graph, name, chunks, np.float64)
        if self._client:
            self._weights = self._weights.persist(optimize_graph=False)
        counts = self.reduced(dict.fromkeys(self.lengths, _count_weighty), joined)
        if not any(counts):
            raise InvalidValueError("sample_weight must not be all zero")
        self.weighty = dict(zip(self.lengths, counts, strict=True))

    def reduced(
        self, work: Mapping[int, Callable[[Any, Any], Any]], combine: Callable[[list[Any]], Any]
    ) -> Any:
        """Reduce the results of a function for each block.

        Each function takes the block of that number, and its weights or None.
        """
        name = scheduling.layer_name()
        tasks: graphs.Tasks = {
            (name, number): (function, self._key(number), self._weight_keys.get(number))
            for number, function in work.items()
        }
        inputs = [self._x] if self._weights is None else [self._x, self._weights]
        keys: dict[int, Hashable] = {number: (name, number) for number in work}
        annotations = None if self._weights is None else self._placement(keys)
        try:
            return graphs.combined(graphs.graph_of(name, tasks, inputs, annotations), name, combine)
        except CancelledError as error:
            raise InvalidValueError(
                "the cluster has lost blocks of X or sample_weight and cannot make them again, as "
                f"when scattered data was on a worker that died, or was cancelled: {error}"
            ) from error

    def _kept(self, x: Any) -> Any:
        return x.persist() if self._client else dask.optimize(x)[0]

    def _key(self, number: int) -> Hashable:
        return self._x.name, number, 0

    def _placement(self, tasks: dict[int, Hashable]) -> dict[str, Any] | None:
        blocks = {task: self._key(number) for number, task in tasks.items()}
        return scheduling.placement(self._client, self._x, blocks)


def joined(lists: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


def _length(block: Any, weights: Any) -> list[int]:
    return [len(block)]


def _count_weighty(block: Any, weights: Any) -> list[int]:
    return [int(np.count_nonzero(weights))]


def _cut(weights: Any, chunks: tuple[tuple[int, ...]]) -> Any:
    if isinstance(weights, Real):
        return da.full(sum(chunks[0]), float(weights), chunks=chunks)
    if not is_dask_array(weights):
        return da.from_array(weights, chunks)
    if weights.dtype.kind in "cOSUMm":
        raise InvalidTypeError(f"sample_weight holds real numbers; got {weights.dtype}")
    if weights.ndim == 1 and math.isnan(weights.shape[0]):
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (shape := (sum(chunks[0]),)):
        raise InvalidValueError(f"sample_weight has the shape {shape}; got {weights.shape}")
    return weights.rechunk(chunks, method="tasks")


def _checked_weights(block: Any) -> Any:
    weights = host_copy(block, "sample_weight", "KMeans").astype(np.float64, copy=False)
    check_weights(weights, "sample_weight")
    return weights
