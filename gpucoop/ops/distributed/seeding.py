"""Picks centroids from rows that no one machine has.

For k-means++, each block is summarized by the means of the clusters of its own k-means++ seeds,
with their weights. Summaries are joined and summarized again, until one is left. So it takes one
round over the cluster, whatever the number of centroids.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpucoop.ops.distributed.partials import Sums, on_block
from gpucoop.ops.distributed.rows import Rows
from gpucoop.ops.kmeans.fitting import Fitter, HostArray, Settings


class _Summary(NamedTuple):
    means: HostArray
    weights: HostArray


class _Request(NamedTuple):
    wanted: int
    given: HostArray
    """The centroids that there are already."""
    seed: int


def spread_seeds(
    rows: Rows, settings: Settings, count: int, given: HostArray, random: np.random.RandomState
) -> HostArray:
    """Up to `count` more centroids; fewer if there are no more distinct rows."""
    requests = {
        number: _Request(count, given, _seed(random)) for number, n in rows.weighty.items() if n
    }
    work = {
        number: partial(on_block, settings, partial(_summary, request))
        for number, request in requests.items()
    }
    summary = rows.reduced(work, partial(_merged, settings, _Request(count, given, _seed(random))))
    means: HostArray = summary.means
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


def _summary(request: _Request, fitter: Fitter) -> _Summary:
    given, random = request.given, np.random.RandomState(request.seed)
    count = min(request.wanted, fitter.rows)
    if len(given):
        new = fitter.further_seeds(given, count, random)
    else:
        new = fitter.seeds(count, "k-means++", random)
    totals, fingerprint = fitter.sums(np.concatenate([given, new]))
    own = Sums(totals[len(given) :], fingerprint)
    return _Summary(own.means, own.weights[own.weights > 0])


def _merged(settings: Settings, request: _Request, parts: list[_Summary]) -> _Summary:
    both = _Summary(*map(np.concatenate, zip(*parts, strict=True)))
    if len(parts) == 1 or not len(both.means):
        return both
    summary: _Summary = on_block(settings, partial(_summary, request), *both)
    return summary


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**32, dtype=np.uint32))
