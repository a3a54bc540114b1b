"""Vortex files, whole and damaged, without the vortex package."""

import os
import struct
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from children import in_a_child
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from sample import PATH, table

import gpucoop as gp
from gpucoop.formats.alike import Bytes
from gpucoop.formats.files import File
from gpucoop.formats.flatbuffers import Table
from gpucoop.formats.reader import Reader

DATA = PATH.read_bytes()
NUMERIC = table().column_names[:-1]


@pytest.fixture(autouse=True)
def without_vortex(monkeypatch):
    monkeypatch.setitem(sys.modules, "vortex", None)


@pytest.mark.parametrize("name", NUMERIC)
@pytest.mark.sampled(4)
def test_a_column_of_the_sample(name, device):
    column, wanted = gp.read_vortex(PATH)[name], table()[name].combine_chunks()
    assert (column.name, len(column)) == (name, 3000)
    assert column.decode().to_arrow().equals(wanted)
    assert column[1500:-1].decode().to_arrow().equals(wanted[1500:-1])


def test_the_names_and_types_of_the_columns(simulator):
    columns = gp.read_vortex(PATH)
    assert (list(dict(columns)), columns.num_rows) == (table().column_names, 3000)
    assert "<Column 'cents': 3,000 rows of decimal(12, 2)>" in repr(columns)
    with pytest.raises(KeyError, match=r"the columns are 'patched', .*; got 'name'"):
        columns["name"]


def test_an_unknown_encoding_spoils_only_its_column(simulator, tmp_path):
    (path := tmp_path / "new.vortex").write_bytes(DATA.replace(b"vortex.alp\0", b"vortex.new\0"))
    with pytest.raises(gp.Error, match=r"column 'prices': the encoding vortex\.new is not supp"):
        gp.read_vortex(path)["prices"].decode()
    assert len(gp.read_vortex(path)["patched"].decode()) == 3000


def test_only_the_segments_of_a_column_are_read(simulator, monkeypatch):
    sizes, read = [], Reader.read_into
    monkeypatch.setattr(Reader, "read_into", lambda *x: (sizes.append(len(x[1])), read(*x)))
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


PATCHED = table()["patched"].to_numpy()


def with_other_values():
    """The same file, but for bytes of the column "patched", which comes first."""
    return DATA[: SEGMENTS[0].start + 64] + bytes(64) + DATA[SEGMENTS[0].start + 128 :]


def keeping_the_times(path):
    status = path.stat()
    path.write_bytes(with_other_values())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_bytes(DATA[:10]),
        lambda path: path.write_bytes(with_other_values()),
        lambda path: (path.write_bytes(with_other_values()), path.unlink()),
        keeping_the_times,
    ],
    ids=["shrunk", "rewritten", "rewritten and deleted", "as by cp -p"],
)
def test_a_file_that_changes_once_it_is_open(simulator, tmp_path, change):
    (path := tmp_path / "table.vortex").write_bytes(DATA)
    unread, read = (gp.read_vortex(path)["patched"] for _ in range(2))
    read.count()

    change(path)
    for _ in range(2):
        with pytest.raises(gp.Error, match=r"column 'patched': .*table.vortex has changed since"):
            unread.decode()
    assert (read.decode().values == PATCHED).all()


def replace_with_another(path):
    (other := path.with_name("other")).write_bytes(with_other_values())
    other.replace(path)


@pytest.mark.parametrize(
    "change",
    [
        Path.unlink,
        replace_with_another,
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.chmod(0o400),
        lambda path: path.with_name("linked").hardlink_to(path),
    ],
    ids=["deleted", "replaced", "renamed", "protected", "linked"],
)
def test_a_file_that_keeps_its_bytes_stays_readable(simulator, tmp_path, change):
    (path := tmp_path / "table.vortex").write_bytes(DATA)
    column = gp.read_vortex(path)["patched"]
    change(path)
    assert (column.decode().values == PATCHED).all()


def test_forked_processes_read_one_open_file_at_once():
    file = File(PATH)

    def reads(segments):
        for each in segments * 2000:
            assert file._read(each.start, len(each)) == DATA[each.start : each.stop]

    waits = [in_a_child(partial(reads, SEGMENTS[first::3])) for first in range(3)]
    assert [wait() for wait in waits] == [0, 0, 0]


def test_metadata_that_shares_its_parts_cannot_take_long():
    """A table whose 1,000 children are one table, with a long vector."""
    vtable, table_ = struct.pack("<3H2x", 6, 8, 4), struct.pack("<iI", 8, 4)
    links = b"".join(struct.pack("<I", 4 * (1000 - n)) for n in range(1000))
    first = struct.pack("<I", 12) + vtable + table_ + struct.pack("<I", 1000) + links
    second = struct.pack("<iII", len(first) - 4, 4, 1000) + bytes(4000)
    children = Table(Bytes.of(first + second)).tables(0)
    with pytest.raises(gp.Error, match="it repeats itself"):
        for child in children:
            child.bytes(0, 4)


SEGMENTS = [range(start, start + size) for start, size, *_ in File(PATH)._places.tolist()]
FOOTER = range(max(each.stop for each in SEGMENTS), len(DATA))
PLACES = st.one_of(
    st.sampled_from(FOOTER),
    st.sampled_from([place for each in SEGMENTS for place in each[-400:]]),
    st.integers(0, len(DATA) - 1),
)


@settings(max_examples=40)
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
