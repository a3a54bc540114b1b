"""Races in global memory, within a block and between blocks."""

from contextlib import nullcontext

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import atomic, coop

pytestmark = pytest.mark.usefixtures("simulator")


def races_unless(is_right, message="data race"):
    return nullcontext() if is_right else pytest.raises(gp.DeviceError, match=message)


@gp.kernel
def copy(x, out, places):
    i = coop.this_grid().rank()
    out[places[i]] = x[i]


@pytest.mark.parametrize(("other", "lacking"), [(9, "no barrier"), (999, "no release and acquire")])
def test_two_stores_race_unless_they_are_of_one_value(other, lacking):
    x, out, places = np.arange(1024.0), np.zeros(1024), np.arange(1024)
    places[other] = 5
    with pytest.raises(
        gp.DeviceError, match=f"offset 5 of a global array, with {lacking}"
    ) as caught:
        copy[32, 32](x, out, places)
    assert f"thread ({other % 32}, 0, 0) of block ({other // 32}, 0, 0) writes" in str(caught.value)
    assert "out[places[i]] = x[i]" in str(caught.value)
    x[other] = 5
    copy[32, 32](x, out, places)
    assert out[5] == 5


def test_arguments_that_overlap():
    x = np.arange(65.0)
    copy[2, 32](x, x, np.arange(64))
    with pytest.raises(gp.DeviceError, match="data race"):
        copy[2, 32](x[1:], x, np.arange(64))


@pytest.mark.parametrize("device", ["sim"], indirect=True)
def test_every_block_may_write_the_same_table_and_read_it(each_order):
    @gp.kernel
    def reverse(table, out, syncs):
        block = coop.this_block()
        table[block.rank()] = block.rank()
        if syncs:
            block.sync()
        out[gp.block_idx.x, block.rank()] = table[63 - block.rank()]

    for _ in each_order():
        reverse[3, 64](np.ones(64), out := np.zeros((3, 64)), True)
        assert (out == np.arange(64)[::-1]).all()
        with pytest.raises(gp.DeviceError, match="no barrier"):
            reverse[3, 64](np.ones(64), out, False)


@gp.kernel
def relay(data, flags, fault):
    """Each block waits for the one before it, and all its threads add one to what that wrote."""
    block, own, rank = coop.this_block(), gp.block_idx.x, gp.thread_idx.x
    if rank == 0 and own:
        if fault == 1:
            while not atomic.load(flags, own - 1):
                gp.sleep(100)
        else:
            while not atomic.load(flags, own - 1, order="acquire"):
                pass
    if fault != 2:
        block.sync()
    data[own + 1, rank] = data[own, 63 - rank] + 1
    if fault != 3:
        block.sync()
    if rank == 0 and fault == 4:
        atomic.store(flags, own, 1)
    elif rank == 0 and fault == 5:
        atomic.store(flags, own, 1, order="release", scope="block")
    elif rank == 0:
        atomic.store(flags, own, 1, order="release")
    if fault == 6:
        data[own + 1, rank] += 1


@pytest.mark.parametrize("fault", range(7))
@pytest.mark.parametrize("seed", "012")
def test_a_flag_needs_release_acquire_and_the_barriers_beside_them(monkeypatch, fault, seed):
    monkeypatch.setenv("GPUCOOP_SEED", seed)
    with races_unless(fault == 0):
        relay[9, 64](data := np.zeros((10, 64)), np.zeros(9, np.int32), fault)
        assert (data[9] == 9).all()


def test_the_last_block_may_read_all_that_was_fenced():
    @gp.kernel
    def total(parts, count, out, fences):
        block, is_last = coop.this_block(), False
        parts[gp.block_idx.x, block.rank()] = block.rank()
        if fences & 1:
            atomic.fence()
        block.sync()
        if block.rank() == 0:
            is_last = atomic.add(count, (), 1) == gp.grid_dim.x - 1
            if fences & 2:
                atomic.fence()
        if coop.any(block, is_last):
            block.sync()
            for row in parts:
                out[block.rank()] += row[63 - block.rank()]
            count[()] = 0

    for fences in range(4):
        with races_unless(fences == 3, "a fence or an order= on both sides"):
            total[20, 64](np.zeros((20, 64)), np.zeros((), int), out := np.zeros(64), fences)
            assert (out == 20 * np.arange(64)[::-1]).all()


def test_a_barrier_of_the_grid_orders_its_blocks():
    @gp.kernel
    def reverse(x, syncs):
        grid = coop.this_grid()
        for step in range(2):
            own = x[grid.count() - 1 - grid.rank()]
            if syncs >> step & 1:
                grid.sync()
            x[grid.rank()] = own + 1
            grid.sync()

    for syncs in 3, 1:
        with races_unless(syncs == 3):
            reverse[3, 32](x := np.arange(96), syncs)
            assert (x == np.arange(96) + 2).all()


def test_a_lock_between_blocks():
    @gp.kernel
    def count(lock, total, scope: gp.Const):
        while atomic.compare_exchange(lock, (), 0, 1, order="acquire", scope=scope):
            pass
        total[()] += 1
        atomic.store(lock, (), 0, order="release", scope=scope)

    for scope in "device", "block":
        with races_unless(scope == "device"):
            count[6, 8](np.zeros((), np.int32), total := np.zeros(()), scope)
            assert total == 48


@pytest.mark.parametrize("device", ["sim"], indirect=True)
def test_a_store_of_another_value_races_with_all_that_stored_the_same(each_order):
    @gp.kernel
    def overwrite(flag):
        flag[()] = 1
        coop.this_block().sync()
        if gp.block_idx.x == 1 and gp.thread_idx.x == 0:
            flag[()] = 2

    for _ in each_order():
        with pytest.raises(gp.DeviceError, match="no release and acquire"):
            overwrite[2, 128](np.zeros(()))


def test_a_plain_read_beside_atomics():
    @gp.kernel
    def increment(count):
        seen = count[()]
        atomic.compare_exchange(count, (), seen, seen + 1)

    with pytest.raises(gp.DeviceError, match=r"read it with gp\.atomic\.load"):
        increment[1, 32](np.zeros((), np.int32))
