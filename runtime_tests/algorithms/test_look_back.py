"""The nodes that a tile fetches, in rows far longer than the simulator could scan."""

import numpy as np

import gpucoop as gp
from gpucoop.algorithms import lookback

TILES = 2**25


@gp.kernel
def list_nodes(numbers, nodes):
    rank, tile = gp.int32(gp.thread_idx.x), numbers[gp.block_idx.x]
    node, count = lookback._node_before(tile, gp.int32(TILES), rank)
    nodes[gp.block_idx.x, rank] = node if rank < count else -1


def tiles_under(node):
    span = 1
    while node >= TILES // span:
        node, span = node - TILES // span, span * 32
    return node * span, (node + 1) * span


def test_they_hold_each_earlier_tile_once_and_in_order(device):
    edges = [32**level + past for level in range(1, 5) for past in (-1, 0, 95, 96, 127, 128)]
    numbers = np.int32([1, *edges, TILES - 1, *np.random.default_rng(0).integers(1, TILES, 30)])
    list_nodes[len(numbers), 256](numbers, nodes := np.empty((len(numbers), 256), np.int32))
    for number, row in zip(numbers, nodes, strict=True):
        starts, ends = zip(*map(tiles_under, row[row >= 0].tolist()), strict=True)
        assert (*starts, number) == (0, *ends)
