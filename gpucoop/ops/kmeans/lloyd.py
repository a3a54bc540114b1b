"""Lloyd's iteration, over rows that come in pieces."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from gpucoop.dialects.tile.searches import LEAST_WORKSPACE_LIMIT
from gpucoop.jit.library import Runner
from gpucoop.ops.batches import sliced
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.buffers import download, zeros
from gpucoop.ops.kmeans.measures import add_fingerprint
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.refilling import Vacancies, refill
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
    Rows that are narrower than the centroids are converted, a piece at a time.
    """

    def __init__(
        self, runner: Runner, search: Search, pieces: Pieces, centroids: ArrayView
    ) -> None:
        self.centroids = centroids
        self.labels: ArrayView | None = None
        """If set, it keeps the labels of all pieces."""
        self._runner, self._pieces = runner, pieces
        self._piece_bytes = search.workspace_limit // 4
        half = max(search.workspace_limit // 2, LEAST_WORKSPACE_LIMIT)
        self._search = search._replace(workspace_limit=half)
        self._is_spherical = search.metric == "cosine"
        self._fingerprint: int | None = None

    def assignments(self) -> Iterator[tuple[int, Points, ArrayView]]:
        """The number of each piece's first row, the piece, and its labels."""
        first, buffer = 0, self.labels
        for piece in self._short_pieces():
            buffer = buffer or self._runner.allocate(piece.x.shape[:2], np.int32)
            labels = sliced(buffer, 1, first if self.labels else 0, piece.x.shape[1])
            nearest_views(self._runner, self._search, piece.x, self.centroids, labels, None)
            yield first, piece, labels
            first += piece.x.shape[1]

    def _short_pieces(self) -> Iterator[Points]:
        (batches, _, features), element = self.centroids.shape, self.centroids.layout.element
        buffer = None
        for whole in self._pieces():
            is_narrow = whole.x.layout.element != element
            row_bytes = _BYTES_PER_ROW + is_narrow * features * element.itemsize
            rows = self._piece_bytes // (row_bytes * batches)
            most_rows = min(max(rows - rows % _ROW_STEP, _ROW_STEP), MOST_ROWS)
            for start in range(0, whole.x.shape[1], most_rows):
                piece = whole.cut(start, most_rows)
                if is_narrow:
                    buffer = buffer or self._runner.allocate(piece.x.shape, element)
                    wide = sliced(buffer, 1, 0, piece.x.shape[1])
                    copy_views(self._runner, wide, piece.x, "safe")
                    piece = piece._replace(x=wide)
                yield piece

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
        sums = self.sums(fingerprint)
        moves = self._runner.allocate(self.centroids.shape[:2], np.float64)
        self._move(sums, moves)
        return moves

    def _move(self, sums: ArrayView, moves: ArrayView) -> None:
        move_centroids(self._runner, sums, self.centroids, moves, self._is_spherical)

    def watched_step(self) -> tuple[np.ndarray[Any, Any], bool]:
        """Waits for a step. Gives the moves, and whether the labels were those of the last one.

        Atomics add in any order, so the centroids of equal labels need not be equal to the bit.
        """
        total = zeros(self._runner, (1,), np.int64)
        moves = download(self._runner, self.step(total))
        previous, self._fingerprint = self._fingerprint, download(self._runner, total).item()
        return moves, previous == self._fingerprint


class RefillingLloyd(Lloyd):
    """For rows that all lie on the device. A step refills its empty clusters there."""

    def __init__(
        self,
        runner: Runner,
        search: Search,
        points: Points,
        centroids: ArrayView,
        labels: ArrayView,
    ) -> None:
        super().__init__(runner, search, lambda: [points], centroids)
        self.labels, self._points = labels, points
        self._vacancies = Vacancies.allocate(runner, *centroids.shape[:2])

    def _move(self, sums: ArrayView, moves: ArrayView) -> None:
        runner, centroids, vacancies = self._runner, self.centroids, self._vacancies
        move_centroids(runner, sums, centroids, moves, self._is_spherical, vacancies.counts)
        refill(runner, self._points, self.labels, centroids, moves, vacancies)
