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

__all__ = [
    "Group",
    "ThreadData",
    "reduce",
    "sum",
    "this_block",
    "this_cluster",
    "this_grid",
    "this_thread",
    "this_warp",
]
