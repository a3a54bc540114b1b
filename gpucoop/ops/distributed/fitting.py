"""Lloyd's iteration over blocks. The client holds the centroids, and needs no GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpucoop.builder.dtypes import sum_dtype
from gpucoop.ops.distributed import seeding
from gpucoop.ops.distributed.partials import Sums, Survey, on_block, without_weights
from gpucoop.ops.distributed.predicting import lazy_labels
from gpucoop.ops.distributed.rows import Rows
from gpucoop.ops.kmeans.fitting import Fit, HostArray, Settings, converge, converge_by_type


class DistributedFitter:
    """Fits a Dask array, as `Fitter` does the rows of one machine."""

    def __init__(self, x: Any, rows: Rows, settings: Settings) -> None:
        self.rows = rows.count
        self._x, self._blocks, self._settings = x, rows, settings
        self._wide = sum_dtype(settings.dtype).dtype

    def variance(self) -> float:
        origin = np.zeros((1, self._blocks.features), self._wide)
        means = self._pass(Sums, origin, is_weighted=False).means
        # There is no mean if no row is finite, which the survey then reports.
        survey = self._pass(Survey, means if len(means) else origin, is_weighted=False)
        return float(survey.inertia / (self.rows * self._blocks.features))

    def seeds(self, k: int, method: str, random: np.random.RandomState) -> HostArray:
        if method == "random":
            found = seeding.random_seeds(self._blocks, self._settings, k, random)
        else:
            none = np.empty((0, self._blocks.features), self._settings.dtype)
            found = seeding.spread_seeds(self._blocks, self._settings, k, none, random)
        return np.resize(found, (k, self._blocks.features))  # Too few are repeated.

    def fit(
        self,
        seeds: HostArray,
        max_iter: int,
        tolerance: float,
        random: np.random.RandomState,
        report: Callable[[float], None],
    ) -> Fit:
        def iterate(centroids: HostArray, most: int) -> tuple[HostArray, int]:
            lloyd = _Lloyd(partial(self._pass, Sums), centroids)
            refill = partial(self._refill, centroids, random)
            return centroids, converge(lloyd.step, refill, most, tolerance, report)

        centroids, iterations = converge_by_type(iterate, seeds, self._settings.dtype, max_iter)
        counts, inertia = self._pass(Survey, centroids)
        # They come from the caller's array, so that the model keeps no blocks alive.
        labels = lazy_labels(self._x, self._settings, centroids)
        return Fit(centroids, labels, counts, inertia, iterations)

    def _refill(
        self, centroids: HostArray, random: np.random.RandomState, empty: HostArray
    ) -> None:
        new = seeding.spread_seeds(self._blocks, self._settings, len(empty), centroids, random)
        centroids[empty[: len(new)]] = new

    def inertia(self, centroids: HostArray) -> float:
        return float(self._pass(Survey, centroids).inertia)

    def _pass(self, kind: Any, centroids: HostArray, is_weighted: bool = True) -> Any:
        task = partial(on_block, self._settings, partial(kind.of, centroids))
        task = task if is_weighted else partial(without_weights, task)
        return self._blocks.reduced(dict.fromkeys(self._blocks.lengths, task), kind.combined)


class _Lloyd:
    """Lloyd's iteration over all blocks, which moves the centroids in place."""

    def __init__(self, sums: Callable[[HostArray], Sums], centroids: HostArray) -> None:
        self._sums, self._centroids = sums, centroids
        self._fingerprint: int | None = None

    def step(self) -> tuple[HostArray, bool]:
        """The squared moves, with NaN for an empty cluster, and whether no label has changed."""
        sums, before = self._sums(self._centroids), self._centroids.astype(np.float64)
        self._centroids[sums.weights > 0] = sums.means
        moves = np.square(self._centroids.astype(np.float64) - before).sum(axis=1)
        previous, self._fingerprint = self._fingerprint, sums.fingerprint
        return np.where(sums.weights > 0, moves, np.nan), previous == sums.fingerprint
