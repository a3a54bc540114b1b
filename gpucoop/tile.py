"""Tiles: small matrices that a group of warps holds, multiplies and reduces together."""

from gpucoop.builder.tiles.accesses import atomic_add, full, indices, load, store
from gpucoop.builder.tiles.arithmetic import Minima, enqueue, map, matmul, minima, reduce, where
from gpucoop.builder.tiles.values import Tile

__all__ = [
    "Minima",
    "Tile",
    "atomic_add",
    "enqueue",
    "full",
    "indices",
    "load",
    "map",
    "matmul",
    "minima",
    "reduce",
    "store",
    "where",
]
