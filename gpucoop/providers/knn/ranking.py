"""Measures each query's candidates exactly, and writes the nearest k in order.

A query whose queue is not complete, or has overflowed, takes the whole corpus instead. Few queries
have several blocks each, and the last of those to finish merges what they have found.
"""

from typing import Any, NamedTuple

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import votes
from gpucoop.builder.coop.groups import this_block, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import int32, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Condition, Integer, Value
from gpucoop.metrics import MOST_NEIGHBORS
from gpucoop.providers.knn.keys import Key, dtypes_for, keys_for
from gpucoop.providers.knn.problem import Problem
from gpucoop.providers.knn.queues import ARRIVALS, COUNT, IS_COMPLETE, Queues
from gpucoop.providers.knn.shortlist import Shape, Shortlist
from gpucoop.providers.matrices.base import part_of
from gpucoop.providers.matrices.vectors import scaled_distance
from gpucoop.providers.nearest.distances import lanes_for
from gpucoop.rounding import ceil_divide

_SHAPES = [Shape(32, 32, 2), Shape(128, 64, 4), Shape(512, 256, 4), Shape(MOST_NEIGHBORS, 256, 16)]
NEIGHBOR_CLASSES = [each.kept for each in _SHAPES]
_THREADS_OF_FEW_ROWS, _ITEMS_OF_FEW_ROWS = 256, 2
_PIECE_IN_K = 3
"""A shorter piece would leave too much for the merge."""
_THREADS_PER_PROCESSOR, _MOST_PIECES, _LEAST_PIECE = 512, 32, 128


