"""`sort`, `argsort`, `topk` and `searchsorted`, against Python's and NumPy's."""

import numpy as np
import pytest
from samples import LONG, by_segment, for_any, integers, nullable_column, ragged, shapes
from support import FLOATS, INTEGERS, awkward_keys, stable_order

import gpucoop as gp
from gpucoop import algorithms
from gpucoop.algorithms import onesweep

pytestmark = pytest.mark.usefixtures("device")


@for_any(6, shape=shapes((0, 8), (2049, LONG)))
@pytest.mark.exhaustive
def test_pairs_of_any_shape(shape):
    keys, values = integers(shape, np.int16, 700), integers(shape, np.float32)
    order = np.argsort(keys, kind="stable")
    for found, given in zip(algorithms.sort(keys, values), (keys, values), strict=True):
        np.testing.assert_array_equal(found, np.take_along_axis(given, order, -1), strict=True)


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("length", [70, 4500])
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, np.dtype(bool)], ids=str)
@pytest.mark.sampled(120)
def test_every_type_of_key(dtype, length, descending):
    order = stable_order(x := awkward_keys(dtype, length), descending)
    np.testing.assert_array_equal(algorithms.argsort(x, descending), order, strict=True)
    assert algorithms.sort(x, descending=descending).tobytes() == x[order].tobytes()


@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.float64])
@pytest.mark.exhaustive
def test_the_large_tiles_of_a_long_sort(monkeypatch, nothing_compiled, dtype):
    monkeypatch.setattr(onesweep, "_FEW_ITEMS", 0)
    order = stable_order(x := awkward_keys(dtype, 50_001), False)
    assert algorithms.sort(x).tobytes() == x[order].tobytes()
    np.testing.assert_array_equal(algorithms.argsort(x), order)


@pytest.mark.parametrize("length", [50, LONG])
@pytest.mark.exhaustive
def test_tuples_of_keys_and_of_values_in_place(length):
    keys = integers(length, np.int8, 3), integers(2 * length, np.uint8, 9)[::2]
    values = np.arange(length), integers(length, np.float16)
    expected = [each[np.lexsort(keys[::-1])] for each in keys + values]
    algorithms.sort(keys, values, out=(keys, values))
    for found, wanted in zip(keys + values, expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("shape", [(2, 60), (LONG,), (2, LONG), (0,)], ids=str)
@pytest.mark.sampled(24)
def test_ragged_segments(shape, descending):
    x, offsets = integers(shape, np.int8), ragged(shape[-1])
    keys = -np.abs(x) if descending else np.abs(x)
    orders = by_segment(lambda each: np.argsort(each, kind="stable"), keys, offsets)
    expected = np.concatenate(
        [each + start for each, start in zip(orders, offsets, strict=False)], -1
    )
    np.testing.assert_array_equal(
        algorithms.argsort(x, descending, map=abs, offsets=offsets), expected
    )


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(
    ("shape", "k"),
    [
        ((40_000,), 20),
        ((5, 30), 7),
        ((3, 5000), 1000),
        ((2, 5000), 4000),
        ((5000,), 0),
        ((2, 140_001), 2000),
    ],
)
@pytest.mark.sampled(24)
def test_topk(shape, k, largest):
    awkward = awkward_keys(np.float32, np.prod(shape)).reshape(shape)
    ascending = np.arange(awkward.size, dtype=np.float32).reshape(shape) // 3
    for x in awkward, ascending, np.full(shape, np.nan, np.float32):
        values, indices = algorithms.topk(x, k, largest)
        expected = np.apply_along_axis(stable_order, -1, x, largest)[..., :k]
        np.testing.assert_array_equal(indices, expected, strict=True)
        assert values.tobytes() == np.take_along_axis(x, expected, -1).tobytes()


@pytest.mark.parametrize(("length", "k"), [(30, 25), (LONG, 9), (5000, 4000)])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.exhaustive
def test_topk_of_a_column(length, k, largest):
    column, valid = nullable_column(x := integers(length))
    values, indices = map(np.asarray, algorithms.topk(column, k, largest))
    best = np.flatnonzero(valid)[stable_order(x[valid], largest)][:k]
    assert indices.tolist() == [*best, *[-1] * (k - len(best))]
    np.testing.assert_array_equal(values[: len(best)], x[best])


@pytest.mark.exhaustive
def test_topk_of_tuples():
    x = integers(LONG)
    (thirds, own), indices = algorithms.topk(x, 300, map=lambda v: (v % 3, v))
    np.testing.assert_array_equal(indices, np.lexsort((-x, -(x % 3)))[:300])
    assert (own == x[indices]).all() and (thirds == own % 3).all()


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side):
    keys, x = np.sort(awkward_keys(np.float32, 300)), awkward_keys(np.float64, 200).reshape(2, 100)
    with np.errstate(invalid="ignore"):
        expected = np.searchsorted(keys, x, side)
    np.testing.assert_array_equal(algorithms.searchsorted(keys, x, side), expected, strict=True)
    assert not algorithms.searchsorted(keys[:0], x, side).any()


@pytest.mark.exhaustive
def test_a_sorted_row_for_each_row_and_tuples():
    keys, x = np.sort(integers((3, 40))), integers((3, 9))
    found = algorithms.searchsorted((keys // 10, keys % 10), x, map=lambda v: divmod(v, 10))
    np.testing.assert_array_equal(found, list(map(np.searchsorted, keys, x)))
    assert gp.explain(algorithms.searchsorted, keys, x).launches == {"search": 1}
