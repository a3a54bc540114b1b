"""The groups that the tests run on, each with an independent account of who belongs to it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpucoop import coop


class Shape(NamedTuple):
    make: Callable
    size: int
    block: tuple[int, ...]
    parent: int | None = None
    """The threads that a mapping is cut from."""
    cluster: int = 1

    @property
    def threads(self):
        """Of a launch of two clusters."""
        return 2 * self.cluster * math.prod(self.block)

    def members(self):
        """A row of grid ranks for each group."""
        parent = self.parent or self.size
        ranks = np.arange(self.threads).reshape(-1, parent)
        return ranks[:, : parent - parent % self.size].reshape(-1, self.size)


def lanes(count):
    return Shape(lambda: coop.this_warp().group_by(count, 32 % count == 0), count, (64,), 32)


def warps(count, of):
    def make():
        return coop.this_block().group_by(count, exhaustive=of % count == 0)

    return Shape(make, 32 * count, (32 * of,), 32 * of)


def block(*shape):
    return Shape(coop.this_block, math.prod(shape), shape)


def cluster(blocks, threads):
    return Shape(coop.this_cluster, blocks * threads, (threads,), cluster=blocks)


GROUPS = {
    "thread": Shape(coop.this_thread, 1, (5,)),
    "warp": Shape(coop.this_warp, 32, (16, 4)),
    **{f"lanes{count}": lanes(count) for count in (1, 3, 7, 8, 16, 21, 32)},
    **{f"block{count}": block(count) for count in (1, 20, 32, 33, 48, 256, 1000, 1024)},
    "block7x5x3": block(7, 5, 3),
    "warps1of3": warps(1, 3),
    "warps2of4": warps(2, 4),
    "warps3of7": warps(3, 7),
    "warps4of4": warps(4, 4),
    "warps2of32": warps(2, 32),  # One group more than there are named barriers.
    "cluster1x64": cluster(1, 64),
    "cluster3x40": cluster(3, 40),
    "cluster8x5": cluster(8, 5),
    "cluster2x256": cluster(2, 256),
}
WITHIN_A_BLOCK = [
    "warps3of7", "block48", "lanes7", "warp", "block256", "lanes8", "block7x5x3", "thread",
    "block20", "warps2of4", "block1000", "lanes21", "warps2of32", "block33",
]  # fmt: skip


def counts_for(shape, items):
    """A `valid_items` for each thread, the same within a group. Most tiles are partial."""
    counts, members, size = np.ones(shape.threads, np.int32), shape.members(), shape.size * items
    chosen = np.resize([size - size // 3, size, 1, 0, size - 1], len(members))
    counts[members] = chosen[:, None]
    return counts