class Ranking(NamedTuple):
    """The workspace and the constants of the kernel."""

    metric: str
    shape: Shape
    lanes: int
    """How many threads measure one distance."""
    pieces: Integer
    """The blocks of a query."""
    partial: tuple[Array, ...]
    """For each field of a key, the best k of each piece: (batch, query, place)."""

    @classmethod
    def allocate(cls, problem: Problem, room: Integer) -> "Ranking":
        (batches, rows, _), dtypes = problem.size, dtypes_for(problem.dtype)
        shape = next(each for each in _SHAPES if problem.most_neighbors <= each.kept)
        if problem.has_many_centroids and shape.threads < _THREADS_OF_FEW_ROWS:
            shape = Shape(shape.kept, _THREADS_OF_FEW_ROWS, _ITEMS_OF_FEW_ROWS)
        if len(dtypes) > 1:  # The shared memory of sm_75 holds no more of such keys.
            shape = shape._replace(items=min(shape.items, 12))
        to_fill = host.processors() * _THREADS_PER_PROCESSOR // shape.threads
        fitting = room // (problem.k * sum(each.itemsize for each in dtypes))
        pieces = math.clamp(math.minimum(to_fill, fitting) // (batches * rows), 1, _MOST_PIECES)
        places = select(pieces > 1, pieces * problem.k, 0)
        partial = tuple(host.allocate((batches, rows, places), each) for each in dtypes)
        return cls(problem.metric, shape, lanes_for(problem), pieces, partial)

    def launch(self, problem: Problem, queues: Queues) -> None:
        batches, rows, _ = problem.size
        arrays = problem.x, problem.centroids, problem.mask, problem.results
        blocks = batches * rows * self.pieces
        # Measuring waits for memory, so it gains more from threads than the sort from registers.
        resident = 0 if len(self.partial) > 1 else 1024 if self.shape.items <= 4 else 768
        threads, arguments = self.shape.threads, (self, queues, _Arrays(*arrays))
        host.launch(rank_candidates, blocks, threads, *arguments, occupancy=resident // threads)


class _Arrays(NamedTuple):
    x: Array
    corpus: Array
    mask: Array | None
    results: tuple[Any, ...]
    """The indices, the distances, and the scores or None."""


@func
def rank_candidates(ranking: Ranking, queues: Queues, arrays: _Arrays) -> None:
    block, (_, rows, length) = this_block(), arrays.results[0].shape
    k = int32(length)
    number, piece = divmod(block_idx.x, ranking.pieces)
    batch, row = divmod(number, rows)
    query, states = _Query(ranking, queues, arrays, batch, row), queues.states[:, batch, row]
    share = max(ceil_divide(query.count, ranking.pieces), _LEAST_PIECE, _PIECE_IN_K * k)
    first, end = piece * share, min((piece + 1) * share, query.count)
    shortlist, is_merging = Shortlist(query.keys, ranking.shape, k), False
    partial = [each[batch, row] for each in ranking.partial]

    def offer(start: Integer, stop: Integer, worst: Key) -> None:
        if is_merging:
            for place in range(start + block.rank(), stop, block.count()):
                shortlist.offer(tuple([each[place] for each in partial]), worst)
        else:
            query.offer(shortlist, start, stop, worst)

    while True:  # Twice at most. The loop spares a second copy of the sort.
        best = shortlist.of(offer, first, end, select(is_merging, -math.inf, query.floor))
        if is_merging or ranking.pieces == 1:
            break
        shortlist.for_each(best, lambda place, key: _write(partial, piece * k + place, key))
        if not _is_last_to_arrive(states, ranking.pieces):
            return
        first, end, is_merging = int64(0), ceil_divide(query.count, share) * k, True
    shortlist.for_each(best, query.write)
    block.sync()
    if block.rank() == 0:
        states[COUNT], states[ARRIVALS] = 0, 0


def _write(arrays: list[Array], place: Integer, key: Key) -> None:
    for array, field in zip(arrays, key, strict=True):
        array[place] = field


@func
def _is_last_to_arrive(states: Array, pieces: Integer) -> Condition:
    block = this_block()
    block.sync()
    is_last = block.rank() == 0 and atomic.add(states, ARRIVALS, 1, order="acq_rel") == pieces - 1
    block.sync()
    return votes.any(block, is_last)


class _Query:
    """A block's query, and its candidates."""

    def __init__(
        self, ranking: Ranking, queues: Queues, arrays: _Arrays, batch: Integer, row: Integer
    ) -> None:
        self._ranking, self._queue = ranking, queues.columns[batch, row]
        self._vector, self._corpus = part_of(arrays.x, batch)[row], part_of(arrays.corpus, batch)
        self.keys = keys_for(ranking.metric, arrays.results[1].dtype, self._corpus.shape[0])
        self._mask = None if arrays.mask is None else part_of(arrays.mask, batch, 1)
        self._results: list[Any] = [
            each if each is None else each[batch, row] for each in arrays.results
        ]
        self._bounds, self._row = queues.bounds[batch], row
        states = queues.states[:, batch, row]
        is_complete = states[IS_COMPLETE] > queues.has_long_row[0]
        self._is_queued = is_complete & (states[COUNT] <= self._queue.shape[0])
        is_finite, is_zero = _kind_of(self._vector)
        self.count = select(
            is_finite, select(self._is_queued, states[COUNT], self._corpus.shape[0]), 0
        )
        self.floor = select(self._is_queued, -math.inf, self.keys.least_score(is_zero))
        """A score that no later candidate can beat. Only the whole corpus comes in order."""

    @func
    def offer(self, shortlist: Shortlist, start: Integer, stop: Integer, worst: Key) -> None:
        block, keys = this_block(), self.keys
        lanes = this_warp().group_by(self._ranking.lanes)
        for place in range(
            start + block.rank() // lanes.count(), stop, block.count() // lanes.count()
        ):
            column = self._queue[place] if self._is_queued else int32(place)
            if self._mask is None or self._is_queued or self._mask[column]:
                found = scaled_distance(lanes, keys.metric, self._vector, self._corpus[column])
                if lanes.rank() == 0:
                    shortlist.offer(keys.of(*found, column), worst)

    @func
    def write(self, place: Integer, key: Key) -> None:
        (indices, distances, scores), keys = self._results, self.keys
        indices[place], distances[place] = keys.index(key), keys.distance(key)
        if scores is not None:
            scores[place] = keys.score(key)
        if place == len(indices) - 1:
            self._bounds[self._row] = keys.bound(key)


@func
def _kind_of(vector: Array) -> tuple[Value, Value]:
    """Whether a vector is finite, and whether it is zero. Each warp finds that out by itself."""
    warp = this_warp()
    is_finite: Condition = True
    is_zero: Condition = True
    for item in vector[warp.rank() :: warp.count()]:
        is_finite, is_zero = is_finite & math.isfinite(item), is_zero & (item == 0)
    return votes.all(warp, is_finite), votes.all(warp, is_zero)
