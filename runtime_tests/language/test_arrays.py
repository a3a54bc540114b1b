"""Strided arrays, views, vector accesses and atomics."""

import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_same, random_bits

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")


@gp.kernel
def copy(source, destination):
    i, j = gp.block_idx.x, gp.block_idx.y
    row, target = source[i][j], destination[i, j]
    for k in range(gp.thread_idx.x, len(row), gp.block_dim.x):
        target[k] = row[k]


VIEWS = {
    "packed": lambda a: a[:3, :4, :5].copy(),
    "padded": lambda a: a[1:4, 2:6, 3:8],
    "stepped": lambda a: a[:6:2, :8:2, :10:2],
    "reversed": lambda a: a[3:0:-1, :4, 9:4:-1],
    "transposed": lambda a: a[:5, :4, :3].T,
    "rotated": lambda a: a[:4, :5, :3].transpose(2, 0, 1),
}


@pytest.mark.parametrize("name", VIEWS)
def test_any_strides_and_nothing_else_changes(name):
    source = np.arange(1000, dtype=np.int16).reshape(10, 10, 10)
    whole, expected = np.full((2, 10, 10, 10), -1, np.float32)
    view = VIEWS["padded" if name == "packed" else name]
    copy[(3, 4), 2](VIEWS[name](source), view(whole))
    view(expected)[...] = VIEWS[name](source)
    np.testing.assert_array_equal(whole, expected)


def test_broadcast_source():
    source = np.broadcast_to(np.arange(4)[:, None], (3, 4, 5))
    copy[(3, 4), 8](source, out := np.zeros((3, 4, 5), int))
    np.testing.assert_array_equal(out, source)


def test_slices_are_clamped_as_in_python():
    @gp.kernel
    def sums(x, out):
        start, stop = gp.block_idx.x, gp.block_idx.y
        for which, view in enumerate((x[1, start:stop], x[start:stop:3, 2], x[start:][:stop, 0])):
            total = 0
            for value in view:
                total += value
            out[start, stop, which] = total * 100 + view.size

    x, out = np.arange(49).reshape(7, 7), np.zeros((9, 9, 3), int)
    sums[(9, 9), 1](x, out)
    for start, stop in np.ndindex(9, 9):
        views = x[1, start:stop], x[start:stop:3, 2], x[start:][:stop, 0]
        assert out[start, stop].tolist() == [view.sum() * 100 + view.size for view in views]


def test_zero_dimensional_and_empty_arrays():
    @gp.kernel
    def measure(x, out):
        out[()] += x.size + x.ndim

    measure[1, 1](np.zeros((3, 0)), out := np.array(5))
    measure[0, 1](np.zeros((3, 0)), out)
    assert out == 7


def test_arguments_may_alias():
    @gp.kernel
    def running_sum(source, destination):
        for i in range(len(destination)):
            destination[i] += source[i]

    x = np.arange(20)
    running_sum[1, 1](x[:-1], x[1:])
    np.testing.assert_array_equal(x, np.arange(20).cumsum())


@gp.kernel
def reverse_runs(x, out, count: gp.Const):
    i = gp.thread_idx.x * count
    out.store((gp.block_idx.x, i), list(x.load((gp.block_idx.x, i), count))[::-1])


@pytest.mark.parametrize(
    ("dtype", "count"),
    [("uint8", 16), ("bool", 4), (FLOATS[1], 8), ("float32", 3), ("float32", 8), ("int64", 2)],
)
@pytest.mark.parametrize("layout", ["aligned", "shifted", "odd rows", "stepped"])
def test_vector_accesses_at_any_alignment(dtype, count, layout):
    def make(seed):
        width = 16 * count
        shape = (3, 2 * width + (layout == "odd rows"))
        whole = (
            np.random.default_rng(seed)
            .integers(0, 2 if dtype == "bool" else 99, shape)
            .astype(dtype)
        )
        part = {"shifted": slice(1, width + 1), "stepped": slice(0, None, 2)}.get(
            layout, slice(width)
        )
        return whole, part

    (source, part), (whole, _), (expected, _) = make(0), make(1), make(1)
    reverse_runs[3, 16](source[:, part], whole[:, part], count)
    expected[:, part] = source[:, part].reshape(3, 16, count)[..., ::-1].reshape(3, -1)
    assert_same(whole, expected)


