"""Strings as codes: one numbering for all chunks, which kernels compare with literals."""

import gc
import pickle
import runpy
import weakref

import numpy as np
import pyarrow as pa
import pytest
from sample import noise
from support import ROOT
from written import prose, read, with_nulls, write

import gpucoop as gp
from gpucoop import coop
from gpucoop.ops.column import codes


def files(folder):
    """Their dictionaries differ, and the last two have none."""
    tables = (
        with_nulls([["pear", "fig", "", "épi"][n % 4] for n in noise(1500, 1)], 7),
        pa.array([["plum", "fig"][n % 2] for n in noise(1200, 2)]),
        pa.array(prose(300)),
        pa.nulls(70, pa.string()),
    )
    paths = [write(folder, {"x": each}, name=str(n)) for n, each in enumerate(tables)]
    return gp.read_vortex(paths)["x"], pa.chunked_array(tables).to_pylist()


@pytest.mark.parametrize("few", [codes._FEW, 0])
@pytest.mark.exhaustive
def test_one_numbering(few, device, tmp_path, monkeypatch):
    monkeypatch.setattr(codes, "_FEW", few)
    column, strings = files(tmp_path)
    ordered = sorted(set(strings) - {None}, key=str.encode)
    numbers, values = column[1000:].dictionary()
    assert np.asarray(values).tolist() == ordered
    wanted = [each and ordered.index(each) if each != "" else 0 for each in strings[1000:]]
    for each in (numbers, pickle.loads(pickle.dumps(numbers))):
        assert each.decode().to_arrow().to_pylist() == wanted
        assert each.literal("fig") == column.literal("fig") == ordered.index("fig")
    assert (column.min(), column.max(), column[1500:2700].max()) == ("", ordered[-1], "plum")


@gp.kernel
def compare(column, out, text: gp.Const):
    items, valid = coop.load(coop.this_block(), column, 8, offset=gp.block_idx.x * 1024)
    for code, is_valid in zip(items, valid, strict=True):
        gp.atomic.add(out, 0, is_valid and code == column.literal(text))
        gp.atomic.add(out, 1, is_valid and code < column.literal(text))


@pytest.mark.parametrize("text", ["fig", "not there"])
@pytest.mark.exhaustive
def test_a_kernel_compares_codes_with_text(text, device, tmp_path):
    column, strings = files(tmp_path)
    known = [each.encode() for each in strings if each is not None]
    for given in (column, column.dictionary().codes):
        compare[3, 128](given, out := np.zeros(2, "i4"), text)
        assert out.tolist() == [known.count(text.encode()), sum(x < text.encode() for x in known)]


@pytest.mark.exhaustive
def test_codes_and_their_strings_go_with_their_column(device, tmp_path):
    column = gp.read_vortex(write(tmp_path, {"x": [f"own {n}" for n in range(99)]}))["x"]
    compare[1, 128](column, np.zeros(2, "i4"), "own 5")
    kept, strings = len(column._rows.kept), weakref.ref(column._rows.whole.strings)
    assert [column[n:].min() for n in (1, 2)] == ["own 1", "own 10"]
    assert len(column._rows.kept) == kept
    del column
    gp.synchronize()
    gc.collect()
    assert strings() is None


@pytest.mark.exhaustive
def test_what_codes_are_not_for(device, tmp_path, monkeypatch):
    column, _ = files(tmp_path)
    with pytest.raises(TypeError, match="pass the codes of its dictionary"):
        gp.algorithms.reduce(column)
    with pytest.raises(TypeError, match="no sum"):
        column.sum()
    with pytest.raises(TypeError, match="columns of one type"):
        gp.codec.concatenate(
            [column.dictionary().codes, gp.read_vortex(tmp_path / "1")["x"].dictionary().codes]
        )
    monkeypatch.setattr(codes, "MOST_STRINGS", 100)
    with pytest.raises(ValueError, match="column 'x': codes are for up to 100 distinct strings"):
        files(tmp_path)[0].dictionary()


@pytest.mark.exhaustive
def test_query_1(device):
    pytest.importorskip("duckdb")
    example = runpy.run_path(str(ROOT / "examples" / "query1.py"))
    found = example["query1"](gp.read_vortex(example["PATH"]))
    assert len(found) == 4
    assert found == example["with_duckdb"](read(example["PATH"]))
