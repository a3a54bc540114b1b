"""The race checker reports what it should, and only that."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop, tile
from gpucoop.builder import instructions

pytestmark = pytest.mark.usefixtures("simulator")


@pytest.fixture(params=["ascending", "descending"])
def order(request, monkeypatch):
    monkeypatch.setenv("GPUCOOP_THREAD_ORDER", request.param)


@gp.kernel
def hand_over(out, writer, reader, group: gp.Const):
    cell, rank = gp.shared_array(1, gp.int32), coop.this_block().rank()
    if rank == 0:
        cell[0] = 0
    coop.this_block().sync()
    if rank == writer:
        cell[0] = 7
    if group is not None:
        group().sync()
    if rank == reader:
        out[0] = cell[0]


def test_a_report_has_both_lines_and_both_threads(order):
    with pytest.raises(gp.DeviceError, match=r"data race on element \[0\] of the shared") as caught:
        hand_over[1, 64](np.zeros(1), 3, 40, None)
    text = str(caught.value)
    assert re.search(r"thread \(3, 0, 0\) of block \(0, 0, 0\) writes it.*\n +cell\[0\] = 7", text)
    assert re.search(r"thread \(40, 0, 0\) of .* reads it.*\n +out\[0\] = cell\[0\]", text)
    assert len(set(re.findall(r"test_races\.py:(\d+)", text))) == 3


@pytest.mark.parametrize(
    ("swizzled", "place"), [(False, r"element \[5, 7\] of the shared array"), (True, r"byte \d+")]
)
def test_a_report_names_the_element_of_the_whole_array(swizzled, place):
    @gp.kernel
    def collide():
        gp.shared_array(3, gp.int8)[gp.thread_idx.x] = 1
        cells = gp.shared_array((8, 32), gp.float32, swizzled=swizzled)
        if swizzled:
            cells[5, 7] = gp.thread_idx.x
        else:
            cells[2:, 1::2][3, 3] = gp.thread_idx.x

    with pytest.raises(gp.DeviceError, match=f"data race on {place}"):
        collide[1, 2]()


@pytest.mark.parametrize("holder", [0, 1, 2])
def test_a_report_names_the_block_of_the_cluster_that_holds_the_element(order, holder):
    @gp.kernel(cluster=3)
    def collide(holder):
        cells = instructions.peer(gp.shared_array(4, gp.int32), holder)
        coop.this_cluster().sync()
        if gp.block_idx.x >= 4:
            cells[2] = coop.this_cluster().rank()

    place = rf"element \[2\] of the shared array from \S+ in block \({3 + holder}, 0, 0\),"
    with pytest.raises(gp.DeviceError, match=f"data race on {place}"):
        collide[6, 1](holder)


@pytest.mark.parametrize(
    ("size", "group"),
    [
        (8, lambda: coop.this_warp().group_by(8)),
        (32, coop.this_warp),
        (64, lambda: coop.this_block().group_by(2)),
        (128, coop.this_block),
    ],
)
def test_a_barrier_orders_its_own_members_only(order, size, group):
    threads = [0, 7, 8, 31, 32, 63, 64, 127]
    for writer in threads:
        for reader in threads:
            if writer // size == reader // size:
                hand_over[1, 128](out := np.zeros(1), writer, reader, group)
                assert out[0] == 7
            else:
                with pytest.raises(gp.DeviceError, match="data race"):
                    hand_over[1, 128](np.zeros(1), writer, reader, group)


@pytest.mark.parametrize("is_linked", [True, False])
def test_order_passes_along_a_chain_of_barriers(order, is_linked):
    @gp.kernel
    def relay(out):
        block, cell = coop.this_block(), gp.shared_array(1, gp.int32)
        if block.rank() == 0:
            cell[0] = 0
        block.sync()
        if block.rank() == 0:
            cell[0] = 7
        block.group_by(2).sync()  # Warp 0 tells warp 1,
        if is_linked:
            block.group_by(3).sync()  # which tells warp 2,
        block.group_by(2).sync()  # which tells warp 3.
        if block.rank() == 96:
            out[0] = cell[0]

    if is_linked:
        relay[1, 192](out := np.zeros(1))
        assert out[0] == 7
    else:
        with pytest.raises(gp.DeviceError, match="data race"):
            relay[1, 192](np.zeros(1))


def test_two_writes_race_unless_they_are_of_one_value():
    @gp.kernel
    def flag(values):
        gp.shared_array(1, gp.int32)[0] = values[gp.thread_idx.x]

    flag[2, 2](np.ones(2))
    with pytest.raises(gp.DeviceError, match=r"(?s)first .* writes it.*then .* writes it"):
        flag[1, 2](np.array([1, 257]))


def test_neighbouring_bytes_do_not_race_and_overlapping_vectors_do(order):
    @gp.kernel
    def fill(step):
        gp.shared_array(128, gp.uint8).store(gp.thread_idx.x * step, [1, 2, 3])

    fill[1, 32](3)
    with pytest.raises(gp.DeviceError, match="data race"):
        fill[1, 32](2)


def test_the_next_round_of_a_loop_overwrites_what_is_still_read(order):
    @gp.kernel
    def rotate(x, rounds):
        cells, i = gp.shared_array(64, x.dtype), gp.thread_idx.x
        for _ in range(rounds):
            cells[i] = x[i]
            coop.this_block().sync()
            x[i] = cells[(i + 1) % 64]

    rotate[1, 64](x := np.arange(64), 1)
    np.testing.assert_array_equal(x, np.roll(np.arange(64), -1))
    with pytest.raises(gp.DeviceError, match="data race"):
        rotate[1, 64](x, 2)


@pytest.mark.parametrize("waits", [True, False])
def test_atomics_race_with_a_plain_read_but_not_with_each_other(order, waits):
    @gp.kernel
    def count(out):
        block, total = coop.this_block(), gp.shared_array(1, gp.int32)
        if block.rank() == 0:
            total[0] = 0
        block.sync()
        gp.atomic.add(total, 0, 1)
        if waits:
            block.sync()
        out[block.rank()] = total[0]

    if waits:
        count[1, 64](out := np.zeros(64))
        assert (out == 64).all()
    else:
        with pytest.raises(gp.DeviceError, match=r"(?s)data race.*updates it"):
            count[1, 64](np.zeros(64))


@pytest.mark.parametrize("fences", ["both", "the writer's", "the reader's"])
def test_a_flag_needs_both_fences(order, fences):
    @gp.kernel
    def signal(out):
        block, words = coop.this_block(), gp.shared_array(2, gp.int32)
        if block.rank() == 0:
            words.store(0, [0, 0])
        block.sync()
        if block.rank() == 0:
            words[1] = 7
            if fences != "the reader's":
                gp.atomic.fence()
            gp.atomic.exchange(words, 0, 1)
        if block.rank() == 32:
            while gp.atomic.load(words, 0) == 0:
                pass
            if fences != "the writer's":
                gp.atomic.fence()
            out[0] = words[1]

    if fences == "both":
        signal[1, 64](out := np.zeros(1))
        assert out[0] == 7
    else:
        with pytest.raises(gp.DeviceError, match=r"data race on element \[1\]"):
            signal[1, 64](np.zeros(1))


@pytest.mark.parametrize("writes_late", [False, True])
def test_a_flag_releases_itself_and_what_precedes_the_fence(order, writes_late):
    @gp.kernel
    def signal(out):
        block, words = coop.this_block(), gp.shared_array(34, gp.int32)
        rank, flag, late = block.rank(), 32, 33
        if rank == 0:
            words.store(flag, [0, 0])
        block.sync()
        if rank < 32:
            words[rank] = rank
            gp.atomic.fence()
            coop.this_warp().sync()
        if rank == 0:
            words[late] = 7
            gp.atomic.exchange(words, flag, 1)
        if rank == 32:
            while gp.atomic.load(words, flag) == 0:
                pass
            gp.atomic.fence()
            words[flag] = 0
            out[0] = words[0] + words[late if writes_late else 31]

    if writes_late:
        with pytest.raises(gp.DeviceError, match=r"data race on element \[33\]"):
            signal[1, 64](np.zeros(1))
    else:
        signal[1, 64](out := np.zeros(1))
        assert out[0] == 31


@pytest.mark.parametrize("locks", [True, False])
def test_fences_alone_are_no_lock(order, locks):
    @gp.kernel
    def count(lock):
        block, total = coop.this_block(), gp.shared_array(1, gp.int32)
        if block.rank() == 0:
            total[0] = 0
        block.sync()
        while locks and gp.atomic.compare_exchange(lock, 0, 0, 1) != 0:
            pass
        gp.atomic.fence()
        total[0] += 1
        gp.atomic.fence()
        if locks:
            gp.atomic.exchange(lock, 0, 0)
        block.sync()
        assert total[0] == 64

    with nullcontext() if locks else pytest.raises(gp.DeviceError, match="data race"):
        count[2, 64](np.zeros(1, np.int32))


@pytest.mark.parametrize("depth", [32, 48, 64])
def test_the_tensor_cores_read_the_columns_that_count_and_no_others(order, depth):
    @gp.kernel
    def product(a, out, late):
        block, right = coop.this_block(), gp.shared_array((32, 64), a.dtype, swizzled=True)
        row, column = block.rank() // 4, block.rank() % 4 * 16
        right.store((row, column), a.load((0, 0), 16))
        block.sync()
        if block.rank() == 100:
            right[29, late] = 1
        tile.store(out, tile.matmul(block, tile.load(block, a, (64, depth)), right))

    a, out = np.ones((64, 64), np.float16), np.zeros((64, 32), np.float32)
    for late in range(0, 64, 8):
        with pytest.raises(gp.DeviceError, match="data race") if late < depth else nullcontext():
            product[1, 128](a, out, late)


@gp.kernel
def peek(out):
    cell = gp.shared_array(1, gp.float32)
    if gp.block_idx.x == 0:
        cell[0] = 1
    out[gp.block_idx.x] = cell[0]


def test_what_an_earlier_block_wrote_is_unwritten_in_the_next():
    message = r"thread \(0, 0, 0\) of block \(1, 0, 0\) reads element .* nothing has written yet.*"
    with pytest.raises(gp.DeviceError, match=rf"{message}\n +out\[gp.block_idx.x\] = cell"):
        peek[2, 1](np.zeros(2))


def test_the_checker_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("GPUCOOP_CHECK_RACES", "0")
    peek[2, 1](out := np.zeros(2))
    np.testing.assert_array_equal(out, [1, np.nan])
    monkeypatch.setenv("GPUCOOP_CHECK_RACES", "no")
    with pytest.raises(gp.Error, match="GPUCOOP_CHECK_RACES is '1' or '0'; got 'no'"):
        peek[2, 1](out)
