"""Picks centroids from rows that no one machine has.

For k-means++, each block is summarized by the means of the clusters of its own k-means++ seeds,
with their weights. Summaries are joined and summarized again, until one is left. So it takes one
round over the cluster, whatever the number of centroids.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpucoop.ops.distributed.partials import Sums, on_block
from gpucoop.ops.distributed.rows import Rows
from gpucoop.ops.kmeans.fitting import Fitter, Settings
from gpucoop.ops.kmeans.refilling import HostArray


class _Summary(NamedTuple):
    means: HostArray
    weights: HostArray


def spread_seeds(
    rows: Rows, settings: Settings, count: int, random: np.random.RandomState
) -> HostArray:
    """Up to `count` centroids; fewer if there are no more distinct rows."""

    def summarize() -> Callable[..., _Summary]:
        return partial(on_block, settings, partial(_summary, settings, count, _seed(random)))

    work = {number: summarize() for number, weighty in rows.weighty.items() if weighty}
    means: HostArray = rows.reduced(work, partial(_merged, summarize())).means
    return means


def random_seeds(
    rows: Rows, settings: Settings, count: int, random: np.random.RandomState
) -> HostArray:
    """Rows with weight, each as likely as any other: `count` of them, if there are so many."""
    numbers, stops = list(rows.weighty), np.cumsum(list(rows.weighty.values()))
    # Unlike a RandomState, a Generator draws a few of many without a permutation of all.
    drawn = np.random.default_rng(_seed(random)).choice(stops[-1], min(count, stops[-1]), False)
    blocks, shares = np.unique(np.searchsorted(stops, drawn, "right"), return_counts=True)
    work = {
        numbers[block]: partial(on_block, settings, partial(_drawn, int(share), _seed(random)))
        for block, share in zip(blocks, shares, strict=True)
    }
    seeds: HostArray = rows.reduced(work, np.concatenate)
    return seeds


def _drawn(count: int, seed: int, fitter: Fitter) -> HostArray:
    return fitter.seeds(count, "random", np.random.RandomState(seed))


def _summary(settings: Settings, wanted: int, seed: int, fitter: Fitter) -> _Summary:
    seeds = fitter.seeds(min(wanted, fitter.rows), "k-means++", np.random.RandomState(seed))
    sums = Sums.of(seeds, fitter)
    has_mean, means = sums.means(settings.is_spherical)
    return _Summary(means, sums.totals[has_mean, -1])


def _merged(summarize: Callable[..., _Summary], parts: list[_Summary]) -> _Summary:
    both = _Summary(*map(np.concatenate, zip(*parts, strict=True)))
    return both if len(parts) == 1 or not len(both.means) else summarize(*both)


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**32, dtype=np.uint32))
