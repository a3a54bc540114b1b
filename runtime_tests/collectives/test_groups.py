"""Ranks, counts, membership and barriers."""

import numpy as np
import pytest
from groups import GROUPS

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("name", GROUPS)
def test_rank_count_and_membership(name):
    shape = GROUPS[name]

    @gp.kernel(cluster=shape.cluster)
    def describe(out):
        group = shape.make()
        if group.is_member():
            out[coop.this_grid().rank()] = group.count() * 10000 + group.rank()

    out, expected = np.full((2, shape.threads), -1)
    describe[2 * shape.cluster, shape.block](out)
    expected[shape.members()] = shape.size * 10000 + np.arange(shape.size)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("name", GROUPS)
def test_sync_orders_the_members_while_siblings_diverge(name, each_order):
    shape = GROUPS[name]

    @gp.kernel(cluster=shape.cluster)
    def rotate(x, rounds):
        group, thread = shape.make(), coop.this_grid().rank()
        neighbour = thread - group.rank() + (group.rank() + 1) % group.count()
        for _ in range(rounds[thread]):
            value = x[neighbour] if group.is_member() else x[thread]
            group.sync()
            x[thread] = value
            group.sync_aligned()

    rounds, expected = np.full(shape.threads, 2), np.arange(shape.threads)
    for number, members in enumerate(shape.members()):
        rounds[members] = number % 4 + 1
        expected[members] = np.roll(members, -(number % 4 + 1))
    for _ in each_order():
        rotate[2 * shape.cluster, shape.block](x := np.arange(shape.threads), rounds)
        np.testing.assert_array_equal(x, expected)


def test_levels_below_and_above():
    @gp.kernel(cluster=(2, 2))
    def describe(out):
        warp, block, cluster, grid = (
            coop.this_warp(),
            coop.this_block(),
            coop.this_cluster(),
            coop.this_grid(),
        )
        queries = [
            (block, "warp"),
            (warp, "block"),
            (warp.group_by(8), "warp"),
            (block.group_by(2), "warp"),
            (block.group_by(2), "block"),
            (cluster, "block"),
            (block, "grid"),
            (cluster, "grid"),
            (grid, "warp"),
            (warp, "gpu_thread"),
        ]
        for row, (group, level) in enumerate(queries):
            place = (gp.block_idx.y, gp.block_idx.x, block.rank(), row, 0)
            out.store(place, [group.rank(level), group.count_as(gp.uint16, level)])

    describe[(4, 6), 128](out := np.zeros((6, 4, 128, 10, 2), int))
    for y, x, thread in np.ndindex(6, 4, 128):
        warp, block = thread // 32, y * 4 + x
        assert out[y, x, thread].tolist() == [
            [warp, 4],
            [warp, 4],
            [thread % 32 // 8, 4],
            [warp % 2, 2],
            [warp // 2, 2],
            [y % 2 * 2 + x % 2, 4],
            [block, 24],
            [y // 2 * 2 + x // 2, 6],
            [block * 4 + warp, 96],
            [thread % 32, 32],
        ]
