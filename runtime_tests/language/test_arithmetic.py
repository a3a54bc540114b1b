"""Operators and casts, against NumPy."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from support import FLOATS, INTEGERS, all_pairs, assert_same, edge_cases, on_device, random_bits

import gpucoop as gp

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def operands(dtype):
    a, b = all_pairs(edge_cases(dtype), edge_cases(dtype))
    return np.append(a, random_bits(dtype, 500, 1)), np.append(b, random_bits(dtype, 500, 2))


def check_against_numpy(functions, a, b, dtype):
    actual = on_device(
        lambda x, y: tuple(f(x, y) for f in functions), dtype, a, b, results=len(functions)
    )
    for function, row in zip(functions, actual, strict=True):
        assert_same(row, function(a, b))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_operators(dtype):
    names = ["add", "sub", "mul", "and_", "or_", "xor", "lshift", "rshift"]
    unary = [lambda x, _: -x, lambda x, _: ~x, lambda x, _: abs(x), lambda x, _: x**5]
    functions = [getattr(operator, name) for name in names] + COMPARISONS + unary
    check_against_numpy(functions, *operands(dtype), dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_division_rounds_down(dtype):
    a, b = operands(dtype)
    by_constants = [
        lambda x, _: x // 8,
        lambda x, _: x % 8,
        lambda x, _: x // 7,
        lambda x, _: x % 7,
    ]
    functions = [operator.floordiv, operator.mod, *by_constants]
    check_against_numpy(functions, a[b != 0], b[b != 0], dtype)


def test_integer_power_with_a_run_time_exponent():
    a, b = all_pairs(np.arange(-5, 6), np.arange(0, 40))
    check_against_numpy([operator.pow, operator.add], a, b, np.int64)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_operators_round_as_numpy_does(dtype):
    functions = [operator.add, operator.sub, operator.mul, operator.truediv, lambda x, _: -x]
    check_against_numpy(functions + COMPARISONS, *operands(dtype), dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_modulo_and_floor_division(dtype):
    tenths = all_pairs(np.arange(-30, 30) / 10, [0.1, -0.3, 2, 0])
    near_ties = [169, -8424, -2e7], [-1.5, 7, 1.5]
    with np.errstate(over="ignore"):
        a, b = (
            np.concatenate([own, *(np.array(each).astype(dtype) for each in more)])
            for own, *more in zip(operands(dtype), tenths, near_ties, strict=True)
        )
    check_against_numpy([operator.mod, operator.floordiv], a, b, dtype)


def test_the_type_of_a_minimum_is_the_same_for_a_constant():
    least = gp.func(lambda a, b: (min(gp.int32(5), b) - 6, min(a, b) - 6))
    results = on_device(least, np.int64, np.int32([5]), np.uint32([9]), results=2)
    assert results.tolist() == [[-1], [-1]]


@pytest.mark.parametrize("signed", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("unsigned", [np.uint32, np.uint64])
def test_signed_and_unsigned_compare_by_value(signed, unsigned):
    a, b = all_pairs(edge_cases(signed), edge_cases(unsigned))
    check_against_numpy([*COMPARISONS, lambda x, y: y > -1, lambda x, y: x < 2**63], a, b, bool)


def saturated(values, dtype):
    info = np.iinfo(dtype)
    exact = [0 if np.isnan(x) else int(max(min(x, info.max), info.min)) for x in map(float, values)]
    return np.array(exact, dtype)


@pytest.mark.parametrize("source", INTEGERS + FLOATS, ids=str)
def test_casts(source):
    values = np.append(edge_cases(source), random_bits(source, 300))
    targets = [*INTEGERS, *FLOATS, np.dtype(bool)]

    def casts_as_bits(x):
        cast = [x.astype(target) for target in targets]
        return tuple(c if c.dtype is gp.bool else c.view(f"uint{c.dtype.bits}") for c in cast)

    rows = on_device(casts_as_bits, np.uint64, values, results=len(targets))
    for target, row in zip(targets, rows, strict=True):
        actual = row.astype(f"u{target.itemsize}").view(target)
        saturates = source in FLOATS and target in INTEGERS
        wide = values.astype(np.float64) if source in FLOATS else values
        assert_same(actual, saturated(values, target) if saturates else wide.astype(target))


@pytest.mark.parametrize("half", FLOATS[:2], ids=str)
def test_every_half_float_and_every_tie_between_two(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    exact = every.astype(np.float32)
    assert_same(on_device(gp.float32, np.float32, every), exact)
    ties = ((exact[:-1].astype(np.float64) + exact[1:]) / 2).astype(np.float32)
    near = np.concatenate(
        [ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))]
    )
    assert_same(on_device(operator.pos, half, near), near.astype(half))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (lambda: gp.float16(1) * gp.float16(2), gp.float16),
        (lambda: gp.float16(1) * 0.5, gp.float32),
        (lambda: gp.float16(1) * gp.int64(2), gp.float32),
        (lambda: gp.float16(1) + gp.bfloat16(1), gp.float32),
        (lambda: gp.int64(1) * 0.5, gp.float64),
        (lambda: gp.int64(1) / gp.int64(2), gp.float64),
        (lambda: gp.float32(1) * (gp.int64(1) / 3), gp.float32),
        (lambda: gp.float32(1) * np.sqrt(2), gp.float32),
        (lambda: gp.float32(1) * np.float64(2), gp.float64),
        (lambda: gp.float16(1) * np.float32(2), gp.float32),
        (lambda: gp.uint8(1) + 1, gp.uint8),
        (lambda: gp.uint8(1) + 300, gp.int32),
        (lambda: gp.int32(1) * 2**40, gp.int64),
        (lambda: gp.int32(1) + gp.uint32(1), gp.int64),
        (lambda: gp.int8(1) + gp.uint8(1), gp.int16),
        (lambda: gp.uint32(1) + gp.thread_idx.x, gp.uint32),
        (lambda: gp.thread_idx.x * 2**20, gp.int32),
        (lambda: gp.thread_idx.x * 2**22, gp.int64),
        (lambda: gp.bool(1) + gp.bool(1), gp.int32),
        (lambda: gp.bool(1) & gp.bool(1), gp.bool),
        (lambda: gp.int8(1) >> gp.uint64(1), gp.int8),
        (lambda: gp.thread_idx.x, gp.int32),
        (lambda: gp.block_idx.x, gp.int64),
    ],
)
def test_promotion(expression, expected):
    @gp.kernel
    def probe(out):
        out[0] = gp.func(expression)().dtype is expected

    probe[1, 1](out := np.zeros(1, bool))
    assert out[0]


def test_a_multiply_and_an_add_round_once_on_every_device():
    a, b = (np.random.default_rng(seed).random(200) for seed in (1, 2))
    c = -(a * b)
    exact = [
        float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)
    ]
    assert np.any(exact)
    assert_same(on_device(lambda x, y, z: x * y + z, np.float64, a, b, c), exact)


def test_zeros_of_both_signs_stay_apart():
    x = np.ones(1, np.float32)
    rows = on_device(lambda x: (x / 0.0, x / -0.0), np.float32, x, results=2)
    assert rows[:, 0].tolist() == [np.inf, -np.inf]


def test_int_and_float_widen():
    x = np.array([200, 255], np.uint8)
    assert on_device(gp.func(lambda x: int(x) * int(x)), np.int64, x).tolist() == [40000, 65025]
    halves = np.array([300], np.float16)
    assert on_device(gp.func(lambda x: float(x) * float(x)), np.float64, halves).tolist() == [90000]


def test_extremes_of_mixed_signs_go_by_value():
    a, b = np.array([-1, 5], np.int32), np.array([3, 2**32 - 1], np.uint32)
    extremes = gp.func(lambda a, b: (min(a, b), max(a, b), gp.math.minimum(a, b)))
    assert on_device(extremes, np.int64, a, b, results=3).tolist() == [
        [-1, 5],
        [3, 2**32 - 1],
        [-1, 5],
    ]


def test_a_python_float_keeps_its_precision_until_it_meets_data():
    @gp.kernel
    def scale(x, alpha):
        x[0] *= abs(alpha) ** 2
        x[1] *= max(alpha % 1, 0.0)
        x[2] *= alpha > 0.1

    scale[1, 1](x := np.ones(3), alpha := 0.1 + 1e-12)
    assert x.tolist() == [alpha * alpha, alpha, 1]
