"""`scan` and `batches`, against pyarrow's filters on what the vortex package reads."""

import cProfile
import gc
import math
import pstats
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from children import in_a_child
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sample import noise
from written import assert_same_table, prose, with_nulls, write

import gpucoop as gp
from gpucoop.columns.segments import Loaded
from gpucoop.formats.reader import Reader
from gpucoop.ops.table import opening, scanning

ROWS = 20_000
A, B, ROW = noise(ROWS, 5), noise(ROWS, 6), np.arange(ROWS)
LONG = "z" * 70
"""Zone maps cut strings of over 64 bytes."""


def table():
    """Most columns rise, so that their three zones differ."""
    reals = np.where(B % 11 == 0, np.nan, ROW // 100 / 10).astype("f4")
    reals[:8192][np.isnan(reals[:8192])] = -math.inf
    return pa.table(
        {
            "id": ROW * 3 + A % 3,
            "small": pa.array(
                (A % 200).astype("u1"), mask=(ROW > 8000) & (ROW < 16384) | (B[3] == B)
            ),
            "real": with_nulls(reals, 13),
            "flag": with_nulls(ROW > 9000, 5),
            "cents": pa.array((ROW // 7).tolist(), pa.decimal128(12, 2)),
            "wide": with_nulls([int(n - 100) * 10**20 for n in ROW // 99], 6, pa.decimal128(30, 1)),
            "day": pa.array((ROW // 50).astype("i4"), pa.date32()),
            "when": pa.array(ROW * 1000, pa.timestamp("ms", "UTC")),
            "key": with_nulls([f"{LONG * int(n > 150)}k{n:03}" for n in ROW // 100], 8),
            "text": prose(ROWS),
            "list": with_nulls([[a] * (a % 3) for a in A.tolist()], 4),
            "pair": pa.StructArray.from_arrays(
                [A % 9, pa.FixedSizeListArray.from_arrays(np.repeat(B, 2), 2)],
                "ab",
                mask=pa.array(B % 7 == 0),
            ),
        }
    )


LITERALS = {
    "id": [-1, 0, 24575, 24576.5, 50000, 2**40, math.inf],
    "small": [-3, 0, 17, 199, 255, 300],
    "real": [-math.inf, 0.0, 0.1, 0.5, 8.1, 19.9, math.nan, 1e300],
    "flag": [False, True],
    "cents": [Decimal("0.00"), Decimal("1170.00"), Decimal("1170.005"), Decimal("-5")],
    "wide": [Decimal(-(10**22)), Decimal(0), Decimal(5 * 10**21), Decimal("0.5")],
    "day": [date(1970, 1, 1), date(1970, 6, 13), date(2000, 1, 1)],
    "when": [datetime(1970, 1, 1, 3, tzinfo=UTC), datetime(1970, 1, 1, 2, 0, 0, 1, tzinfo=UTC)],
    "key": ["", "k081", "k0815", "k150", LONG, LONG + "k170", LONG + "k999"],
    "text": ["the", "fox", "Zürich", "東"],
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    return {writer: write(folder, table(), writer, writer) for writer in ("default", "older")}


def filtered(whole, columns, filters):
    """pyarrow cannot filter views of strings, so it picks the rows of the table as it was given."""
    return whole.filter(pq.filters_to_expression(filters)).select(columns)


@st.composite
def conditions(draw):
    name = draw(st.sampled_from(list(LITERALS)))
    operator = draw(st.sampled_from(["==", "!=", "<", "<=", ">", ">=", "in", "not in"]))
    literal = st.sampled_from([*LITERALS[name], None])
    return name, operator, draw(st.lists(literal, max_size=3) if "in" in operator else literal)


@pytest.mark.parametrize("writer", ["default", "older"])
@pytest.mark.exhaustive
@settings(max_examples=60)
@seed(0)
@given(st.lists(st.lists(conditions(), min_size=1, max_size=2), min_size=1, max_size=2))
def test_drawn_filters(writer, paths, device, filters):
    try:
        wanted = filtered(table().select(list(LITERALS)), ["id"], filters)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return  # It cannot find one type for some of these literals and columns.
    assert_same_table(gp.read_vortex(paths[writer]).scan(["id"], filters).to_arrow(), wanted)


def test_a_filter_on_numbers_and_strings(paths, device):
    filters = [("id", ">=", 25000), ("key", "not in", ["k090", None])]
    found = gp.read_vortex(paths["default"]).scan(["id"], filters)
    assert_same_table(found.to_arrow(), filtered(table(), ["id"], filters))


@pytest.mark.parametrize(
    "filters",
    [
        [("small", "<", 9)],
        [[("id", "<", 99)], [("id", ">", 59000)]],
        [("id", "<", 0)],
        [("id", "!=", -1)],
    ],
    ids=["scattered", "two ends", "none", "all"],
)
@pytest.mark.exhaustive
def test_rows_of_every_type(filters, paths, device, monkeypatch):
    files, wanted = gp.read_vortex([paths["default"], paths["older"]]), table()
    wanted = filtered(pa.concat_tables([wanted, wanted]), wanted.column_names, filters)
    assert_same_table(files.scan(filters=filters).to_arrow(), wanted)
    assert files.scan([], filters).num_rows == wanted.num_rows
    batches = [
        pa.table({name: column.decode().to_arrow() for name, column in batch.items()})
        for batch in files.batches(filters=filters, batch_size=15000)
    ]
    assert all(0 < len(each) <= 15000 for each in batches)
    assert_same_table(pa.concat_tables(batches) if batches else wanted[:0], wanted)
    monkeypatch.setattr(scanning, "_SHARE_FOR_A_BATCH", 2**50)
    monkeypatch.setattr(scanning, "MOST_ROWS", 20000)
    assert_same_table(files.scan(filters=filters).to_arrow(), wanted)


@pytest.fixture
def reads(monkeypatch):
    """The size of each read of a file."""
    sizes, read_into = [], Reader.read_into
    monkeypatch.setattr(
        Reader, "read_into", lambda *given: (sizes.append(len(given[1])), read_into(*given))
    )
    return sizes


@pytest.mark.parametrize("writer", ["default", "older"])
@pytest.mark.exhaustive
def test_zone_maps_spare_the_reading(writer, device, tmp_path, reads):
    rows = np.arange(1_500_000)
    path = write(
        tmp_path, {"id": rows * 5 + noise(len(rows), 1) % 5, "x": noise(len(rows), 2)}, writer
    )
    files, filters = gp.read_vortex(path), [("id", ">=", 3_000_000), ("id", "<", 3_075_000)]
    plan = gp.explain(files.scan, filters=filters)
    reads.clear()
    assert files.scan(filters=filters).num_rows == 15000
    assert sum(reads) == pytest.approx(plan.bytes_read, rel=0.01)
    assert sum(reads) < path.stat().st_size / 10
    assert plan.bytes_read + plan.bytes_spared == pytest.approx(path.stat().st_size, rel=0.01)
    assert f"zone maps spare {plan.bytes_spared:,}" in repr(plan)


@pytest.mark.exhaustive
def test_batches_hold_a_few_chunks_at_a_time(device, tmp_path, reads, capsys):
    numbers = noise(1_500_000, 2)
    files, total, most = gp.read_vortex(write(tmp_path, {"x": numbers})), 0, 0
    gc.collect()
    before = sum(isinstance(each, Loaded) for each in gc.get_objects())
    for batch in files.batches(batch_size=2**17, progress=True):
        total += batch["x"].sum()
        most = max(most, sum(isinstance(each, Loaded) for each in gc.get_objects()) - before)
    assert (total, most <= 4) == (numbers.sum(), True)
    assert sum(reads) < 1.01 * (tmp_path / "table.vortex").stat().st_size
    assert "1.50M/1.50M" in capsys.readouterr().err


@pytest.mark.exhaustive
def test_a_dropped_batch_goes_and_a_fork_cannot_go_on(simulator, paths):
    batches = gp.read_vortex([paths["default"]] * 3).batches(["id"], batch_size=ROWS)
    (loaded,) = map(weakref.ref, next(batches)["id"]._rows.kept)
    assert loaded() is None

    def go_on():
        with pytest.raises(gp.Error, match="forked process"):
            next(batches)

    assert in_a_child(go_on)() == 0
    assert len(list(batches)) == 2


@pytest.mark.exhaustive
@pytest.mark.threads
def test_threads_first_use_a_column_together(device, paths):
    wanted, interval = table()["id"], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for _ in range(20):
            column = gp.read_vortex([paths["default"]] * 20)["id"]
            with ThreadPoolExecutor(4) as threads:
                found = threads.map(gp.Column.sum, [column[n : n + 1] for n in range(4)])
            assert list(found) == wanted[:4].to_pylist()
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.exhaustive
def test_literals_that_python_would_round(device, tmp_path):
    times = pa.array([1, 2], pa.timestamp("ns", "UTC"))
    files = gp.read_vortex(write(tmp_path, {"x": [2**60, 2**60 + 24], "t": times}))
    for condition in (("x", "==", 2.0**60), ("t", "<", times[1]), ("t", "in", times[:1])):
        assert np.asarray(files.scan(["x"], [condition])["x"]).tolist() == [2**60]


def test_literals_that_a_float_would_round(device, tmp_path):
    whole = {"x": np.float64([2**53, 2**53 + 2]), "y": np.float32([1, math.inf])}
    files = gp.read_vortex(write(tmp_path, whole))
    for condition in (("x", "<", 2**53 + 1), ("y", "in", [1, 1e300])):
        assert np.asarray(files.scan(["x"], [condition])["x"]).tolist() == [2**53]


@pytest.mark.parametrize("operator", ["in", "not in"])
@pytest.mark.parametrize("members", [[0], [-0.0, 2.0], [0.0, -0.0], [-1e-60]], ids=str)
@pytest.mark.exhaustive
def test_a_set_tells_the_zeros_apart(operator, members, device, tmp_path):
    whole = pa.table({"x": np.array([0.0, -0.0, 1.0, 2.0, math.nan], "f4")})
    found = gp.read_vortex(write(tmp_path, whole)).scan(filters=[("x", operator, members)])
    assert_same_table(found.to_arrow(), filtered(whole, ["x"], [("x", operator, members)]))


@pytest.mark.exhaustive
def test_codes_are_the_same_in_every_batch(paths, device):
    files = gp.read_vortex(paths["default"])
    batches = files.batches(["key"], [("small", "<", 100)], batch_size=9000)
    assert (
        {each["key"].literal("k100") for each in batches} == {files["key"].literal("k100")} == {100}
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["id"], "columns is a list of names"),
        ([["id", "id"]], "named only once"),
        ([["ID"]], "the columns are 'id', .*; got 'ID'"),
        ([None, []], "filters are a list of conditions"),
        ([None, ("id", "<", 5)], "filters are a list of conditions"),
        ([None, pa.compute.field("id") < 5], "filters are a list of conditions"),
        ([None, [("id", "<")]], r"a condition is \(column, operator, value\)"),
        ([None, [("id", "like", 5)]], "the operator is one of"),
        ([None, [("key", "in", "abc")]], "'in' takes a list or a set"),
        ([None, [("key", "<", 5)]], "the filter on 'key': a literal of string is a str"),
        ([None, [("id", "<", np.timedelta64(5, "ns"))]], "a literal of int64 is a number"),
        ([None, [("id", "in", np.array(3))]], "'in' takes a list or a set"),
        ([None, [("day", "<", 5)]], "the filter on 'day': a literal of date"),
        ([None, [("list", "==", None)]], r"the filter on 'list': .*list\(int64\)"),
        ([None, [("id", "<", 5)] * 129], "at most 128 conditions"),
    ],
)
def test_a_bad_request(arguments, message, paths, simulator):
    for method in ("scan", "batches"):
        with pytest.raises(gp.Error, match=message):
            getattr(gp.read_vortex(paths["default"]), method)(*arguments)


def test_files_that_do_not_belong_together(simulator, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_MOST_OPEN", 1)
    tables = {"x": [1], "y": [2]}, {"y": [3], "x": ["a"]}, {"x": [1]}
    a, b, c = (write(tmp_path, each, name=name) for each, name in zip(tables, "abc", strict=True))
    with pytest.raises(gp.Error, match=r"only one of .*a and .*c has the column 'y'"):
        gp.read_vortex([a, c])
    files = gp.read_vortex([a, b])
    with pytest.raises(
        gp.Error, match=r"column 'x': it must have one type; got int64 in .*a and str"
    ):
        files.scan()
    assert np.asarray(files["y"].decode()).tolist() == [2, 3]
    files = gp.read_vortex([a, b])
    c.replace(b)
    with pytest.raises(gp.Error, match="b has changed since it was opened"):
        files["y"].decode()


@pytest.mark.exhaustive
def test_work_is_linear_in_the_columns(simulator, tmp_path):
    def calls(count):
        path = write(tmp_path, {f"c{n}": np.arange(3) * n for n in range(count)})
        with cProfile.Profile() as profile:
            files = gp.read_vortex(path)
            assert str(files).count("int64") == count
            assert files.scan()[f"c{count - 1}"].to_arrow()[2].as_py() == 2 * (count - 1)
        return pstats.Stats(profile).total_calls

    calls(20)
    assert calls(1000) < 11 * calls(100)


@pytest.mark.exhaustive
def test_python_does_no_work_for_each_chunk(unchecked, tmp_path):
    def calls(chunks):
        path = write(tmp_path, {"x": noise(chunks * 2**17, 1) % 4})
        gp.read_vortex(path)["x"].count()
        with cProfile.Profile() as profile:
            gp.explain(gp.read_vortex(path)["x"].decode)
        stats = pstats.Stats(profile).stats.items()
        return sum(
            own[0] for (file, *_), own in stats if "/formats/" in file or "/columns/" in file
        )

    assert calls(64) < calls(8) + 56
