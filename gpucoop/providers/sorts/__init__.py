"""The providers of sorts, ranks and top-k."""

from collections.abc import Sequence
from typing import Any

from gpucoop.dialects.coop.sorts import KeyedOp, MergeSortOp, RadixRankOp, RadixSortOp
from gpucoop.providers.provider import Provider
from gpucoop.providers.sorts.merge import MergePath
from gpucoop.providers.sorts.radix import SortByCounters, SortByMatch
from gpucoop.providers.sorts.ranks import Counters, Match
from gpucoop.providers.sorts.topk import RadixSelect

_FEWEST_ITEMS_FOR_MATCH = 512
"""A pass of 8 bits scans 256 counters for each warp, which a small tile does not repay."""


def by_preference(op: KeyedOp | RadixRankOp) -> Sequence[Provider[Any]]:
    if isinstance(op, RadixRankOp):
        return [Counters(), Match()]
    if isinstance(op, RadixSortOp):
        is_large = op.group_type.size * op.items_per_thread >= _FEWEST_ITEMS_FOR_MATCH
        return [SortByMatch(), SortByCounters()][:: 1 if is_large else -1]
    return [MergePath()] if isinstance(op, MergeSortOp) else [RadixSelect()]
