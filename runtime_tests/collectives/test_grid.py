"""Reduce and sync over the whole launch."""

import math
from functools import reduce

import numpy as np
import pytest
from support import compose, random_bits

import gpucoop as gp
from gpucoop import coop


def composition(a, b):
    pairs = zip(a.tolist(), b.tolist(), strict=True)
    return reduce(lambda *two: tuple(n % 2**32 for n in compose(*two)), pairs)


@gp.kernel
def totals(x, out):
    grid = coop.this_grid()
    out[grid.rank()] = coop.sum(grid, x[grid.rank()])


@pytest.mark.parametrize(
    ("grid", "block"), [((1,), (1,)), ((3, 2, 2), (7, 5)), ((70,), (32,)), ((5,), (256,))]
)
def test_every_thread_gets_the_same_bits(grid, block, each_order):
    x = np.random.default_rng(0).normal(size=math.prod(grid + block)).astype(np.float32)
    found = []
    for _ in each_order():
        totals[grid, block](x, out := np.full_like(x, np.nan))
        found += out.tolist()
    assert len(set(found)) == 1
    assert found[0] == pytest.approx(math.fsum(x), abs=1e-6 * math.fsum(abs(x)))


@pytest.mark.parametrize("broadcast", [True, False])
def test_a_callback_sees_a_prefix_in_order(broadcast, each_order):
    @gp.kernel
    def composed(a, b, count, out):
        grid = coop.this_grid()
        maps = a.load(2 * grid.rank(), 2), b.load(2 * grid.rank(), 2)
        total = coop.reduce(grid, maps, compose, valid_items=count, broadcast=broadcast)
        if grid.rank() == (grid.count() - 1 if broadcast else 0):
            out[0], out[1] = total

    a, b, out = random_bits("u4", 400) | 1, random_bits("u4", 400, 1), np.zeros(2, "u4")
    for _ in each_order():
        for count in (1, 11, 60, 399, 400):
            composed[40, 5](a, b, count, out)
            assert tuple(out) == composition(a[:count], b[:count])
    with pytest.raises(gp.DeviceError, match=r"valid_items must lie in 1\.\.400; got 401"):
        composed[40, 5](a, b, 401, out)


@pytest.mark.parametrize("cluster", [1, 2])
def test_rounds_do_not_meet_in_the_workspace(cluster, each_order):
    @gp.kernel(cluster=cluster)
    def rounds(out):
        grid = coop.this_grid()
        for i in range(len(out)):
            own = coop.sum(coop.this_cluster(), grid.rank() + i)
            out[i, grid.rank()] = coop.reduce(grid, own, "max")

    threads = 6 * 40
    wanted = sum(range(threads - 40 * cluster, threads)) + 40 * cluster * np.arange(9)
    for _ in each_order():
        rounds[6, 40](out := np.zeros((9, threads), np.int64))
        np.testing.assert_array_equal(out, np.broadcast_to(wanted[:, None], out.shape))


def test_sync_shows_what_other_blocks_wrote(each_order):
    @gp.kernel
    def rotate(x, times):
        grid = coop.this_grid()
        for _ in range(times):
            taken = x[(grid.rank() + 65) % grid.count()]
            grid.sync()
            x[grid.rank()] = taken
            grid.sync()

    for _ in each_order():
        rotate[7, 64](x := np.arange(7 * 64), 5)
        np.testing.assert_array_equal(x, np.roll(np.arange(7 * 64), -5 * 65))


def test_the_largest_grid_runs_and_a_larger_is_refused(device):
    x, out = np.ones(1, np.int32), np.zeros(1, np.int32)
    most = totals.resident_blocks(x, out, block=1024)
    x, out = np.ones((most + 1) * 1024, np.int32), np.zeros((most + 1) * 1024, np.int32)
    for grid in (most + 1, (2**31 - 1, 65535)):
        with pytest.raises(ValueError, match=f"must be resident, and this device holds {most};"):
            totals[grid, 1024](x, out)
    totals[0, 1024](x, out)
    assert not out.any()
    totals[most, 1024](x, out)
    assert (out[:-1024] == most * 1024).all()


def test_a_block_that_stays_away_is_a_deadlock(simulator):
    @gp.kernel
    def leaves():
        if gp.block_idx.x != 17:
            coop.this_grid().sync()

    with pytest.raises(
        gp.DeviceError, match=r"(?s)block \(17, 0, 0\), threads 0..3: returned.*12 more"
    ):
        leaves[20, 4]()


def test_in_text_with_a_grid_of_constants(run_on):
    program = """kernel.func @k(%x: memref<?xi32>, %out: memref<i32>) block [8, 1, 1] {
      %grid = coop.this_grid : !coop.group<grid>
      %i = coop.rank %grid : !coop.group<grid>
      %own = memref.load %x[%i] : memref<?xi32>
      %least = coop.reduce min %grid, %own : !coop.group<grid>, i32
      memref.store %least, %out[] : memref<i32>
      kernel.return
    }
    func.func @main(%x: memref<?xi32>) -> (memref<i32>, memref<i32>) {
      %a = host.alloc : memref<i32>
      %b = host.alloc : memref<i32>
      host.launch @k grid [2, 1, 1] (%x, %a) : memref<?xi32>, memref<i32>
      host.launch @k grid [4, 3, 1] (%x, %b) : memref<?xi32>, memref<i32>
      func.return %a, %b : memref<i32>, memref<i32>
    }"""
    x = random_bits("i4", 96)
    assert run_on(program, x) == [x[:16].min(), x.min()]
