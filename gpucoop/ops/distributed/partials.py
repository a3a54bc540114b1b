"""What a worker makes of a block during a fit, and how such results combine.

Each is the size of the centroids, however long the block. The kernels are those of one machine.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpucoop.ops.distributed.blocks import as_rows, taking_turns
from gpucoop.ops.kmeans.fitting import Fitter, Settings, directions, fitter_of
from gpucoop.ops.kmeans.refilling import HostArray


def on_block(settings: Settings, work: Callable[[Fitter], Any], block: Any, weights: Any) -> Any:
    with taking_turns(), fitter_of(as_rows(block), weights, settings) as fitter:
        return work(fitter)


def without_weights(task: Callable[[Any, Any], Any], block: Any, weights: Any) -> Any:
    return task(block, None)


class Sums(NamedTuple):
    totals: HostArray
    """(k, features + 1): each cluster's weighted sum of rows, and then its weight."""

    @classmethod
    def of(cls, centroids: HostArray, fitter: Fitter) -> "Sums":
        return cls(fitter.sums(centroids))

    @classmethod
    def combined(cls, parts: list["Sums"]) -> "Sums":
        return cls(_added(tuple(each.totals for each in parts)))

    def means(self, is_spherical: bool) -> tuple[HostArray, HostArray]:
        """Which clusters have a mean, and their means."""
        has_weight = self.totals[:, -1] > 0
        means = self.totals[:, :-1] / np.where(has_weight, self.totals[:, -1], 1)[:, None]
        has_mean = np.count_nonzero(means, axis=1) > 0 if is_spherical else has_weight
        return has_mean, directions(means[has_mean]) if is_spherical else means[has_mean]


class Survey(NamedTuple):
    counts: HostArray
    inertia: float

    @classmethod
    def of(cls, centroids: HostArray, fitter: Fitter) -> "Survey":
        return cls(*fitter.survey(centroids))

    @classmethod
    def combined(cls, parts: list["Survey"]) -> "Survey":
        counts, inertias = zip(*parts, strict=True)
        return cls(_added(counts), sum(inertias))


def _added(arrays: tuple[HostArray, ...]) -> HostArray:
    total: HostArray = np.sum(arrays, axis=0)
    return total
