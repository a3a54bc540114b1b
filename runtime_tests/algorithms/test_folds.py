"""`reduce`, `scan`, `reduce_by_key` and `unique`, against NumPy and plain Python."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import pytest
from samples import LONG, by_segment, for_any, integers, nullable_column, ragged, shapes
from support import FLOATS, INTEGERS, assert_same, awkward_keys, random_bits

import gpucoop as gp
from gpucoop import algorithms

pytestmark = pytest.mark.usefixtures("device")


class Affine(NamedTuple):
    scale: int
    shift: int


def compose(first, second):
    """Far from commutative. Its check fails on the zeros of a tile's unused items."""
    assert first.scale & second.scale & 1
    return Affine(first.scale * second.scale, first.shift * second.scale + second.shift)


def affine_maps(length):
    return Affine(random_bits(np.uint32, length) | 1, random_bits(np.uint32, length, 1))


def composed(maps):
    items = itertools.starmap(Affine, zip(*(each.tolist() for each in maps), strict=True))
    return list(
        itertools.accumulate(items, lambda a, b: Affine(*(x % 2**32 for x in compose(a, b))))
    )


@for_any(12, shape=shapes((0, 8), (2049, LONG)))
@pytest.mark.exhaustive
def test_sums_of_any_shape(shape):
    x = integers(shape, np.int32, 2**31)
    np.testing.assert_array_equal(algorithms.reduce(x), x.sum(-1), strict=True)
    np.testing.assert_array_equal(algorithms.scan(x), x.cumsum(-1), strict=True)


@pytest.mark.parametrize("length", [100, 1, 17, 300, 700, 2048, LONG])
@pytest.mark.sampled(14)
def test_every_size_of_tile_on_a_view(length):
    x = integers((length, 3, 10), np.int16)[::-1, :, ::2].T
    np.testing.assert_array_equal(algorithms.reduce(x, "max"), x.max(-1), strict=True)
    np.testing.assert_array_equal(algorithms.scan(x, exclusive=True), x.cumsum(-1) - x, strict=True)


@pytest.mark.parametrize(
    ("op", "ufunc"), [("min", np.minimum), ("+", np.add), ("*", np.multiply), (np.fmax, np.fmax)]
)
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, np.dtype(bool)], ids=str)
@pytest.mark.exhaustive
def test_every_type(dtype, op, ufunc):
    x = awkward_keys(dtype, 5000)
    if dtype in FLOATS and op in ("+", "*"):  # Their results are then exact in any order.
        x = np.where(integers(5000) < 0, -1, 1).astype(dtype)

    with np.errstate(invalid="ignore"):
        expected = (
            ufunc.accumulate(x.astype(np.float64) + 0).astype(dtype)
            if dtype in FLOATS
            else ufunc.accumulate(x)
        )
    found = algorithms.scan(x, op)
    assert found.dtype == expected.dtype
    assert_same(found, expected, signed_zeros=False)
    assert_same(algorithms.reduce(x, op), expected[-1], signed_zeros=False)


@pytest.mark.parametrize("length", [70_000, 5, 2_200_000])
@pytest.mark.sampled(10)
def test_a_function_that_does_not_commute(length):
    expected = composed(maps := affine_maps(length))
    found = algorithms.scan(maps, compose)
    assert isinstance(found, Affine)
    np.testing.assert_array_equal(np.transpose(found), expected)
    assert tuple(algorithms.reduce(maps, compose)) == expected[-1]


def test_float_sums_have_the_same_bits_in_any_order_of_blocks(monkeypatch):
    x, found = np.random.default_rng(0).standard_normal(150_000, np.float32), set()
    for seed, order in ("0", "ascending"), ("1", "descending"), ("2", "ascending"):
        monkeypatch.setenv("GPUCOOP_SEED", seed)
        monkeypatch.setenv("GPUCOOP_BLOCK_ORDER", order)
        found.add((sums := algorithms.scan(x)).tobytes())
    assert len(found) == 1
    np.testing.assert_allclose(sums, x.cumsum(dtype=np.float64), atol=2e-4)


@pytest.mark.parametrize("shape", [(LONG,), (2, 50), (0,)], ids=str)
@pytest.mark.sampled(6)
def test_ragged_segments(shape):
    x, offsets = integers(shape), ragged(shape[-1])
    sums = by_segment(lambda each: each.sum(-1), x, offsets)
    np.testing.assert_array_equal(algorithms.reduce(x, offsets=offsets), np.stack(sums, -1))
    before = np.concatenate(by_segment(lambda each: each.cumsum(-1) - each, x, offsets), -1)
    np.testing.assert_array_equal(algorithms.scan(x, exclusive=True, offsets=offsets), before)


@pytest.mark.exhaustive
def test_segments_with_a_function():
    maps, offsets = affine_maps(LONG), ragged(LONG)
    parts = by_segment(composed, np.array(maps), offsets)
    found = algorithms.scan(maps, compose, offsets=offsets)
    np.testing.assert_array_equal(np.transpose(found), [each for part in parts for each in part])
    totals = algorithms.reduce(maps, compose, identity=(1, 0), offsets=offsets)
    np.testing.assert_array_equal(np.transpose(totals), [[(1, 0), *part][-1] for part in parts])


