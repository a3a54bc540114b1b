"""Floats of 8 bits, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from support import all_pairs, assert_same, on_device, stable_order

import gpucoop as gp
from gpucoop import coop

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
]


def every(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def test_every_number_widens_exactly(dtype):
    assert_same(on_device(lambda x: x, np.float32, every(dtype)), every(dtype).astype(np.float32))


@pytest.mark.parametrize("source", [np.float32, np.float16, np.float64, np.int32])
@pytest.mark.sampled(8)
def test_casts_round_to_even_and_overflow_as_in_numpy(dtype, source):
    numbers = np.sort(every(dtype).astype(np.float32))
    ties = np.concatenate([(numbers[1:] + numbers[:-1]) / 2, numbers, [464, 61440, 1e30, -np.inf]])
    x = np.concatenate([ties, ties * 1.0001, ties * 0.9999])
    x = (np.nan_to_num(x).clip(-1e6, 1e6) if source is np.int32 else x).astype(source)
    found = on_device(lambda x: x, dtype, x)
    assert_same(found.astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.exhaustive
def test_arithmetic(dtype):
    x, y = all_pairs(every(dtype), every(dtype)[::5])
    found = on_device(lambda x, y: (x * y, x - y, x < y, x + 0.1), np.float32, x, y, results=4)
    assert_same(found, np.float32([x * y, x - y, x < y, x.astype(np.float32) + np.float32(0.1)]))


@pytest.mark.exhaustive
def test_collectives(dtype):
    @gp.kernel
    def ordered(x, out):
        block = coop.this_block()
        coop.store(block, out[0], coop.radix_sort_keys(block, coop.load(block, x, 2)))
        coop.store(block, out[1], coop.merge_sort_keys(block, coop.load(block, x, 2)))

    ordered[1, 128](x := every(dtype), out := np.zeros((2, 256), np.float32))
    assert_same(out, [x.astype(np.float32)[stable_order(x.astype(np.float32))]] * 2)


def test_what_does_not_take_them_says_so(dtype):
    with pytest.raises(gp.Error, match="copy it to float16 first"):
        gp.algorithms.sort(every(dtype))
    with pytest.raises(gp.Error, match="x is float16, bfloat16 or float32"):
        gp.rms_norm(every(dtype), None)
    with pytest.raises(gp.Error, match="atomic add does not work"):
        gp.kernel(lambda x: gp.atomic.add(x, 0, 1))[1, 1](every(dtype))
