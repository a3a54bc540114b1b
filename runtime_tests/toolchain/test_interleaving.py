"""Blocks that talk to each other take turns, and a wait that cannot end is reported."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import atomic, coop

pytestmark = pytest.mark.usefixtures("simulator")


@gp.kernel
def take_tickets(count, tickets):
    for turn in range(4):
        tickets[gp.block_idx.x, turn] = atomic.add(count, (), 1)


def tickets_of(monkeypatch, **settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"GPUCOOP_{name}", value)
    take_tickets[12, 1](np.zeros((), int), tickets := np.zeros((12, 4), int))
    assert sorted(tickets.flat) == list(range(48))
    return tickets


def test_the_order_follows_the_seed(monkeypatch):
    first, again, other = (tickets_of(monkeypatch, SEED=seed) for seed in "112")
    assert (first == again).all() and (first != other).any() and (np.diff(first) > 1).any()
    assert first[0, 0] < first[-1, 0]
    backwards = tickets_of(monkeypatch, BLOCK_ORDER="descending")
    assert backwards[0, 0] > backwards[-1, 0]
    with pytest.raises(ValueError, match="GPUCOOP_SEED is a whole number; got 'x'"):
        tickets_of(monkeypatch, SEED="x")


@gp.kernel
def meet(count, expected):
    if gp.thread_idx.x == 0:
        atomic.add(count, (), 1)
        tries, pause = 0, 8
        while atomic.load(count, ()) < expected:
            gp.sleep(pause)
            tries, pause = tries + 1, 2 * pause
    coop.this_block().sync()


@pytest.mark.exhaustive
def test_as_many_blocks_are_resident_as_on_a_gpu():
    meet[50, 32](count := np.zeros((), np.int32), 50)
    assert count == 50
    most = meet.resident_blocks(count, 0, block=1024)
    with pytest.raises(gp.DeviceError, match=r"(?s)deadlock.*3 other blocks cannot start until"):
        meet[most + 3, 1024](np.zeros((), np.int32), most + 3)


def test_a_report_has_the_loop_and_the_threads():
    with pytest.raises(gp.DeviceError, match="a change that no running thread will make") as caught:
        meet[2, 64](np.zeros((), np.int32), 3)
    text = str(caught.value)
    assert "while atomic.load(count, ()) < expected" in text
    assert "block (1, 0, 0), thread 0: waiting here" in text
    assert "block (1, 0, 0), threads 1..63: waiting at the barrier" in text


@pytest.mark.parametrize("group", [coop.this_block, coop.this_warp])
@pytest.mark.sampled(2)
def test_a_group_that_polls_together(group):
    @gp.kernel
    def wait(flags):
        while True:
            if coop.all(group(), atomic.load(flags, gp.thread_idx.x)):
                break

    wait[1, 64](flags := np.ones(64, np.int32))
    flags[40] = 0
    with pytest.raises(gp.DeviceError, match=r"(?s)deadlock: this loop.*while True"):
        wait[1, 64](flags)


def test_a_wait_that_gives_up_is_no_deadlock(monkeypatch):
    monkeypatch.setattr("gpucoop.backend.simulator.launches._PATIENCE", 30_000)

    @gp.kernel
    def wait(flag, out):
        tries = 0
        while not coop.any(coop.this_block(), atomic.load(flag, ()) or tries == 3000):
            tries += 1
        out[()] = tries

    wait[1, 64](np.zeros((), np.int32), out := np.zeros(()))
    assert out == 3000


@gp.kernel
def lock_with_its_owner(flags):
    while atomic.exchange(flags, 0, gp.block_idx.x + 1) != 0:
        pass


@gp.kernel
def semaphore(flags):
    while atomic.add(flags, 0, 1) != 0:
        atomic.add(flags, 0, -1)


@gp.kernel
def flags_in_turn(flags):
    i = 0
    while atomic.load(flags, i) == 0:
        i = (i + 1) % len(flags)


@pytest.mark.parametrize("kernel", [lock_with_its_owner, semaphore, flags_in_turn])
@pytest.mark.sampled(3)
def test_a_wait_whose_rounds_differ(kernel):
    with pytest.raises(gp.DeviceError, match="no running thread will make"):
        kernel[4, 32](np.zeros(37, np.int32))


@pytest.mark.parametrize(
    ("dtype", "first"), [(np.int32, -5), (np.float32, -5), (np.uint32, 2**31 - 5)]
)
@pytest.mark.exhaustive
def test_a_counter_that_passes_the_end_of_its_bits_is_no_wait(dtype, first):
    @gp.kernel
    def count_up(count, last):
        while atomic.add(count, (), 1) < last:
            pass

    count_up[1, 1](count := np.array(first, dtype), first + 5_000_000)
    assert count == first + 5_000_001
