"""What the estimator does with a dataset. Centroids come and go as host arrays.

Centroids of the rows' type are searched as they are. For 16-bit rows, any others are float32.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.metrics import COSINE, EUCLIDEAN
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.dataset import Dataset, uploaded
from gpucoop.ops.kmeans.lloyd import Lloyd, Piece, Pieces, count_labels, pick_seeds, run_op, zeros
from gpucoop.ops.kmeans.refilling import FarRows, HostArray
from gpucoop.ops.nearest.arguments import Search
from gpucoop.runtime.calls import Call
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView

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

    @property
    def is_spherical(self) -> bool:
        return self.search.metric == COSINE


@contextmanager
def fitter_of(x: Any, weights: Any, settings: Settings) -> Iterator["Fitter"]:
    device = device_for(arrays := [x] if isinstance(x, ArrayView) else [])
    with device.call(arrays, None) as call:
        limit = settings.memory_limit or device.free_bytes() // 2
        data = Dataset(call, x, weights, settings.dtype, limit, settings.is_spherical)
        yield Fitter(call, settings.search, data)


def directions(centroids: HostArray) -> HostArray:
    """The centroids at the length 1, or 0."""
    lengths = np.hypot.reduce(centroids.astype(np.float64), axis=1, keepdims=True, initial=0)
    scaled: HostArray = centroids / np.where(lengths > 0, lengths, 1)
    return scaled


def converge(
    step: Callable[[], HostArray], max_iter: int, tolerance: float, report: Callable[[float], None]
) -> int:
    """Takes steps like `Lloyd.step`, and gives their number.

    The tolerance is for the sum of the squared moves, which is reported after each step. Sums are
    taken in a fixed order, so that is 0 once no label changes.
    """
    for iterations in range(1, max_iter + 1):
        report(shift := float(np.nansum(step())))
        if shift <= tolerance:
            return iterations
    return max_iter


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

    def spread(self) -> float:
        """The inertia of a single cluster, without weights."""

        def unweighted() -> Iterator[Piece]:
            return (replace(piece, weights=None) for piece in self._data.pieces())

        (lloyd := self._lloyd(np.zeros((1, self._data.features)), unweighted)).step()
        return self.survey(self._call.read(lloyd.centroids), pieces=unweighted)[1]

    def seeds(self, k: int, method: str, random: np.random.RandomState) -> HostArray:
        sample, key = self._data.sample(k, random), int(random.randint(2**63, dtype=np.uint64))
        seeds = self._call.allocate((k, self._data.features), self._data.dtype)
        pick_seeds.run(self._call, sample.arrays, seeds, key, str(method), self._search)
        return self._call.read(seeds)

    def sums(self, centroids: HostArray) -> HostArray:
        """Each cluster's weighted sum of rows, and then its weight."""
        return self._call.read(self._lloyd(centroids).sums())

    def farthest(self, centroids: HostArray, count: int) -> FarRows:
        return self._lloyd(centroids).farthest(count)

    def fit(
        self, seeds: HostArray, max_iter: int, tolerance: float, report: Callable[[float], None]
    ) -> Fit:
        def iterate(centroids: HostArray, most: int) -> tuple[HostArray, int]:
            lloyd = self._lloyd(centroids)
            steps = converge(lloyd.step, most, tolerance, report)
            return self._call.read(lloyd.centroids), steps

        centroids, iterations = converge_by_type(iterate, seeds, self._data.dtype, max_iter)
        labels = np.empty(self._data.rows, np.int32)
        counts, inertia = self.survey(centroids, view_of(labels))
        return Fit(centroids, labels, counts, inertia, iterations)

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
            rows |= {"centroids": lloyd.centroids, "total": total}
            run_op(call, "kmeans.inertia", **rows, spherical=lloyd.is_spherical)
            if out:
                copy_views(call, out.sliced(0, first, len(piece)), labels)
        if not math.isfinite(inertia := call.read(total).item()):
            raise InvalidValueError(_NOT_FINITE)
        return call.read(counts)[0], inertia

    def write_labels(self, centroids: HostArray, out: ArrayView) -> None:
        for first, piece, labels in self._checked(self._lloyd(centroids)):
            copy_views(self._call, out.sliced(0, first, len(piece)), labels)

    def write_distances(self, centroids: HostArray, out: ArrayView) -> None:
        call, lloyd = self._call, self._lloyd(centroids)
        wide, k, metric = self._wide, len(centroids), COSINE if lloyd.is_spherical else EUCLIDEAN
        most_rows = max(self._search.workspace_limit // 2 // (k * wide.itemsize), 1)
        for first, whole, _ in self._checked(lloyd):
            for start in range(0, len(whole), most_rows):
                part = out.sliced(0, first + start, len(piece := whole.cut(start, most_rows)))
                near = part if call.device.holds(out) else call.allocate(part.shape, wide)
                arrays = {"x": piece.x, "centroids": lloyd.centroids, "scores": near}
                run_op(call, "tile.pairwise", metric=metric, **arrays)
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
