"""Groups of threads, and the collectives that their members call together."""

from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.accesses import load, store
from gpucoop.builder.coop.groups import (
    Group,
    this_block,
    this_cluster,
    this_grid,
    this_thread,
    this_warp,
)
from gpucoop.builder.coop.moves import exchange, shuffle
from gpucoop.builder.coop.reduce import reduce, sum
from gpucoop.builder.coop.rings import Ring
from gpucoop.builder.coop.scan import exclusive_scan, exclusive_sum, inclusive_scan, inclusive_sum

__all__ = [
    "Group",
    "Ring",
    "ThreadData",
    "exchange",
    "exclusive_scan",
    "exclusive_sum",
    "inclusive_scan",
    "inclusive_sum",
    "load",
    "reduce",
    "shuffle",
    "store",
    "sum",
    "this_block",
    "this_cluster",
    "this_grid",
    "this_thread",
    "this_warp",
]
