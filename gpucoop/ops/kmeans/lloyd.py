"""Lloyd's iteration, over rows that come in pieces."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from gpucoop.dialects.tile.searches import LEAST_WORKSPACE_LIMIT
from gpucoop.jit.library import Runner
from gpucoop.ops.batches import sliced
from gpucoop.ops.kmeans.buffers import download, zeros
from gpucoop.ops.kmeans.measures import add_fingerprint
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.sorting import MOST_ROWS
from gpucoop.ops.kmeans.update import add_rows, move_centroids, new_sums
from gpucoop.ops.nearest import Search, nearest_views
from gpucoop.runtime.views import ArrayView

Pieces: TypeAlias = Callable[[], Iterable[Points]]
"""Goes through the rows in order. Each piece lasts until the next, and none outgrows the first."""

_BYTES_PER_ROW = 8  # Its label, and its place in the sort.
_ROW_STEP = 16
"""A piece of a multiple of this many rows leaves the next as aligned as the first."""


class Lloyd:
    """It moves the centroids, of shape (batch, k, features), in place.

    Half of the workspace limit is for the search, and a quarter for what a piece needs per row.
    """

    def __init__(
        self, runner: Runner, search: Search, pieces: Pieces, centroids: ArrayView
    ) -> None:
        self.centroids = centroids
        self.means: ArrayView | None = None
        """If set, it takes each new centroid too, in a type that rounds it less."""
        self._runner, self._pieces = runner, pieces
        half = max(search.workspace_limit // 2, LEAST_WORKSPACE_LIMIT)
        self._search = search._replace(workspace_limit=half)
        rows = search.workspace_limit // 4 // (_BYTES_PER_ROW * centroids.shape[0])
        self._most_rows = min(max(rows - rows % _ROW_STEP, _ROW_STEP), MOST_ROWS)
        self._fingerprint: int | None = None

    def assignments(self) -> Iterator[tuple[int, Points, ArrayView]]:
        """The number of each piece's first row, the piece, and its labels."""
        first, buffer = 0, None
        for whole in self._pieces():
            for start in range(0, whole.x.shape[1], self._most_rows):
                piece = whole.cut(start, self._most_rows)
                batches, rows, _ = piece.x.shape
                buffer = buffer or self._runner.allocate((batches, rows), np.int32)
                labels = sliced(buffer, 1, 0, rows)
                nearest_views(self._runner, self._search, piece.x, self.centroids, labels, None)
                yield first, piece, labels
                first += rows

    def sums(self, fingerprint: ArrayView | None = None) -> ArrayView:
        """Of the rows that are nearest to each centroid, laid out as `new_sums` has them."""
        runner = self._runner
        sums = new_sums(runner, *self.centroids.shape)
        for first, piece, labels in self.assignments():
            add_rows(runner, piece, labels, sums)
            if fingerprint:
                add_fingerprint(runner, labels, np.int64(first), fingerprint)
        return sums

    def step(self, fingerprint: ArrayView | None = None) -> ArrayView:
        """Gives how far each centroid moved, squared, or NaN for one without rows."""
        runner, centroids, sums = self._runner, self.centroids, self.sums(fingerprint)
        moves = runner.allocate(centroids.shape[:2], np.float64)
        for each in filter(None, [self.means, centroids]):  # The last one's moves are kept.
            move_centroids(runner, sums, each, moves, self._search.metric == "cosine")
        return moves

    def watched_step(self) -> tuple[np.ndarray[Any, Any], bool]:
        """Waits for a step. Gives the moves, and whether the labels were those of the last one.

        Atomics add in any order, so the centroids of equal labels need not be equal to the bit.
        """
        total = zeros(self._runner, (1,), np.int64)
        moves = download(self._runner, self.step(total))
        previous, self._fingerprint = self._fingerprint, download(self._runner, total).item()
        return moves, previous == self._fingerprint
