"""Literals and results in a column's own terms, against Arrow's conversions."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import gpucoop as gp
from gpucoop.columns.rows import Rows
from gpucoop.formats.literals import python_value
from gpucoop.formats.types import ColumnType

CENTS, BERLIN = pa.decimal128(15, 2), pa.timestamp("ms", "Europe/Berlin")


def column_of(arrow):
    return gp.Column(Rows.built(ColumnType.from_arrow(arrow), []), "x")


@pytest.mark.parametrize(
    ("arrow", "value", "spellings"),
    [
        (CENTS, Decimal("0.05"), [0.05, "0.05", Fraction(1, 20), np.float32(0.05)]),
        (CENTS, Decimal("-24.00"), [-24, -24.0, np.int8(-24)]),
        (pa.decimal128(38, 1), Decimal(f"{10**37 + 1}e-1"), [Fraction(10**37 + 1, 10)]),
        (
            pa.date32(),
            date(1994, 1, 1),
            ["1994-01-01", np.datetime64("1994"), datetime(1994, 1, 1)],
        ),
        (pa.date64(), date(1969, 12, 31), ["1969-12-31"]),
        (pa.time32("s"), time(1, 2, 3), ["01:02:03", np.timedelta64(3723, "s")]),
        (pa.timestamp("us"), datetime(1, 2, 3, 4, 5, 6, 7), ["0001-02-03T04:05:06.000007000"]),
        (BERLIN, datetime(2024, 7, 1, 10, tzinfo=UTC), ["2024-07-01 12:00", "2024-07-01T11:00+01"]),
        (pa.timestamp("ns"), np.datetime64(10**18 + 1, "ns"), []),
    ],
    ids=str,
)
def test_both_ways(arrow, value, spellings):
    column, data = column_of(arrow), pa.array([value], arrow).buffers()[1]
    stored = int.from_bytes(data[: arrow.bit_width // 8], "little", signed=True)
    assert [column.literal(each) for each in (value, *spellings)] == [stored] * (len(spellings) + 1)
    back = python_value(column.type, stored)
    assert (back, type(back)) == (value, type(value))


def test_a_float_is_rounded_as_the_column_would():
    assert column_of(pa.float32()).literal(0.1).dtype == np.float32
    assert [column_of(pa.float32()).literal(each) for each in (10**309, "inf", 1e300)] == [
        np.inf
    ] * 3


def test_a_time_beyond_pythons_comes_as_numpys():
    assert python_value(column_of(pa.date32()).type, 2**31 - 1) == np.datetime64(2**31 - 1, "D")


@pytest.mark.parametrize(
    ("arrow", "literal", "message"),
    [
        (CENTS, 0.1 + 0.2, "column 'x': 0.30000000000000004 lies between two values of decimal"),
        (CENTS, 10**13, "outside the range"),
        (CENTS, "1e999999999", "outside the range"),
        (CENTS, float("nan"), "outside the range"),
        (CENTS, "five", "'five' is not a number"),
        (CENTS, date(2000, 1, 1), "a number or its text"),
        (pa.uint8(), 256, "outside the range of uint8"),
        (pa.date32(), 8766, "a date, a datetime or ISO text; got 8766"),
        (pa.date32(), "1994-01-01 12:00", "between two values"),
        (pa.date32(), "1/1/1994", "ISO 8601"),
        (BERLIN, "2024-03-31T02:30", "the clocks skip or repeat"),
        (pa.timestamp("s"), "2024-01-01T00:00Z", "has no time zone"),
        (pa.timestamp("ns"), "2024-01-01T00:00:00.000000001", "finer than microseconds"),
        (pa.timestamp("ns"), "2300-01-01", "outside the range"),
        (pa.timestamp("s", "Mars/Olympus"), "2024-01-01", "does not know the time zone"),
    ],
    ids=str,
)
def test_refused(arrow, literal, message):
    with pytest.raises(gp.Error, match=message):
        column_of(arrow).literal(literal)
