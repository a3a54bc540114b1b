"""What the estimator does with a dataset. Centroids come and go as host arrays.

The search takes centroids of the rows' type. For 16-bit rows it gets rounded ones, while the
results and the inertia have those of float32.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.jit.library import Runner
from gpucoop.ops.batches import as_batch, sliced
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.buffers import device_copy, download, zeros
from gpucoop.ops.kmeans.dataset import Dataset
from gpucoop.ops.kmeans.lloyd import Lloyd, Pieces
from gpucoop.ops.kmeans.measures import add_inertia
from gpucoop.ops.kmeans.points import Points
from gpucoop.ops.kmeans.seeding import pick_seeds
from gpucoop.ops.kmeans.sorting import count_labels
from gpucoop.ops.nearest import Search, nearest_views, pairwise_views
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView

HostArray: TypeAlias = np.ndarray[Any, Any]

_NOT_FINITE = "X contains NaN, infinity, or a value whose square is too large for its type"


class Fit(NamedTuple):
    centroids: HostArray
    labels: Any
    counts: HostArray
    inertia: float
    iterations: int


class Settings(NamedTuple):
    search: Search
    dtype: np.dtype[Any]
    """The type to search in."""
    memory_limit: int | None


@contextmanager
def fitter_of(x: Any, weights: Any, settings: Settings) -> Iterator["Fitter"]:
    device = device_for(arrays := [x] if isinstance(x, ArrayView) else [])
    with device.call(arrays, None) as call:
        runner, limit = Runner(device, call), settings.memory_limit or device.free_bytes() // 2
        yield Fitter(runner, settings.search, Dataset(runner, x, weights, settings.dtype, limit))


def converge(
    step: Callable[[], tuple[HostArray, bool]],
    refill: Callable[[HostArray], None],
    max_iter: int,
    tolerance: float,
    report: Callable[[float], None],
) -> tuple[HostArray, int]:
    """Takes steps like `Lloyd.watched_step`, and gives the last one's moves and their number.

    The tolerance is for the sum of the squared moves, which is reported after each step.
    """
    were_empty, iterations = 0, 0
    while iterations < max_iter:
        moves, is_settled = step()
        iterations += 1
        empty = np.flatnonzero(np.isnan(moves))
        report(shift := float(np.nansum(moves)))
        # If a refill did not help, there are fewer distinct rows than clusters.
        if 0 < len(empty) < (were_empty or math.inf):
            refill(empty)
        elif is_settled or shift <= tolerance:
            break
        were_empty = len(empty)
    return moves, iterations


class Fitter:
    def __init__(self, runner: Runner, search: Search, data: Dataset) -> None:
        self.rows: int = data.rows
        self._runner, self._search, self._data = runner, search, data
        self._wide = sum_dtype(data.dtype).dtype

    def variance(self) -> float:
        """The mean of the features' variances, from the unweighted inertia of a single cluster."""
        data = self._data
        origin = np.zeros((1, data.features))

        def unweighted() -> Iterator[Points]:
            return (Points(piece.x) for piece in data.pieces())

        lloyd = self._moving(origin, unweighted)
        mean = self._unrounded(lloyd, self._on_host(lloyd.step()))
        return self.survey(mean, pieces=unweighted)[1] / int(data.rows * data.features)

    def seeds(self, k: int, method: str, random: np.random.RandomState) -> HostArray:
        sample = self._data.sample(k, random)
        return self._on_host(pick_seeds(self._runner, sample, k, method, _seed(random)))

    def further_seeds(
        self, centroids: HostArray, count: int, random: np.random.RandomState
    ) -> HostArray:
        """k-means++ goes on from the centroids that there are."""
        runner, sample = self._runner, self._data.sample(len(centroids), random)
        given = self._on_device(centroids, self._data.dtype)
        labels = runner.allocate(sample.x.shape[:2], np.int32)
        nearest_views(runner, self._search, sample.x, given, labels, None)
        new = pick_seeds(runner, sample, count, "k-means++", _seed(random), (given, labels))
        return self._on_host(new)

    def sums(self, centroids: HostArray) -> tuple[HostArray, int]:
        """Each cluster's weighted sum and then its weight; and a fingerprint of the labels."""
        fingerprint = zeros(self._runner, (1,), np.int64)
        copies = download(self._runner, self._lloyd(centroids).sums(fingerprint))
        return copies.sum(axis=(0, 1)), int(self._on_host(fingerprint))

    def fit(
        self,
        seeds: HostArray,
        max_iter: int,
        tolerance: float,
        random: np.random.RandomState,
        report: Callable[[float], None],
    ) -> Fit:
        lloyd = self._moving(seeds)

        def refill(empty: HostArray) -> None:
            refilled = self._on_host(lloyd.centroids)
            refilled[empty] = self.further_seeds(refilled, len(empty), random)
            copy_views(self._runner, lloyd.centroids, view_of(refilled[None]))

        moves, iterations = converge(lloyd.watched_step, refill, max_iter, tolerance, report)
        centroids, labels = self._unrounded(lloyd, moves[0]), np.empty(self._data.rows, np.int32)
        counts, inertia = self.survey(centroids, view_of(labels))
        return Fit(centroids, labels, counts, inertia, iterations)

    def inertia(self, centroids: HostArray) -> float:
        return self.survey(centroids)[1]

    def survey(
        self, centroids: HostArray, out: ArrayView | None = None, pieces: Pieces | None = None
    ) -> tuple[HostArray, float]:
        """The counts and the inertia. The labels go to `out`."""
        runner, lloyd = self._runner, self._lloyd(centroids, pieces)
        unrounded = self._on_device(centroids, self._wide)
        counts = zeros(runner, lloyd.centroids.shape[:2], np.int64)
        total = zeros(runner, (1,), np.float64)
        for first, piece, labels in self._checked(lloyd, counts):
            add_inertia(runner, piece, (unrounded, labels), total)
            if out:
                copy_views(runner, self._rows(out, first, piece), labels)
        if not math.isfinite(inertia := float(self._on_host(total))):
            raise InvalidValueError(_NOT_FINITE)
        return self._on_host(counts), inertia

    def write_labels(self, centroids: HostArray, out: ArrayView) -> None:
        for first, piece, labels in self._checked(self._lloyd(centroids)):
            copy_views(self._runner, self._rows(out, first, piece), labels)

    def write_distances(self, centroids: HostArray, out: ArrayView) -> None:
        runner, lloyd = self._runner, self._lloyd(centroids)
        wide, k = self._wide, len(centroids)
        most_rows = max(self._search.workspace_limit // 2 // (k * wide.itemsize), 1)
        for first, whole, _ in self._checked(lloyd):
            for start in range(0, whole.x.shape[1], most_rows):
                part = self._rows(out, first + start, piece := whole.cut(start, most_rows))
                near = part if runner.device.holds(out) else runner.allocate(part.shape, wide)
                pairwise_views(runner, "euclidean", piece.x, lloyd.centroids, near)
                if near is not part:
                    copy_views(runner, part, near)

    def _lloyd(self, centroids: HostArray, pieces: Pieces | None = None) -> Lloyd:
        rounded = self._on_device(centroids, self._data.dtype)
        return Lloyd(self._runner, self._search, pieces or self._data.pieces, rounded)

    def _moving(self, seeds: HostArray, pieces: Pieces | None = None) -> Lloyd:
        """One that is to take steps, and so keeps the means if its centroids are rounded."""
        lloyd = self._lloyd(seeds, pieces)
        if self._wide != self._data.dtype:
            lloyd.means = zeros(self._runner, lloyd.centroids.shape, self._wide)
        return lloyd

    def _unrounded(self, lloyd: Lloyd, moves: HostArray) -> HostArray:
        """The centroids after the step that gave these moves. An empty cluster has no mean."""
        centroids = self._on_host(lloyd.centroids).astype(self._wide)
        if lloyd.means:
            np.copyto(centroids, self._on_host(lloyd.means), where=~np.isnan(moves)[:, None])
        return centroids

    def _checked(
        self, lloyd: Lloyd, counts: ArrayView | None = None
    ) -> Iterator[tuple[int, Points, ArrayView]]:
        """The assignments, and then an error if the search found rows that are not finite."""
        counts = counts or zeros(self._runner, lloyd.centroids.shape[:2], np.int64)
        for first, piece, labels in lloyd.assignments():
            count_labels(self._runner, labels, counts)
            yield first, piece, labels
        if self._on_host(counts).sum() < self._data.rows:
            raise InvalidValueError(_NOT_FINITE)

    def _rows(self, out: ArrayView, first: int, piece: Points) -> ArrayView:
        """The piece's part of a packed result."""
        return as_batch(self._runner, sliced(out, 0, first, piece.x.shape[1]), len(out.shape))

    def _on_device(self, centroids: HostArray, dtype: np.dtype[Any]) -> ArrayView:
        return device_copy(self._runner, view_of(np.ascontiguousarray(centroids, dtype)[None]))

    def _on_host(self, view: ArrayView) -> HostArray:
        return download(self._runner, view).squeeze(0)


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**63, dtype=np.uint64))
