"""What the estimator does with a dataset. Centroids come and go as host arrays.

Centroids of the rows' type are searched as they are. For 16-bit rows, any others are float32, and
the rows are converted for them.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.metrics import EUCLIDEAN
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.dataset import Dataset, uploaded
from gpucoop.ops.kmeans.lloyd import Lloyd, Piece, Pieces, assign, count_labels, run_op, zeros
from gpucoop.ops.nearest.arguments import Search
from gpucoop.runtime.calls import Call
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
    """The type to hold the rows in."""
    memory_limit: int | None


@contextmanager
def fitter_of(x: Any, weights: Any, settings: Settings) -> Iterator["Fitter"]:
    device = device_for(arrays := [x] if isinstance(x, ArrayView) else [])
    with device.call(arrays, None) as call:
        limit = settings.memory_limit or device.free_bytes() // 2
        yield Fitter(call, settings.search, Dataset(call, x, weights, settings.dtype, limit))


def converge(
    step: Callable[[], tuple[HostArray, bool]],
    refill: Callable[[HostArray], None],
    max_iter: int,
    tolerance: float,
    report: Callable[[float], None],
) -> int:
    """Takes steps like `Lloyd.step`, and gives their number.

    The tolerance is for the sum of the squared moves, which is reported after each step.
    """
    were_empty, iterations = 0, 0
    while iterations < max_iter:
        moves, is_settled = step()
        iterations += 1
        empty = np.flatnonzero(np.isnan(moves))
        report(shift := float(np.nansum(moves)))
        # If a refill has changed nothing, there are fewer distinct rows than clusters.
        is_worth_refilling = 0 < len(empty) < (were_empty or math.inf)
        if (is_settled or shift <= tolerance) and not is_worth_refilling:
            break
        if were_empty := len(empty):
            refill(empty)
    return iterations


def converge_by_type(
    iterate: Callable[[HostArray, int], tuple[HostArray, int]],
    seeds: HostArray,
    dtype: np.dtype[Any],
    max_iter: int,
) -> tuple[HostArray, int]:
    """Iterate until the centroids settle, in a wider type where theirs is too narrow.

    `iterate` takes up to so many steps in the centroids' type, and gives them and the number.

    On 16-bit rows, centroids of that type are far faster to search. So they go as far as their
    rounding lets them, and float32 ones go on from there.
    """
    wide, rounded_steps = sum_dtype(dtype).dtype, 0
    if wide != dtype and max_iter > 1:
        seeds, rounded_steps = iterate(seeds.astype(dtype), max_iter - 1)
    centroids, steps = iterate(seeds.astype(wide), max_iter - rounded_steps)
    return centroids, rounded_steps + steps


class Fitter:
    def __init__(self, call: Call, search: Search, data: Dataset) -> None:
        self.rows: int = data.rows
        self._call, self._search, self._data = call, search, data
        self._wide = sum_dtype(data.dtype).dtype

    def variance(self) -> float:
        """The mean of the features' variances, from the unweighted inertia of a single cluster."""
        data = self._data
        origin = np.zeros((1, data.features))

        def unweighted() -> Iterator[Piece]:
            return (Piece(piece.x) for piece in data.pieces())

        (lloyd := self._lloyd(origin, unweighted)).step()
        mean = self._call.read(lloyd.centroids)
        return self.survey(mean, pieces=unweighted)[1] / int(data.rows * data.features)

    def seeds(self, k: int, method: str, random: np.random.RandomState) -> HostArray:
        sample = self._data.sample(k, random)
        return self._picked(sample, k, method, random)

    def further_seeds(
        self, centroids: HostArray, count: int, random: np.random.RandomState
    ) -> HostArray:
        """k-means++ goes on from the centroids that there are.

        A sample could miss the few rows that lie apart, so it picks from every piece, and then
        from those picks and the earlier ones.
        """
        given, picks = uploaded(self._call, centroids, self._data.dtype), None
        for piece in self._data.pieces():
            if piece.weights and not self._call.read(piece.weights).any():
                continue
            new = self._picks_from(piece, given, count, random)
            if picks is not None:
                both = Piece(uploaded(self._call, np.concatenate([picks, new]), self._data.dtype))
                new = self._picks_from(both, given, count, random)
            picks = new
        assert picks is not None
        return picks

    def _picks_from(
        self, points: Piece, given: ArrayView, count: int, random: np.random.RandomState
    ) -> HostArray:
        labels = self._call.allocate((len(points),), np.int32)
        assign(self._call, self._search, points.x, given, labels)
        return self._picked(points, count, "k-means++", random, centroids=given, labels=labels)

    def _picked(
        self, points: Piece, count: int, method: str, random: np.random.RandomState, **given: Any
    ) -> HostArray:
        seeds = self._call.allocate((count, self._data.features), points.x.dtype)
        rows = {"x": points.x, "weights": points.weights}
        run_op(
            self._call,
            "kmeans.seed",
            **rows,
            **given,
            seeds=seeds,
            key=_seed(random),
            method=method,
        )
        return self._call.read(seeds)

    def sums(self, centroids: HostArray) -> tuple[HostArray, int]:
        """Each cluster's weighted sum and then its weight; and a fingerprint of the labels."""
        copies, fingerprint = map(self._call.read, self._lloyd(centroids).sums())
        return copies.sum(axis=(0, 1)), fingerprint.item()

    def fit(
        self,
        seeds: HostArray,
        max_iter: int,
        tolerance: float,
        random: np.random.RandomState,
        report: Callable[[float], None],
    ) -> Fit:
        def iterate(centroids: HostArray, most: int) -> tuple[HostArray, int]:
            lloyd = self._lloyd(centroids)
            refill = partial(self._refill, lloyd, random)
            steps = converge(lloyd.step, refill, most, tolerance, report)
            return self._call.read(lloyd.centroids), steps

        centroids, iterations = converge_by_type(iterate, seeds, self._data.dtype, max_iter)
        labels = np.empty(self._data.rows, np.int32)
        counts, inertia = self.survey(centroids, view_of(labels))
        return Fit(centroids, labels, counts, inertia, iterations)

    def _refill(self, lloyd: Lloyd, random: np.random.RandomState, empty: HostArray) -> None:
        refilled = self._call.read(lloyd.centroids)
        refilled[empty] = self.further_seeds(refilled, len(empty), random)
        copy_views(self._call, lloyd.centroids, view_of(refilled))

    def inertia(self, centroids: HostArray) -> float:
        return self.survey(centroids)[1]

    def survey(
        self, centroids: HostArray, out: ArrayView | None = None, pieces: Pieces | None = None
    ) -> tuple[HostArray, float]:
        """The counts and the inertia. The labels go to `out`."""
        call, lloyd = self._call, self._lloyd(centroids, pieces)
        counts = zeros(call, (2, lloyd.centroids.shape[0]), np.int64)
        total = zeros(call, (1,), np.float64)
        for first, piece, labels in self._checked(lloyd, counts):
            rows = {"x": piece.x, "weights": piece.weights, "labels": labels}
            run_op(call, "kmeans.inertia", **rows, centroids=lloyd.centroids, total=total)
            if out:
                copy_views(call, out.sliced(0, first, len(piece)), labels)
        if not math.isfinite(inertia := call.read(total).item()):
            raise InvalidValueError(_NOT_FINITE)
        return self._call.read(counts)[0], inertia

    def write_labels(self, centroids: HostArray, out: ArrayView) -> None:
        for first, piece, labels in self._checked(self._lloyd(centroids)):
            copy_views(self._call, out.sliced(0, first, len(piece)), labels)

    def write_distances(self, centroids: HostArray, out: ArrayView) -> None:
        call, lloyd = self._call, self._lloyd(centroids)
        wide, k = self._wide, len(centroids)
        most_rows = max(self._search.workspace_limit // 2 // (k * wide.itemsize), 1)
        for first, whole, _ in self._checked(lloyd):
            for start in range(0, len(whole), most_rows):
                part = out.sliced(0, first + start, len(piece := whole.cut(start, most_rows)))
                near = part if call.device.holds(out) else call.allocate(part.shape, wide)
                arrays = {"x": piece.x, "centroids": lloyd.centroids, "scores": near}
                run_op(call, "tile.pairwise", metric=EUCLIDEAN, **arrays)
                if near is not part:
                    copy_views(call, part, near)

    def _lloyd(self, centroids: HostArray, pieces: Pieces | None = None) -> Lloyd:
        dtype = self._data.dtype if centroids.dtype == self._data.dtype else self._wide
        on_device = uploaded(self._call, centroids, dtype)
        return Lloyd(self._call, self._search, pieces or self._data.pieces, on_device)

    def _checked(
        self, lloyd: Lloyd, counts: ArrayView | None = None
    ) -> Iterator[tuple[int, Piece, ArrayView]]:
        """The assignments, and then an error if the search found rows that are not finite."""
        counts = counts or zeros(self._call, (2, lloyd.centroids.shape[0]), np.int64)
        for first, piece, labels in lloyd.assignments():
            count_labels.run(self._call, labels, counts)
            yield first, piece, labels
        if self._call.read(counts)[0].sum() < self._data.rows:
            raise InvalidValueError(_NOT_FINITE)


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**63, dtype=np.uint64))