def test_shared_memory_beyond_48_kib():
    @gp.kernel
    def transpose(x):
        tile, block = gp.shared_array((120, 121), x.dtype), coop.this_block()
        for row in range(120):
            tile[row, block.rank()] = x[row, block.rank()]
        block.sync()
        for row in range(120):
            x[row, block.rank()] = tile[block.rank(), row]

    x = random_bits(np.int32, 120 * 120).reshape(120, 120)
    expected = x.T.copy()
    transpose[1, 120](x)
    np.testing.assert_array_equal(x, expected)


def test_thread_data_takes_run_time_indices():
    @gp.kernel
    def histogram(x, out):
        counts = coop.ThreadData(4, gp.int32)
        for i in range(4):
            counts[i] = 0
        for value in x[gp.thread_idx.x]:
            counts[value] += 1
        out.store((gp.thread_idx.x, 0), counts)

    x, out = np.random.default_rng(0).integers(0, 4, (5, 30)), np.zeros((5, 4), np.int32)
    histogram[1, 5](x, out)
    np.testing.assert_array_equal(out, [np.bincount(row, minlength=4) for row in x])


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
def test_atomic_updates(dtype):
    oracles = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
    if dtype in INTEGERS:
        oracles |= {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}

    @gp.kernel
    def update(x, out):
        i = gp.block_idx.x * 32 + gp.thread_idx.x
        for row, name in enumerate(oracles):
            getattr(gp.atomic, name)(out, (row, i % 16), x[i])

    # Sums of small whole numbers are exact in any order.
    x = random_bits(dtype, 64) if dtype in INTEGERS else (np.arange(64) % 13 - 6).astype(dtype)
    out, expected = np.full((2, len(oracles), 16), 3, dtype)
    update[2, 32](x, out)
    for row, oracle in zip(expected, oracles.values(), strict=True):
        oracle.at(row, np.arange(64) % 16, x)
    assert_same(out, expected, signed_zeros=False)


def test_atomics_give_the_old_value_in_shared_memory_too():
    @gp.kernel
    def tickets(out):
        counter, block = gp.shared_array(2, gp.int32), coop.this_block()
        if block.rank() < 2:
            counter[block.rank()] = 0
        block.sync()
        out[0, block.rank()] = gp.atomic.add(counter, 0, 1)
        out[1, block.rank()] = gp.atomic.exchange(counter, 1, 7)

    tickets[1, 100](out := np.zeros((2, 100), int))
    assert sorted(out[0]) == list(range(100))
    assert sorted(out[1]) == [0] + [7] * 99


def test_compare_exchange_loop():
    @gp.kernel
    def multiply(x, product):
        while True:
            old = gp.atomic.load(product, 0)
            if gp.atomic.compare_exchange(product, 0, old, old * x[gp.thread_idx.x]) == old:
                break

    x = np.tile([2.0, 0.5, 3.0, -1.0], 10)
    multiply[1, 40](x, product := np.ones(1))
    assert product[0] == x.prod()


def test_one_warp_can_spin_on_another(each_order):
    @gp.kernel
    def hand_over(flag, message):
        if gp.thread_idx.x == 32:
            message[0] = 42
            gp.atomic.fence()
            gp.atomic.exchange(flag, 0, 1)
        elif gp.thread_idx.x in (0, 64):
            while gp.atomic.load(flag, 0) == 0:
                pass
            gp.atomic.fence()
            message[1 + gp.thread_idx.x // 64] = message[0]

    for _ in each_order():
        hand_over[1, 96](np.zeros(1, np.int32), message := np.zeros(3, int))
        assert message.tolist() == [42, 42, 42]


def test_bounds_beyond_63_bits_are_past_the_end(device):
    @gp.kernel
    def lengths(out, far):
        out.store(0, [len(out[1:far]), len(out[far:]), len(out[: 2**63]), len(out[2**63 :])])

    for far in (2**63, 2**64 - 1):
        lengths[1, 1](out := np.zeros(4, np.int64), np.uint64(far))
        assert out.tolist() == [3, 0, 4, 0]
