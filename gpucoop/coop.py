"""Groups of threads, and the collectives that their members call together."""

from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.accesses import load, store
from gpucoop.builder.coop.counts import histogram, run_length_decode, run_length_decode_into
from gpucoop.builder.coop.groups import (
    Group,
    this_block,
    this_cluster,
    this_grid,
    this_thread,
    this_warp,
)
from gpucoop.builder.coop.keys import sort_key
from gpucoop.builder.coop.moves import exchange, shuffle
from gpucoop.builder.coop.neighbors import adjacent_difference, discontinuity
from gpucoop.builder.coop.reduce import reduce, reduce_batched, sum
from gpucoop.builder.coop.rings import Ring
from gpucoop.builder.coop.scan import exclusive_scan, exclusive_sum, inclusive_scan, inclusive_sum
from gpucoop.builder.coop.sorts import (
    merge_sort_keys,
    merge_sort_pairs,
    radix_rank_keys,
    radix_sort_keys,
    radix_sort_pairs,
    topk_max_keys,
    topk_max_pairs,
    topk_min_keys,
    topk_min_pairs,
)
from gpucoop.builder.coop.votes import all, any, ballot, match

__all__ = [
    "Group",
    "Ring",
    "ThreadData",
    "adjacent_difference",
    "all",
    "any",
    "ballot",
    "discontinuity",
    "exchange",
    "exclusive_scan",
    "exclusive_sum",
    "histogram",
    "inclusive_scan",
    "inclusive_sum",
    "load",
    "match",
    "merge_sort_keys",
    "merge_sort_pairs",
    "radix_rank_keys",
    "radix_sort_keys",
    "radix_sort_pairs",
    "reduce",
    "reduce_batched",
    "run_length_decode",
    "run_length_decode_into",
    "shuffle",
    "sort_key",
    "store",
    "sum",
    "this_block",
    "this_cluster",
    "this_grid",
    "this_thread",
    "this_warp",
    "topk_max_keys",
    "topk_max_pairs",
    "topk_min_keys",
    "topk_min_pairs",
]