def test_a_map_sees_only_real_items():
    x, y = integers(100) * 2 + 1, integers(100, np.uint8)
    found = algorithms.reduce((y, x), map=lambda pair: pair[0] // pair[1] if pair[0] else 5)
    assert found == np.where(y, y // x, 5).sum()


@pytest.mark.parametrize("length", [LONG, 40])
@pytest.mark.sampled(4)
def test_a_column_skips_its_nulls(length):
    column, valid = nullable_column(x := integers(length) | 1)
    assert algorithms.reduce(column, "min", map=lambda v: 1000 // v) == (1000 // x[valid]).min()
    np.testing.assert_array_equal(algorithms.scan(column), np.cumsum(x * valid))
    assert gp.explain(algorithms.scan, column).workspace_bytes < 200


def runs_of(keys, values, function):
    runs = [list(run) for _, run in itertools.groupby(range(len(keys)), lambda n: str(keys[n] + 0))]
    return keys[[run[0] for run in runs]], [functools.reduce(function, values[run]) for run in runs]


@for_any(6, shape=shapes((1025, LONG)))
def test_reduce_by_key(shape):
    keys = np.repeat(np.float32([1, np.nan, -np.nan, 0, -0.0, 2])[integers(shape) % 6], 3, -1)
    keys[:, 500:5000], values = 7, integers(keys.shape)
    firsts, totals, counts = algorithms.reduce_by_key(keys, values)
    for row, count in enumerate(counts):
        expected = runs_of(keys[row], values[row], np.add)
        assert_same(firsts[row, :count], expected[0])
        np.testing.assert_array_equal(totals[row, :count], expected[1])


@pytest.mark.parametrize("length", [30, 0, 1, LONG])
@pytest.mark.exhaustive
def test_one_row_is_cut_to_its_runs(length):
    keys, values = integers(length, np.int8, 1), integers(length, np.uint8)
    firsts, lengths = algorithms.reduce_by_key(keys, 1)
    np.testing.assert_array_equal(np.repeat(firsts, lengths), keys)
    assert np.diff(firsts).all()
    _, lasts = algorithms.reduce_by_key((keys, keys), values, lambda a, b: b, map=lambda v: ~v)
    np.testing.assert_array_equal(lasts, runs_of(keys, ~values, lambda a, b: b)[1])


@pytest.mark.parametrize("length", [LONG, 40, 2 * 10 * 256])
@pytest.mark.sampled(6)
def test_runs_with_a_function(length):
    keys, maps = (integers(length) > 80).cumsum(dtype=np.int32), affine_maps(length)
    keys[length // 4 : length // 4 * 3] = -1
    firsts, totals = algorithms.reduce_by_key(keys, maps, compose)
    offsets = [0, *np.flatnonzero(np.diff(keys)) + 1, length]
    np.testing.assert_array_equal(firsts, keys[offsets[:-1]])
    expected = [each[-1] for each in by_segment(composed, np.array(maps), offsets)]
    np.testing.assert_array_equal(np.transpose(totals), expected)


@pytest.mark.parametrize(("dtype", "length"), [(np.float32, 60), (np.int16, LONG), (np.uint8, 0)])
@pytest.mark.sampled(6)
def test_unique(dtype, length):
    x = awkward_keys(dtype, length)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(algorithms.unique(x), np.unique(x), strict=True)


@pytest.mark.parametrize("length", [2 * 28 * 256, 1, 64, 2 * 28 * 256 + 1])
@pytest.mark.exhaustive
def test_runs_that_are_all_short_or_all_one(length):
    for x in np.arange(length, dtype=np.uint16), np.zeros(length, np.uint16):
        found = algorithms.reduce_by_key(x, 1, dtype=gp.int32)
        np.testing.assert_array_equal(found, np.unique(x, return_counts=True))


@pytest.mark.parametrize("call", [algorithms.reduce, algorithms.scan])
def test_an_identity_that_is_none_is_refused(call):
    with pytest.raises(gp.DeviceError, match="is no start value"):
        call(np.int32([1, 2]), lambda a, b: a + b, identity=10)


def test_a_partial_function_maps():
    def scaled(item, by):
        return item * by[0] if item > 1 else 0

    factors = [2]
    function = functools.partial(scaled, by=factors)
    for factors[0] in 2, 3:
        assert algorithms.reduce(np.int32([1, 2, 3]), map=function) == 5 * factors[0]


def test_a_partial_function_folds():
    def saturating(a, b, most):
        return a + b if a + b < most else most

    for most, wanted in (4, [1, 3, 4]), (2, [1, 2, 2]):
        function = functools.partial(saturating, most=most)
        assert algorithms.scan(np.int32([1, 2, 3]), function).tolist() == wanted


def test_a_program_cannot_mistake_the_pair_for_the_items():
    @gp.program
    def distinct(x):
        return len(algorithms.unique(x))

    with pytest.raises(gp.Error, match="whole arrays and then their count"):
        distinct(np.int32([5, 5, 7, 8]))


def test_a_function_that_gives_nan_for_its_identity_twice():
    def log_sum_exp(a, b):
        most = max(a, b)
        return most + gp.math.log(gp.math.exp(a - most) + gp.math.exp(b - most))

    x = np.linspace(-3, 3, 10)
    found = algorithms.reduce(x, log_sum_exp, identity=-np.inf)
    assert found == pytest.approx(np.logaddexp.reduce(x))
