"""Vortex files, whole and damaged, without the vortex package."""

import struct
import sys
from contextlib import suppress

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sample import PATH, table

import gpucoop as gp
from gpucoop.formats.files import File
from gpucoop.formats.flatbuffers import Table

DATA = PATH.read_bytes()
NUMERIC = table().column_names[:-1]


@pytest.fixture(autouse=True)
def without_vortex(monkeypatch):
    monkeypatch.setitem(sys.modules, "vortex", None)


@pytest.mark.parametrize("name", NUMERIC)
def test_a_column_of_the_sample(name, device):
    column, wanted = gp.read_vortex(PATH)[name], table()[name].combine_chunks()
    assert (column.name, len(column)) == (name, 3000)
    assert column.decode().to_arrow().equals(wanted)
    assert column[1500:-1].decode().to_arrow().equals(wanted[1500:-1])


def test_strings_are_an_error_only_when_they_are_used(simulator):
    columns = gp.read_vortex(PATH)
    assert list(dict(columns)) == table().column_names
    assert "<Column 'cents': 3,000 rows of decimal(12, 2)>" in repr(columns)
    with pytest.raises(gp.Error, match=r"column 'names': .* got strings, encoded as vortex\.\w+"):
        columns["names"][:5].decode()
    with pytest.raises(KeyError, match=r"the columns are 'patched', .*; got 'name'"):
        columns["name"]


def test_an_unknown_encoding_spoils_only_its_column(simulator, tmp_path):
    (path := tmp_path / "new.vortex").write_bytes(DATA.replace(b"vortex.alp\0", b"vortex.new\0"))
    with pytest.raises(gp.Error, match=r"column 'prices': the encoding vortex\.new is not supp"):
        gp.read_vortex(path)["prices"].decode()
    assert len(gp.read_vortex(path)["patched"].decode()) == 3000


def test_only_the_segments_of_a_column_are_read(simulator, monkeypatch):
    sizes, read = [], File._read
    monkeypatch.setattr(File, "_read", lambda *given: (sizes.append(given[2]), read(*given))[1])
    columns = gp.read_vortex(PATH)
    assert sum(sizes) < len(DATA) / 8
    sizes.clear()
    for _ in range(2):
        columns["patched"].decode()
    assert len(sizes) == 1
    assert 3000 * 7 / 8 < sizes[0] < 3000 * 1.5


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is no Vortex file"),
        (b"PAR1" + DATA[4:], "it is no Vortex file"),
        (DATA[:-1], "it is truncated"),
        (DATA[:9] + DATA[-300:], "truncated or corrupt: it has no"),
        (DATA[:-8] + b"\2" + DATA[-7:], "only version 1 of the format is supported; got 2"),
    ],
    ids=["empty", "other", "short", "hollow", "version"],
)
def test_a_file_that_cannot_be_opened(data, message, tmp_path):
    (path := tmp_path / "bad.vortex").write_bytes(data)
    with pytest.raises(gp.Error, match=f"bad.vortex: .*{message}"):
        gp.read_vortex(path)


def test_a_path_that_is_no_file(tmp_path):
    for path, message in ((tmp_path, "Is a directory"), (tmp_path / "none", "No such file")):
        with pytest.raises(OSError, match=message) as caught:
            gp.read_vortex(path)
        assert isinstance(caught.value, gp.Error)


def test_a_file_that_shrinks_once_it_is_open(simulator, tmp_path):
    (path := tmp_path / "shrinking.vortex").write_bytes(DATA)
    columns = gp.read_vortex(path)
    path.write_bytes(DATA[:10])
    with pytest.raises(gp.Error, match="column 'patched': it is truncated"):
        columns["patched"].decode()


def test_metadata_that_shares_its_parts_cannot_take_long():
    """A table whose 1,000 children are one table, with a long vector."""
    vtable, table_ = struct.pack("<3H2x", 6, 8, 4), struct.pack("<iI", 8, 4)
    links = b"".join(struct.pack("<I", 4 * (1000 - n)) for n in range(1000))
    first = struct.pack("<I", 12) + vtable + table_ + struct.pack("<I", 1000) + links
    second = struct.pack("<iII", len(first) - 4, 4, 1000) + bytes(4000)
    children = Table(memoryview(first + second)).tables(0)
    with pytest.raises(gp.Error, match="it repeats itself"):
        for child in children:
            child.bytes(0, 4)


SEGMENTS = [range(start, start + size) for start, size, *_ in File(PATH)._segments]
FOOTER = range(max(each.stop for each in SEGMENTS), len(DATA))
PLACES = st.one_of(
    st.sampled_from(FOOTER),
    st.sampled_from([place for each in SEGMENTS for place in each[-400:]]),
    st.integers(0, len(DATA) - 1),
)


@settings(max_examples=150)
@seed(0)
@given(st.dictionaries(PLACES, st.integers(0, 255), min_size=1, max_size=12))
def test_damage_gives_an_error_or_some_values(device, tmp_path, changes):
    """On the simulator, an access out of bounds would be a DeviceError of other words."""
    data = bytearray(DATA)
    for place, byte in changes.items():
        data[place] = byte
    (path := tmp_path / "damaged.vortex").write_bytes(data)
    columns = {}
    with suppress(gp.Error):
        columns = gp.read_vortex(path)
    for column in columns.values():
        try:
            assert len(column.decode().to_arrow()) == len(column)
        except gp.Error as error:
            assert isinstance(error, ValueError | TypeError) or "a column is corrupt" in str(error)
