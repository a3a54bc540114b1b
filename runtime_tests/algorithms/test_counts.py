"""`select` and `histogram`, against NumPy."""

import numpy as np
import pytest
from samples import LONG, for_any, integers, nullable_column, shapes

from gpucoop import algorithms

pytestmark = pytest.mark.usefixtures("device")


@for_any(8, shape=shapes((0, 8), (2049, LONG)))
@pytest.mark.exhaustive
def test_select_from_any_shape(shape):
    x, y = integers(shape), integers(shape, np.float32) / 2
    (first, second), counts = algorithms.select((x, y), lambda pair: pair[0] % 3)
    for row, count in enumerate(counts):
        np.testing.assert_array_equal(first[row, :count], x[row, x[row] % 3 != 0])
        np.testing.assert_array_equal(second[row, :count], y[row, x[row] % 3 != 0])


def test_one_row_is_cut_unless_out_is_given():
    x = integers(LONG)
    for mask in x > 50, x > 100, x < 100:
        np.testing.assert_array_equal(algorithms.select(x, mask), x[mask], strict=True)
    expected = x[x > 0]
    result, count = algorithms.select(x, x > 0, out=x)
    assert result is x and count == len(expected) and (x[:count] == expected).all()


@pytest.mark.exhaustive
def test_a_column_has_its_nulls_left_out():
    column, valid = nullable_column(x := integers(LONG))
    found = algorithms.select(column, lambda v: v < 10, map=lambda v: 2 * v)
    np.testing.assert_array_equal(found, 2 * x[valid & (x < 5)])
    expected = np.bincount(x[valid & (x >= 0)], minlength=300)
    np.testing.assert_array_equal(algorithms.histogram(column, 300), expected)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool])
@pytest.mark.parametrize(
    ("shape", "bins"), [((2, LONG), 50), ((7, 20), 9), ((LONG,), 10_000), ((0,), 1)]
)
@pytest.mark.sampled(24)
def test_a_histogram_of_bin_numbers(shape, bins, dtype):
    x = (integers(shape, np.int64) + (integers(shape) % 7 == 0) * np.int64(2**32)).astype(dtype)
    expected = (x[..., None] == np.arange(bins)).sum(-2)
    np.testing.assert_array_equal(algorithms.histogram(x, bins), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.sampled(6)
def test_a_histogram_has_the_edges_of_numpy(dtype):
    for bins, ends in (7, (-0.3, 0.9)), (200, (1, 2001)), (250, (-1e6, 1e-3)):
        edges = np.linspace(*ends, bins + 1).astype(dtype)
        beside = (
            [edges - 1, edges + 1]
            if dtype is np.int32
            else [np.nextafter(edges, dtype(way)) for way in (-np.inf, np.inf)]
        )
        x = np.resize(np.concatenate([edges, *beside]), LONG)
        x[-2:] = (0, 0) if dtype is np.int32 else (np.nan, np.inf)
        expected = np.histogram(x, bins, ends)[0]
        np.testing.assert_array_equal(algorithms.histogram(x, bins, ends), expected)


@pytest.mark.parametrize("ends_type", [np.float32, np.float64])
@pytest.mark.sampled(4)
def test_the_type_of_the_range_settles_the_edges(ends_type):
    for bins in range(3, 40):
        x = np.arange(1, bins + 2, dtype=np.float32) / 10
        ends = ends_type(x.min()), ends_type(x.max())
        np.testing.assert_array_equal(
            algorithms.histogram(x, bins, ends), np.histogram(x, bins, ends)[0]
        )
