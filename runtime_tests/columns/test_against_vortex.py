"""The vortex package writes, and says what is right."""

import os
import runpy
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sample import noise, table
from support import ROOT, random_bits

import gpucoop as gp

vortex = pytest.importorskip("vortex")

ROWS = 5000
A, B, ROW = noise(ROWS, 5), noise(ROWS, 6), np.arange(ROWS)
FOLDER = os.environ.get("VORTEX_FILES")
REAL_FILES = sorted(Path(FOLDER).glob("*.vortex")) if FOLDER else []


def assert_as_in_vortex(column, wanted):
    """Floats are compared as bits."""
    for rows in (slice(None), slice(len(column) // 3 + 1, -2)):
        found = column[rows].decode().to_arrow()
        found.validate()
        assert found.type == wanted.type
        bits = (
            getattr(pa, f"int{found.type.bit_width}")()
            if pa.types.is_floating(found.type)
            else found.type
        )
        assert found.view(bits).equals(wanted[rows].view(bits))


def columns_of(path):
    return vortex.open(str(path)).scan().read_all().to_arrow_table()


def decimals(numbers, *digits):
    kind = pa.decimal128 if digits[0] <= 38 else pa.decimal256
    return pa.array(
        [None if n is None else Decimal(f"{n}e-{digits[1]}") for n in numbers], kind(*digits)
    )


ARRAYS = {
    "vortex.zigzag": lambda: pa.array(np.where(B % 50 == 0, -A, A % 9 - 4)),
    "vortex.alprd": lambda: pa.array(np.where(B % 99 == 0, [np.nan, -0.0] * 2500, A / (B + 1.0))),
    "vortex.sequence": lambda: pa.array(20000 - 3_000_000_007 * ROW),
    "vortex.sparse": lambda: pa.array(A.astype("i4"), mask=B % 40 != 0),
    "vortex.masked": lambda: pa.array(np.full(ROWS, 1.5, "f2"), mask=B % 2 == 0),
    "vortex.constant": lambda: pa.nulls(ROWS, pa.int8()),
    "fastlanes.rle": lambda: pa.array(A[ROW // 5] << 20, mask=B % 9 == 0),
    "vortex.bool": lambda: pa.array(A % 2 == 0, mask=B % 3 == 0)[3:],
    "vortex.ext": lambda: pa.array((A % 86400).astype("i4"), pa.time32("s")),
    "vortex.decimal": lambda: decimals(
        [int(a) * 10**20 - int(b) * 10**21 for a, b in zip(A, B, strict=True)], 38, 4
    ),
    "vortex.decimal_byte_parts": lambda: decimals((A % 200 - 100).tolist(), 50, 1),
}


@pytest.mark.parametrize("encoding", ARRAYS)
def test_an_array_in_memory(encoding, device):
    array = vortex.compress(vortex.array(ARRAYS[encoding]()))
    context = vortex.ArrayContext()
    array.serialize(context)
    assert encoding in str(context).split(", ")
    assert_as_in_vortex(gp.Column.from_vortex(array), array.to_arrow_array())


def test_an_array_that_vortex_has_sliced_or_chunked(device):
    array = vortex.compress(vortex.array(pa.array((A % 100).astype("u4")))).slice(700, 4000)
    assert_as_in_vortex(gp.Column.from_vortex(array), array.to_arrow_array())
    chunked = pa.chunked_array([A[:10], A[:0], A[10:]])
    assert_as_in_vortex(gp.Column.from_vortex(vortex.array(chunked)), chunked.combine_chunks())


def test_a_slice_that_vortex_cannot_serialize():
    patched = vortex.compress(vortex.array(table()["patched"].combine_chunks()))
    with pytest.raises(gp.Error, match="pass the whole array and slice the Column"):
        gp.Column.from_vortex(patched.slice(5, 2000))


def test_a_file_of_many_chunks(device, tmp_path):
    a, b = noise(600_000, 1), noise(600_000, 2)
    wide = pa.table({"codes": noise(20, 3)[a % 20] << 20, "growing": b % (1 + np.arange(len(b)))})
    vortex.io.write(wide, str(path := tmp_path / "long.vortex"))
    for name, column in gp.read_vortex(path).items():
        assert_as_in_vortex(column, columns_of(path)[name].combine_chunks())
    assert sum(gp.explain(column.decode).trees.values()) > 3


def test_a_dictionary_whose_values_have_a_sparse_validity(device, tmp_path):
    cubes = np.repeat(np.arange(100) ** 3, 50)
    vortex.io.write(pa.table({"x": pa.array(cubes, mask=cubes == 8)}), path := str(tmp_path / "x"))
    assert "validity(plain<i64>, sparse" in repr(gp.explain(gp.read_vortex(path)["x"].decode))
    assert_as_in_vortex(gp.read_vortex(path)["x"], pa.array(cubes, mask=cubes == 8))


def test_files_without_a_plain_table(device, tmp_path):
    path, values = str(tmp_path / "odd.vortex"), pa.array(random_bits("i4", ROWS))
    vortex.io.write(vortex.array(values), path)
    assert_as_in_vortex(gp.read_vortex(path)["values"], values)
    long = noise(300_000, 1)  # So few nulls are sparse, and their chunk is longer than the data's.
    rows = pa.StructArray.from_arrays([pa.array(long)], ["x"], mask=pa.array(long % 9999 == 0))
    vortex.io.write(vortex.array(rows), path)
    assert_as_in_vortex(gp.read_vortex(path)["x"], rows.flatten()[0])
    vortex.io.write(table()[:0], path)
    assert_as_in_vortex(gp.read_vortex(path)["times"], table()["times"][:0].combine_chunks())


@pytest.mark.parametrize("method", ["max", "sum", "min"])
@pytest.mark.parametrize("digits", [38, 76])
@pytest.mark.sampled(6)
def test_decimals_of_several_words(digits, method, device):
    pairs = zip(A.tolist(), B.tolist(), strict=True)
    numbers = [(a % 7 - 3) * 10 ** (digits - 6) + b * 2**34 if b % 9 else None for a, b in pairs]
    column = gp.Column.from_vortex(vortex.array(array := decimals(numbers, digits, 4)))
    assert getattr(column, method)() == getattr(pc, method)(array).as_py()


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.stem)
def test_reductions_of_a_real_file(path, device):
    wanted = columns_of(path)
    for name, column in gp.read_vortex(path).items():
        if column.type.is_flat:
            assert column.max() == pc.max(wanted[name]).as_py()
            if column.type.unit is None:
                assert column.sum() == pytest.approx(
                    pc.sum(wanted[name]).as_py(),
                    rel=Decimal("1e-12") if column.type.scale else 1e-12,
                )


def test_query_6(device):
    example = runpy.run_path(str(ROOT / "examples" / "query6.py"))
    found = example["query6"](gp.read_vortex(example["PATH"]), np.zeros((), np.int64))
    assert found == example["with_pyarrow"](columns_of(example["PATH"]))
