"""`gp.random`, against Philox in plain Python, which is itself held to its authors' answers."""

import math

import numpy as np
import pytest
from support import FLOATS

import gpucoop as gp

pytestmark = pytest.mark.usefixtures("device")


def philox(key, counter):
    """The key and the counter are integers of 64 and 128 bits."""
    k0, k1 = divmod(key, 2**32)[::-1]
    a, b, c, d = [counter >> n & 2**32 - 1 for n in (0, 32, 64, 96)]
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return [a, b, c, d]


@gp.kernel
def draw(function, seed, first, out, count: gp.Const):
    i = gp.block_idx.x * 64 + gp.thread_idx.x
    out.store((i, 0), function(seed, first + i, out.dtype, count=count))
    out[i, count] = function(seed, first + i, out.dtype)


def drawn(function, dtype, seed=2**63 + 5, first=2**32 - 9, rows=64, count=5):
    draw[rows // 64, 64](function, seed, first, out := np.zeros((rows, count + 1), dtype), count)
    assert out[:, 0].tobytes() == out[:, -1].tobytes()
    return out[:, :-1]


def test_the_bits_are_philox():
    assert philox(0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(2**64 - 1, 2**128 - 1) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    counters = range(2**32 - 9, 2**32 + 55)
    words = [[philox(2**63 + 5, n + (call << 64)) for call in range(3)] for n in counters]
    words = np.array(words, np.uint32).reshape(64, 12)
    np.testing.assert_array_equal(drawn(gp.random.bits, np.uint32), words[:, :5])
    np.testing.assert_array_equal(drawn(gp.random.bits, np.int64), words.view(np.int64)[:, :5])


@pytest.mark.parametrize("dtype", FLOATS[::-1], ids=str)
@pytest.mark.sampled(4)
def test_the_distributions(dtype):
    erf = np.vectorize(math.erf)
    for function, cdf in (
        (gp.random.uniform, lambda x: x),
        (gp.random.normal, lambda x: (1 + erf(x / 2**0.5)) / 2),
    ):
        x = drawn(function, dtype, rows=8192, count=3).astype(np.float64)
        shares = cdf(np.sort(x, axis=None))
        # Kolmogorov and Smirnov's bound at 0.1%, and the type's own rounding.
        assert np.abs(shares - np.linspace(0, 1, x.size)).max() < 1.95 / x.size**0.5 + 2**-8
        assert np.abs(np.corrcoef(x.T) - np.eye(3)).max() < 0.04
        assert shares[0] >= 0 and shares[-1] < 1


@pytest.mark.parametrize("function", [gp.random.uniform, gp.random.normal])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_both_devices_give_the_same_values(device, monkeypatch, function, dtype):
    if device == "sim":
        pytest.skip("this compares a GPU with the simulator")
    here = drawn(function, dtype, rows=4096)
    monkeypatch.setenv("GPUCOOP_DEVICE", "sim")
    assert here.tobytes() == drawn(function, dtype, rows=4096).tobytes()


def test_refusals():
    for function, dtype in (gp.random.bits, np.float32), (gp.random.normal, np.int32):
        with pytest.raises(TypeError, match=f"got {np.dtype(dtype)}"):
            drawn(function, dtype)
    with pytest.raises(TypeError, match="the seed must be an integer"):
        drawn(gp.random.bits, np.uint8, seed=0.5)
