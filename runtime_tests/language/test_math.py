"""gp.math, against NumPy in a higher precision."""

import math

import numpy as np
import pytest
from support import FLOATS, all_pairs, assert_same, edge_cases, on_device, random_bits

import gpucoop as gp

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

MOST_ULPS = 4
ORACLES = {"rsqrt": lambda x: 1 / np.sqrt(x), "erf": np.vectorize(math.erf, otypes=[float])}


def samples(dtype, seed=0):
    random = np.random.default_rng(seed)
    ranges = [random.uniform(-limit, limit, 2000) for limit in (1e-3, 1, 2, 7, 90, 750, 1e5)]
    near_poles = np.arange(1, 2000) * (np.pi / 2)
    usual = np.concatenate([*ranges, near_poles, 1 + ranges[0]]).astype(dtype)
    return np.concatenate([usual, edge_cases(dtype), random_bits(dtype, 6000, seed)])


def assert_accurate(actual, exact, most_ulps=MOST_ULPS):
    rounded = exact.astype(actual.dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same(actual[special], rounded[special])
    spacing = np.abs(np.spacing(np.minimum(np.abs(rounded), np.finfo(actual.dtype).max / 2)))
    errors = np.where(special, 0, np.abs(actual - exact) / spacing)
    worst = np.argmax(np.nan_to_num(errors, nan=np.inf))
    assert errors[worst] <= most_ulps, (actual[worst], exact[worst], errors[worst])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "name",
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan tanh erf".split(),  # noqa: SIM905
)
def test_functions_are_accurate_everywhere(name, dtype):
    x = samples(dtype)
    exact = (ORACLES.get(name) or getattr(np, name))(x.astype(np.longdouble))
    assert_accurate(on_device(getattr(gp.math, name), dtype, x), exact)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_the_fitted_functions_between_their_nodes(name):
    x = np.linspace(0, 4.5, 200_000, dtype=np.float32)
    exact = (ORACLES.get(name) or getattr(np, name))(x.astype(np.longdouble))
    assert_accurate(on_device(getattr(gp.math, name), np.float32, x), exact)


FAST = {  # The range of each, and its greatest error: relative, or absolute for results below 1.
    **dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10"], (1e-30, 1e30, 5e-7)),
    **dict.fromkeys(["exp", "exp2"], (-80, 80, 1e-5)),
    **dict.fromkeys(["sin", "cos"], (-math.pi, math.pi, 1e-6)),
    **dict.fromkeys(["tanh", "erf"], (-20, 20, 1e-3)),
    "tan": (-1, 1, 3e-6),
}


@gp.kernel(fast_math=True)
def quickly(x, out):
    for i in range(gp.thread_idx.x, x.shape[1], gp.block_dim.x):
        for row, name in enumerate(FAST):
            out[row, i] = getattr(gp.math, name)(x[row, i])
        out[len(FAST), i] = x[5, i] / x[0, i]


def test_fast_math():
    spaces = (np.geomspace if low > 0 else np.linspace for low, _, _ in FAST.values())
    x = np.float32([f(*each[:2], 2000) for f, each in zip(spaces, FAST.values(), strict=True)])
    quickly[1, 128](x, out := np.zeros((len(FAST) + 1, 2000), np.float32))
    for (name, (_, _, error)), given, found in zip(FAST.items(), x, out, strict=False):
        exact = (ORACLES.get(name) or getattr(np, name))(given.astype(float))
        assert (abs(found - exact) <= error * np.maximum(abs(exact), 1)).all(), name
    np.testing.assert_allclose(out[-1], x[5].astype(float) / x[0], rtol=3e-7)
    ptx = quickly.compile(x, out, block=128).ptx
    assert "div." not in ptx and ptx.count("tanh.approx") >= 2
    assert "approx" not in quickly.compile(x.astype(float), out, block=128).ptx


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pow(dtype):
    random, limit = np.random.default_rng(0), np.log(np.finfo(dtype).max)
    bases = np.concatenate([random.uniform(0.5, 2, 5000), np.exp(random.uniform(-80, 80, 5000))])
    exponents = random.uniform(-limit, limit, len(bases)) / np.log(bases)
    special = all_pairs(edge_cases(dtype), edge_cases(dtype))
    x, y = (
        np.append(bases.astype(dtype), special[0]),
        np.append(exponents.astype(dtype), special[1]),
    )
    assert_accurate(on_device(gp.math.pow, dtype, x, y), np.power(x.astype(np.longdouble), y))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_functions(dtype):
    unary = ["abs", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite"]
    binary = ["minimum", "maximum", "fmin", "fmax", "copysign", "fmod"]
    x, y = all_pairs(edge_cases(dtype), edge_cases(dtype))

    def evaluate(module, x, y):
        return (
            *(getattr(module, name)(x) for name in unary),
            *(getattr(module, name)(x, y) for name in binary),
        )

    rows = on_device(lambda x, y: evaluate(gp.math, x, y), dtype, x, y, results=len(unary + binary))
    expected = evaluate(np, x.astype(np.float64), y.astype(np.float64))
    for name, row, wanted in zip(unary + binary, rows, expected, strict=True):
        assert_same(row, wanted, signed_zeros="min" not in name and "max" not in name)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_bit_counts(dtype):
    x, bits = np.append(edge_cases(dtype), random_bits(dtype, 100)), np.dtype(dtype).itemsize * 8
    ones, zeros = on_device(lambda x: (gp.math.popcount(x), gp.math.clz(x)), int, x, results=2)
    unsigned = [int(each) % 2**bits for each in x]
    assert ones.tolist() == [each.bit_count() for each in unsigned]
    assert zeros.tolist() == [bits - each.bit_length() for each in unsigned]


def test_pythons_and_numpys_functions_work_on_run_time_values():
    @gp.func
    def mixed(x):
        rounded = math.floor(x) + round(x) + int(x)
        return math.exp(x) + np.sqrt(abs(x)) + np.maximum(x, 1) + max(x, 2, -x) + rounded

    x = np.linspace(-3, 3, 41)
    np.testing.assert_allclose(on_device(mixed, np.float64, x), [mixed(each) for each in x], 1e-13)
