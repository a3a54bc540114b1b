"""A tile's elements follow the rules for numbers, against plain Python on the same values."""

import math

import numpy as np
import pytest

import gpucoop as gp
from gpucoop import coop, tile

pytestmark = pytest.mark.usefixtures("device")

SECONDS = 1_700_000_063


@gp.kernel
def applied(function, x, out):
    warp = coop.this_warp()
    tile.store(out, function(tile.load(warp, x, (16, 512), like=gp.float16), len(x)))


def result_of(function, item, dtype=np.float64):
    """The first element that the function makes of a tile of that item."""
    applied[1, 32](gp.func(function), np.full((16, 512), item), out := np.zeros((16, 512), dtype))
    return out[0, 0].item()


@pytest.mark.parametrize(
    ("function", "item", "wanted"),
    [
        (lambda t, _: tile.reduce(t) + 1, np.uint16(65535), 65535 * 512 + 1),
        (lambda t, _: tile.reduce(t, axis=0) * 10**9, np.int8(-127), -127 * 16 * 10**9),
        (lambda t, _: tile.reduce(t[:, :8], "*"), np.uint8(11), 11**8),
        (lambda t, _: tile.reduce(t > 0) + 2**25 + 1, np.float32(1), 2**25 + 513),
        (lambda t, _: tile.reduce(t) / 512, np.int64(SECONDS), SECONDS),
        (lambda t, _: (t * 1.0)[:, 8:16], np.int32(SECONDS), SECONDS),
        (lambda t, _: t * tile.where(t > 0, 0.1, 1e300), np.float64(3), 3 * 0.1),
        (lambda t, _: t + tile.full(t.group, t.shape, 1e300), np.float64(3), 1e300),
    ],
)
@pytest.mark.sampled(2)
def test_integers_and_python_floats_are_exact(function, item, wanted):
    assert result_of(function, item) == wanted


@pytest.mark.parametrize("operator", ["sum", lambda a, b: a + b], ids=["named", "function"])
def test_a_sum_of_indices_does_not_wrap(operator):
    def total(t, _):
        return tile.reduce(tile.indices(t.group, t.shape)[1] * 10**6, operator)

    assert result_of(total, np.int8(0), np.int64) == sum(range(512)) * 10**6


@pytest.mark.parametrize(
    ("start", "item", "wanted"),
    [(0, np.uint8(255), 255 * 512 * 16), (0.0, np.int32(2**21 + 1), (2**21 + 1) * 512 * 16)],
)
def test_a_total_that_starts_at_a_literal_widens(start, item, wanted):
    def total(t, rounds):
        so_far = tile.full(t.group, (16, 1), start)
        for _ in range(rounds):
            so_far += tile.reduce(t) + 1
        return so_far

    assert result_of(total, item) == wanted + 16


def test_indices_stay_python_integers_through_loops_and_branches():
    def moved(t, rounds):
        rows = tile.indices(t.group, t.shape)[0]
        for _ in range(rounds):
            rows += 10**9
        return (rows if rounds > 1 else tile.indices(t.group, t.shape)[0]) * 1000

    assert result_of(moved, np.int8(0), np.int64) == 16 * 10**12


def test_python_floats_beside_float32_take_no_float64():
    def biased(t, rounds):
        rows, columns = tile.indices(t.group, t.shape)
        total = tile.full(t.group, t.shape, 0.0)
        for _ in range(rounds):
            total += t + (columns - rows) * 0.25 + tile.where(t > 0, 0.5, -math.inf)
        return total

    x = np.ones((16, 512), np.float32)
    assert "f64" not in applied.compile(gp.func(biased), x, x.copy(), block=32).ptx
    assert result_of(biased, np.float32(1), np.float32) == 16 * 1.5


def test_a_transposed_mask_and_the_dtype_of_a_total_stay_float32():
    def masked(t, _):
        rows, columns = tile.indices(t.group, (16, 16))
        total = tile.full(t.group, (16, 16), 0.0)
        return total + t[:, :16].astype(total.dtype) + tile.where(rows > columns, 0.0, -1e9).T

    x = np.ones((16, 512), np.float32)
    assert "f64" not in applied.compile(gp.func(masked), x, x.copy(), block=32).ptx
    assert result_of(masked, np.float32(128), np.float32) == 128 - 1e9
