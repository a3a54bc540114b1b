"""What a worker makes of a block during a fit, and how such results combine.

Each is the size of the centroids, however long the block. The kernels are those of one machine.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpucoop.ops.distributed.blocks import as_rows, taking_turns
from gpucoop.ops.kmeans.fitting import Fitter, HostArray, Settings, fitter_of


def on_block(settings: Settings, work: Callable[[Fitter], Any], block: Any, weights: Any) -> Any:
    with taking_turns(), fitter_of(as_rows(block), weights, settings) as fitter:
        return work(fitter)


def without_weights(task: Callable[[Any, Any], Any], block: Any, weights: Any) -> Any:
    return task(block, None)


class Sums(NamedTuple):
    totals: HostArray
    """(k, features + 1): each cluster's weighted sum of rows, and then its weight."""
    fingerprint: int
    """A fingerprint of the labels."""

    @classmethod
    def of(cls, centroids: HostArray, fitter: Fitter) -> "Sums":
        return cls(*fitter.sums(centroids))

    @classmethod
    def combined(cls, parts: list["Sums"]) -> "Sums":
        totals, fingerprints = zip(*parts, strict=True)
        return cls(_added(totals), hash(fingerprints))

    @property
    def weights(self) -> HostArray:
        return self.totals[:, -1]

    @property
    def means(self) -> HostArray:
        """The means of the clusters that have weight."""
        weighty = self.totals[self.weights > 0]
        means: HostArray = weighty[:, :-1] / weighty[:, -1:]
        return means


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
