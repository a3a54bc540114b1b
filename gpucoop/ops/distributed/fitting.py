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
from gpucoop.ops.kmeans.fitting import Fit, Fitter, Settings, converge, converge_by_type
from gpucoop.ops.kmeans.refilling import FarRows, HostArray, refill


class DistributedFitter:
    """Fits a Dask array, as `Fitter` does the rows of one machine."""

    def __init__(self, x: Any, rows: Rows, settings: Settings) -> None:
        self.rows = rows.count
        self._x, self._blocks, self._settings = x, rows, settings
        self._wide = sum_dtype(settings.dtype).dtype

    def spread(self) -> float:
        origin = np.zeros((1, self._blocks.features), self._wide)
        _, means = self._pass(Sums, origin, is_weighted=False).means(self._settings.is_spherical)
        # There is no mean if no row is finite, which the survey then reports.
        return float(self._pass(Survey, means if len(means) else origin, is_weighted=False).inertia)

    def seeds(self, k: int, method: str, random: np.random.RandomState) -> HostArray:
        pick = seeding.random_seeds if method == "random" else seeding.spread_seeds
        found = pick(self._blocks, self._settings, k, random)
        return np.resize(found, (k, self._blocks.features))  # Too few are repeated.

    def fit(
        self, seeds: HostArray, max_iter: int, tolerance: float, report: Callable[[float], None]
    ) -> Fit:
        def iterate(centroids: HostArray, most: int) -> tuple[HostArray, int]:
            return centroids, converge(partial(self._step, centroids), most, tolerance, report)

        centroids, iterations = converge_by_type(iterate, seeds, self._settings.dtype, max_iter)
        counts, inertia = self._pass(Survey, centroids)
        # They come from the caller's array, so that the model keeps no blocks alive.
        labels = lazy_labels(self._x, self._settings, centroids)
        return Fit(centroids, labels, counts, inertia, iterations)

    def _step(self, centroids: HostArray) -> HostArray:
        """Moves the centroids in place, and gives the squared moves."""
        sums, before = self._pass(Sums, centroids), centroids.astype(np.float64)
        if not sums.totals[:, -1].all():
            farthest = partial(self._farthest, centroids)
            refill(sums.totals, centroids, farthest, self._settings.is_spherical)
        has_mean, means = sums.means(self._settings.is_spherical)
        centroids[has_mean] = means
        moves: HostArray = np.square(centroids.astype(np.float64) - before).sum(axis=1)
        return moves

    def _farthest(self, centroids: HostArray, count: int) -> FarRows:
        work = partial(Fitter.farthest, centroids=centroids, count=count)
        tasks = dict.fromkeys(self._blocks.lengths, partial(on_block, self._settings, work))
        found: FarRows = self._blocks.reduced(tasks, FarRows.combined)
        return found

    def inertia(self, centroids: HostArray) -> float:
        return float(self._pass(Survey, centroids).inertia)

    def _pass(self, kind: Any, centroids: HostArray, is_weighted: bool = True) -> Any:
        task = partial(on_block, self._settings, partial(kind.of, centroids))
        task = task if is_weighted else partial(without_weights, task)
        return self._blocks.reduced(dict.fromkeys(self._blocks.lengths, task), kind.combined)
