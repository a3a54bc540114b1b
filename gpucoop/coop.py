"""Groups of threads, and the collectives that their members call together."""

from gpucoop.builder.arrays import ThreadData
from gpucoop.builder.coop.groups import (
    Group,
    this_block,
    this_cluster,
    this_grid,
    this_thread,
    this_warp,
)
from gpucoop.builder.coop.reduce import reduce, sum
from gpucoop.builder.coop.rings import Ring

__all__ = [
    "Group",
    "Ring",
    "ThreadData",
    "reduce",
    "sum",
    "this_block",
    "this_cluster",
    "this_grid",
    "this_thread",
    "this_warp",
]
