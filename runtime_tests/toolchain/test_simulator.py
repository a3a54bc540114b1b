"""The bugs that the simulator finds, and how it names them."""

import linecache

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("simulator")

CASES = []


def caught(message):
    def register(function):
        CASES.append(pytest.param(function, message, id=function.__name__))

    return register


@caught(
    r"index 100 is out of bounds for axis 1 with size 100 "
    r"\(thread \(36, 0, 0\) of block \(1, 0, 0\)\)"
)
def past_the_end_of_a_row(x):
    x[0, gp.block_idx.x * 64 + gp.thread_idx.x] = 1  # here


@caught("index -1 is out of bounds for axis 0 with size 2")
def negative_row(x):
    row = x[gp.block_idx.x - 1]  # here
    row[0] = 1


@caught("index 32 is out of bounds for axis 0 with size 32")
def past_a_shared_array(x):
    gp.shared_array(32, gp.int32)[gp.thread_idx.x] = 1  # here


@caught("index 3 is out of bounds for axis 0 with size 3")
def past_thread_data(x):
    coop.ThreadData(3, gp.int32)[gp.thread_idx.x] = 1  # here


@caught("index 101 is out of bounds for axis 1 with size 100")
def half_a_vector(x):
    x.store((0, 98), [1, 2, 3, 4])  # here


@caught("index 2 is out of bounds for axis 0 with size 2")
def atomic_past_the_end(x):
    gp.atomic.add(x, (gp.thread_idx.x, 0), 1)  # here


@caught("a negative bound of a slice is out of bounds; got -1")
def negative_stop(x):
    for item in x[0, 1 : gp.block_idx.x - 1]:  # here
        x[1, 0] = item


@caught("a negative bound of a slice is out of bounds; got -2")
def negative_stop_with_a_step(x):
    x[1, 0] = len(x[0, : gp.int8(gp.block_idx.x - 2) : 3])  # here


@caught("a negative bound of a slice is out of bounds; got -1")
def negative_start_of_a_view_that_is_only_measured(x):
    x[1, 0] = len(x[0, gp.block_idx.x - 1 :])  # here


@caught("integer division by zero")
def zero_divisor(x):
    x[0, 0] = 7 // gp.thread_idx.x  # here


@caught("step of a range must not be zero")
def zero_step(x):
    for i in range(0, 5, gp.thread_idx.x):  # here
        x[0, i] = 1


@caught(r"reach this barrier\n.*threads 0..39: waiting here\n.*threads 40..63: returned")
def barrier_after_a_return(x):
    if gp.thread_idx.x >= 40:
        return
    coop.this_block().sync()  # here


@caught(r"threads 0..31: waiting here\n.*threads 32..63: waiting at the barrier at .*py:\d+")
def two_barriers_for_one(x):
    if gp.thread_idx.x < 32:
        coop.this_block().sync()  # here
    else:
        coop.this_block().sync()


@caught(r"reach this collective\n.*threads 0, 2, 4, 6, 8, 10 and more, 32 in all: waiting here")
def collective_in_half_the_lanes(x):
    if gp.thread_idx.x % 2 == 0:
        x[0, 0] = coop.sum(coop.this_warp(), 1.0)  # here


@caught(r"threads 0..31: waiting here\n.*threads 32..63: returned")
def collective_in_one_warp(x):
    if gp.thread_idx.x < 32:
        x[0, 0] = coop.sum(coop.this_block(), 1)  # here


@caught("deadlock")
def different_trip_counts(x):
    for _ in range(gp.thread_idx.x // 32 + 1):
        coop.this_block().sync()  # here


@pytest.mark.parametrize(("function", "message"), CASES)
def test_the_error_points_at_the_line(function, message):
    with pytest.raises(gp.DeviceError, match=message) as error:
        gp.kernel(function)[2, 64](np.zeros((2, 100)))
    file, line, _ = error.value.location
    assert "# here" in linecache.getline(file, line)


def test_a_bad_access_is_not_made():
    @gp.kernel
    def overrun(x):
        x[gp.thread_idx.x] = 1

    whole = np.zeros(8)
    with pytest.raises(gp.DeviceError):
        overrun[1, 8](whole[:4])
    assert not whole[4:].any()


def test_a_block_of_a_cluster_that_leaves_early():
    @gp.kernel(cluster=2)
    def leave(x):
        if gp.block_idx.x != 3:
            coop.this_cluster().sync()

    with pytest.raises(gp.DeviceError, match=r"block \(3, 0, 0\), threads 0..7: returned"):
        leave[4, 8](np.zeros(1))


def test_unwritten_memory_is_poison_in_every_block(unchecked):
    @gp.kernel
    def peek(out):
        tile = gp.shared_array(1, gp.float32)
        out.store((gp.block_idx.x, 0), [tile[0], coop.ThreadData(1, gp.float16)[0]])
        tile[0] = 1

    peek[3, 1](out := np.zeros((3, 2)))
    assert np.isnan(out).all()


def test_the_other_thread_order_shows_a_missing_barrier(unchecked, monkeypatch):
    @gp.kernel
    def racy(out):
        tile = gp.shared_array(1, gp.float32)
        if gp.thread_idx.x == 0:
            tile[0] = 5
        out[gp.thread_idx.x] = tile[0]

    racy[1, 64](out := np.zeros(64))
    assert set(out) == {5}
    monkeypatch.setenv("GPUCOOP_THREAD_ORDER", "descending")
    racy[1, 64](out)
    assert np.isnan(out[1:]).all()


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("kernel.array_at %address, %n : memref<?xf32>", "index 1 is out of bounds .* size -2"),
        (
            "memref.subview %x[0] [%n] [1] : memref<4xf32> to memref<?xf32>",
            "the extent of axis 0 cannot be negative; got -2",
        ),
    ],
)
@pytest.mark.parametrize("device", ["sim"], indirect=True)
def test_no_index_fits_a_negative_extent(run_on, view, message):
    program = f"""
    kernel.func @k(%x: memref<4xf32>, %n: index) block [1, 1, 1] {{
      %one = arith.constant 1 : index
      %address = "memref.extract_aligned_pointer_as_index"(%x) : (memref<4xf32>) -> index
      %view = {view}
      %item = memref.load %view[%one] : memref<?xf32>
      memref.store %item, %x[%one] : memref<4xf32>
      kernel.return
    }}
    func.func @main(%x: memref<4xf32>, %n: index) {{
      host.launch @k grid [1, 1, 1] (%x, %n) : memref<4xf32>, index
      func.return
    }}"""
    with pytest.raises(SystemExit, match=message):
        run_on(program, np.zeros(4, np.float32), np.int64(-2))


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("GPUCOOP_DEVICE", "cpu", "GPUCOOP_DEVICE is.*got 'cpu'"),
        ("GPUCOOP_DEVICE", "sim:volta", "sm_75 or later.*got 'volta'"),
        ("GPUCOOP_THREAD_ORDER", "random", "GPUCOOP_THREAD_ORDER is.*got 'random'"),
    ],
)
def test_bad_settings(variable, value, message, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=message):
        gp.kernel(lambda x: None)[1, 1](np.zeros(1))
