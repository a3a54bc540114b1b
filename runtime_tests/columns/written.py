"""Files that the vortex package writes, and what it reads from them."""

import math

import numpy as np
import pyarrow as pa
import pytest
from sample import noise

import gpucoop as gp
from gpucoop.formats.blobs import Blobs, Buffers
from gpucoop.formats.files import File

vortex = pytest.importorskip("vortex")

_OPTIONS = vortex.io.VortexWriteOptions
WRITERS = {
    "default": _OPTIONS.default(),
    "compact": _OPTIONS.compact(),
    "older": _OPTIONS.default().with_edition("core2025.10.0"),
    "preview": _OPTIONS.default().with_edition("preview2026.08.0"),
}
_WORDS = ["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog", "née", "Zürich"]
_WORDS += ["東京", "packages", "sleep", "furiously"]


def prose(rows, salt=1):
    picks = noise(rows * 12, salt).reshape(rows, 12) % len(_WORDS)
    return [" ".join(_WORDS[n] for n in row[: 1 + row[0] % 12]) for row in picks.tolist()]


def with_nulls(values, every, type_=None):
    return pa.array(values, type_, mask=noise(len(values), 9) % every == 0)


def write(folder, table, writer="default", name="table.vortex"):
    table = table if isinstance(table, pa.Table) else pa.table(table)
    WRITERS[writer].write(table, str(path := folder / name))
    return path


def read(path):
    return vortex.open(str(path)).scan().read_all().to_arrow_table()


def segments_of(path):
    """The range of the bytes of each."""
    return [range(start, start + size) for start, size, *_ in File(path)._places.tolist()]


def encodings_in(path):
    data, names = np.frombuffer(path.read_bytes(), np.uint8), File(path)._encodings

    def below(blobs, node):
        return {blobs.encoding_of(node)}.union(*(below(blobs, each) for each in node.tables(2)))

    places = (
        Buffers.within(data, np.array([s.start]), np.array([len(s)])) for s in segments_of(path)
    )
    return set().union(*(below(b, b.root) for b in (Blobs(each, names) for each in places)))


def plain_type(type_):
    """Without what Arrow's types differ in for the same values: views, widths, names of parts."""
    kinds = pa.types
    if isinstance(type_, pa.BaseExtensionType):
        return type_.extension_name, plain_type(type_.storage_type)
    if kinds.is_struct(type_):
        return {each.name: plain_type(each.type) for each in type_}
    if kinds.is_nested(type_):
        return getattr(type_, "list_size", kinds.is_map(type_)), plain_type(type_.field(0).type)
    return str(type_).removeprefix("large_").removesuffix("_view")


def _exact(value):
    """Tells -0.0 from 0.0, and makes NaN equal itself."""
    if isinstance(value, float):
        return "nan" if math.isnan(value) else value.hex()
    if isinstance(value, dict):
        return {name: _exact(each) for name, each in value.items()}
    return list(map(_exact, value)) if isinstance(value, list | tuple) else value


def assert_same(found, wanted):
    """Of two Arrow arrays."""
    found.validate(full=True)
    assert plain_type(found.type) == plain_type(wanted.type)
    if pa.types.is_temporal(wanted.type) or pa.types.is_decimal(wanted.type):
        assert pa.chunked_array(found).equals(pa.chunked_array(wanted))
    else:
        assert _exact(found.to_pylist()) == _exact(wanted.to_pylist())


def assert_same_table(found, wanted):
    assert (found.column_names, found.num_rows) == (wanted.column_names, wanted.num_rows)
    for pair in zip(found.columns, wanted.columns, strict=True):
        assert_same(*pair)


def assert_decodes_to(column, wanted):
    for rows in (slice(None), slice(len(column) // 3 + 1, -2)):
        assert_same(column[rows].decode().to_arrow(), wanted[rows])


def assert_as_in_vortex(path):
    wanted = read(path)
    for name, column in gp.read_vortex(path).items():
        assert_decodes_to(column, wanted[name])
