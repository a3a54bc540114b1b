"""Loops that are bound to the launch: their meaning, their guards and their checks."""

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop

pytestmark = pytest.mark.usefixtures("device")


@gp.kernel
def numbered(out):
    for row in gp.parallel(out.shape[0], gp.block_idx.x):
        for column in gp.parallel(len(out[row]), "thread_idx.x"):
            out[row, column] = 100 * row + column


@gp.kernel
def ragged(long, short):
    for i in gp.parallel(64, gp.thread_idx.y):
        long[i] = 1
    for i in gp.parallel(len(short), gp.thread_idx.y):
        if i == 2:
            continue
        short[i] = 2


@gp.kernel
def total(x, out):
    own = x.dtype(0)
    for i in gp.parallel(len(x), gp.thread_idx.x):
        own = x[i]
    out[0] = coop.sum(coop.this_block(), own)


def test_an_exact_axis_has_no_guard():
    numbered[3, 40](out := np.zeros((3, 40), int))
    np.testing.assert_array_equal(out, 100 * np.arange(3)[:, None] + np.arange(40))
    assert "setp" not in numbered.compile(out, block=40).ptx


def test_a_shorter_loop_keeps_its_guard():
    long, short = np.zeros(64), np.zeros(64)
    ragged[1, (1, 64)](long, short[:5])
    assert long.all()
    assert short.tolist() == [2, 2, 0, 2, 2] + [0] * 59


@pytest.mark.parametrize(("length", "block"), [(100, 128), (128, 128), (100, 100), (1, 32)])
def test_a_collective_rounds_x_up_to_whole_warps(length, block):
    total[1, block](np.arange(1, length + 1), out := np.zeros(1))
    assert out[0] == length * (length + 1) // 2


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (
            lambda x: numbered[3, 32](x),
            r"thread_idx.x expect the extent out.shape\[1\] = 40; found 32",
        ),
        (lambda x: numbered[3, 64](x), "thread_idx.x expect .* = 40; found 64 in the block's"),
        (lambda x: numbered[4, 40](x), "block_idx.x expect .* = 3; found 4 in the grid's shape"),
        (
            lambda x: ragged[1, (1, 64)](x[0], x.ravel()),
            r"max\(short.shape\[0\], 64\) = 120; found 64",
        ),
        (lambda x: total[1, 32](x[0], x[1]), r"ceil\(x.shape\[0\]/32\)\*32 = 64; found 32"),
    ],
)
def test_each_launch_is_checked(launch, message):
    x = np.zeros((3, 40))
    with pytest.raises(ValueError, match=rf"{message}(.|\n)*gp.parallel"):
        launch(x)
    assert not x.any()


@pytest.mark.parametrize("axis", ["x", "y", "z"])
def test_a_constant_extent_is_checked_when_compiling(axis):
    @gp.kernel
    def fill(out):
        for i in gp.parallel(8, f"thread_idx.{axis}"):
            out[i] = 1

    with pytest.raises(gp.CompileError, match=f"thread_idx.{axis} expect the extent 8; found 4"):
        fill.compile(np.zeros(8), block=(4, 4, 4))


def test_a_constant_grid_extent_is_checked_at_launch():
    @gp.kernel
    def fill(out):
        for i in gp.parallel(8, gp.block_idx.y):
            out[i] = 1

    fill[(1, 8), 1](out := np.zeros(8))
    assert out.all()
    with pytest.raises(ValueError, match=r"block_idx.y expect the extent 8; found 9"):
        fill[(1, 9), 1](out)


@pytest.mark.parametrize(
    ("extent", "axis", "message"),
    [
        (lambda x: x[0], "thread_idx.x", "this one depends on memref.load"),
        (lambda x: gp.thread_idx.y, "thread_idx.x", "depends on kernel.thread_idx"),
        (lambda x: 0, "thread_idx.x", "constant extent is positive; got 0"),
        (lambda x: 1.5, "thread_idx.x", "must be an integer; got 1.5"),
        (lambda x: 4, "x", "the axis is one of block_idx.x, .*; got 'x'"),
    ],
)
def test_loops_that_cannot_be_checked(extent, axis, message):
    @gp.kernel
    def fill(x):
        for i in gp.parallel(extent(x), axis):
            x[i] = 1

    with pytest.raises(gp.Error, match=message):
        fill.compile(np.zeros(4, int), block=4)


@gp.kernel
def sum_inside(out, extent: gp.Const = None):
    for i in gp.parallel(extent or len(out), gp.thread_idx.x):
        out[i] = coop.sum(coop.this_block(), 1)


def test_a_guard_must_not_keep_threads_from_a_collective():
    sum_inside[1, 128](out := np.zeros(128))
    assert (out == 128).all()
    with pytest.raises(ValueError, match=r"must reach a collective, .* = 100; found 128"):
        sum_inside[1, 128](out[:100])
    with pytest.raises(gp.CompileError, match=r"must reach a collective, .* 100; found 128"):
        sum_inside.compile(out, 100, block=128)


def nested(out, n):
    for i in gp.parallel(4, gp.thread_idx.x):
        for j in gp.parallel(4, gp.thread_idx.x):
            out[i + j] = 1


def breaking(out, n):
    for i in gp.parallel(4, gp.thread_idx.x):
        if out[i]:
            break


def dividing(out, n):
    for i in gp.parallel(len(out) // n, gp.thread_idx.x):
        out[i] = 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (nested, "stands in another on thread_idx.x"),
        (breaking, "none can `break`"),
        (dividing, "the extent of this loop divides by zero"),
    ],
)
def test_loops_that_have_no_meaning(function, message):
    with pytest.raises(gp.Error, match=rf"{message}(.|\n)*gp.parallel"):
        gp.kernel(function)[1, 4](np.zeros(8), 0)
