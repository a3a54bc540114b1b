"""`Column.sum` and its kin, against Python's exact arithmetic on the values that were encoded."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal, localcontext
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from encoders import (
    Case,
    bit_packed,
    in_runs,
    looked_up,
    narrow,
    patched_alp,
    patched_integers,
    plain,
    run_ends,
    some_rows,
    with_nulls,
)
from support import random_bits

import gpucoop as gp
from gpucoop import codec

ROWS = 70_000
METHODS = "sum", "min", "max", "mean", "count"


def assert_reduces(case, method, **options):
    present = case.values if case.valid is None else case.values[case.valid]
    is_float = case.values.dtype.kind in "fV"
    numbers = present.astype(float).tolist() if is_float else present.tolist()
    found = getattr(case.column, method)(**options)
    if method == "count" or not numbers:
        assert found == (len(numbers) if method == "count" else None)
    elif method in ("min", "max"):
        wanted = (min if method == "min" else max)(n for n in numbers if n == n)
        assert (found, type(found)) == (wanted, type(wanted))
    elif is_float:
        count = len(numbers) if method == "mean" else 1
        error = 1e-13 * math.fsum(map(abs, numbers)) / count
        assert found == pytest.approx(math.fsum(numbers) / count, abs=error, rel=0)
    elif method == "mean":
        assert found == float(Fraction(sum(numbers), len(numbers)))
    else:
        assert (found, type(found)) == (sum(numbers), int)


def finite_alp(dtype):
    """A third of the outer patches lie on inner ones."""
    integer = f"i{np.dtype(dtype).itemsize}"
    inner, rows = (
        patched_integers(integer, 12, ROWS, some_rows(ROWS, 0.33)),
        some_rows(ROWS, 0.02, 1),
    )
    values = inner.values.astype(dtype) * dtype(10) * dtype(1e-3)
    values[rows] = np.random.default_rng(2).normal(0, 1e6, len(rows))
    return Case(codec.alp(inner.column, 3, 1, patches=(rows, values[rows])), values)


def sparse_over_nulls():
    """Its patches make rows null, and valid again; those around it do neither."""
    fill, rows = with_nulls(patched_integers("i4", 3, ROWS)), some_rows(ROWS, 0.2, 5)
    fixes = with_nulls(plain(random_bits("i4", len(rows), 6)))
    values, valid = fill.values.copy(), fill.valid.copy()
    values[rows], valid[rows] = fixes.values, fixes.valid
    column = codec.sparse(fill.column, (rows, fixes.column))
    reals, rows = values.astype("f4") * np.float32(1), some_rows(ROWS, 0.2, 8)
    reals[rows] = rows
    return Case(codec.alp(column, 0, 0, patches=(rows, reals[rows])), reals, valid)


def of_several_trees():
    parts = [patched_integers("i2", 5, 40_000), plain(random_bits("i2", 3)), plain(np.int16([]))]
    parts += [with_nulls(plain(random_bits("i2", 2000)), 1), patched_integers("i2", 9, 30_001)]
    valid = [
        np.ones(len(each.values), bool) if each.valid is None else each.valid for each in parts
    ]
    column = codec.concatenate([each.column for each in parts])
    return Case(column, np.concatenate([each.values for each in parts]), np.concatenate(valid))


def runs():
    ends = run_ends(ROWS, 9)
    return in_runs(ends, with_nulls(plain(random_bits("i4", len(ends)))))


def dictionary(size):
    codes = patched_integers("u2", 9, ROWS, [])
    rows = some_rows(ROWS, 0.01)
    codes.values[rows] = size - 1
    codes = Case(bit_packed(codes.values, 9, rows), codes.values)
    return looked_up(codes, with_nulls(patched_integers("i8", 20, size)))


CASES = {
    "u4": lambda: patched_integers("u4", 7, ROWS),
    "alp f4": lambda: finite_alp(np.float32),
    "i8 with nulls": lambda: with_nulls(patched_integers("i8", 33, ROWS)),
    "i1": lambda: patched_integers("i1", 3, ROWS),
    "sparse": sparse_over_nulls,
    "trees": of_several_trees,
    "u8": lambda: patched_integers("u8", 64, ROWS),
    "alp f8": lambda: with_nulls(finite_alp(np.float64)),
    "u2 of no bits": lambda: patched_integers("u2", 0, ROWS),
    "runs": runs,
    "dictionary": lambda: dictionary(600),
    "large dictionary": lambda: dictionary(9000),
    "bool": lambda: with_nulls(plain(random_bits("u1", ROWS) > 9)),
    "f2": lambda: plain(np.linspace(-9, 6e4, ROWS).astype("f2")),
    "bf16": lambda: plain(np.linspace(-9, 3e38, ROWS).astype(ml_dtypes.bfloat16)),
}


@pytest.mark.sampled(20)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", CASES)
def test_whole_and_sliced(name, method, device):
    case = CASES[name]()
    for rows in (slice(None), slice(1500, 34_268), slice(1023, 1025), slice(7, 7)):
        assert_reduces(case[rows], method)


@pytest.mark.parametrize("width", [1, 17, 31, 32])
def test_every_width_shares_the_kernel(width, each_order):
    values = narrow("u4", width, 5000)
    for _ in each_order():
        assert_reduces(Case(bit_packed(values, width), values), "sum")


def test_nan_is_skipped_by_extremes_and_not_by_sums(device):
    assert_reduces(patched_alp("f4", 3000), "max")
    column = codec.concatenate([np.float32([np.nan]), codec.constant(-np.inf, 3, np.float32)])
    assert column.max() == -np.inf
    assert math.isnan(column[:1].max())
    assert math.isnan(column.sum())


def test_where_all_is_null_there_is_none(device):
    column = codec.constant(None, 5000, np.int32)
    assert [getattr(column, method)() for method in METHODS] == [None] * 4 + [0]


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_sums_beyond_64_bits(dtype, device):
    info = np.iinfo(dtype)
    for value in (17 * 10**17, info.max, info.min, 2**32 - 1, info.min + 2**32 - 1):
        for rows in (10, ROWS):
            assert codec.plain(np.full(rows, value, dtype)).sum() == value * rows
    assert_reduces(plain(random_bits(dtype, ROWS)), "sum")


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("value", [-(2**31), 2**31 - 1])
def test_narrow_integers_add_up_beyond_64_bits(value):
    assert codec.constant(value, 2**33 + 5, np.int32).sum() == value * (2**33 + 5)


def test_decimals_are_exact(device):
    unscaled = np.int64([10**18 - 1] * 40 + [-7])
    column = codec.decimal(unscaled, 18, 3)
    assert column.sum() == Decimal(f"{sum(unscaled.tolist())}e-3")
    assert column.min() == Decimal("-0.007")
    with localcontext(prec=35):
        assert column.mean() == column.sum() / 41


def test_times_come_as_pythons(device):
    days, zeros = plain(np.int32([19000, -3, 4])).column, np.zeros(3, "i4")
    column = codec.date_time(days, zeros + 60, zeros + 5, "ms", "+01:00")
    assert column.min() == datetime(1969, 12, 29, 0, 1, 0, 5000, UTC)
    assert column.min().time() == time(1, 1, 0, 5000)
    assert column.mean().date() == date.fromordinal(date(1970, 1, 1).toordinal() + 19001 // 3)
    with pytest.raises(TypeError, match="a timestamp has a min, a max and a mean, but no sum"):
        column.sum()


def test_explain_shows_that_nothing_is_decoded(device):
    case = patched_integers("u4", 7, ROWS)
    explanation = gp.explain(case.column.sum)
    assert explanation.provider == "fused"
    assert "codec.reduce" in explanation.ir
    assert 0 < explanation.workspace_bytes < 100
    assert gp.explain(case.column.count).provider is None
    assert gp.explain(dictionary(9000).column.min).provider == "staged"
    with pytest.raises(ValueError, match="the provider is one of fused, staged; got 'fast'"):
        case.column.sum(provider="fast")


def test_a_bad_code_is_an_error(device):
    with pytest.raises(gp.DeviceError, match="the code 9 for 2 values"):
        codec.dictionary(np.uint8([0, 9, 1]), np.int32([5, 6])).sum()
