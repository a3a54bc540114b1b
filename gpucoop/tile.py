"""Tiles: small matrices that a group of warps holds, multiplies and reduces together."""

from gpucoop.builder.tiles.accesses import full, indices, load, store
from gpucoop.builder.tiles.arithmetic import Minima, enqueue, map, matmul, minima, reduce
from gpucoop.builder.tiles.values import Tile

__all__ = [
    "Minima",
    "Tile",
    "enqueue",
    "full",
    "indices",
    "load",
    "map",
    "matmul",
    "minima",
    "reduce",
    "store",
]
