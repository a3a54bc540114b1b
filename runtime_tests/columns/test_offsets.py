"""Arrays that Vortex reads, though its writer makes none: cut ones, and rare encodings."""

import struct

import numpy as np
import pytest
from encoders import narrow, packed, run_ends, some_rows
from support import random_bits
from written import assert_decodes_to, prose

import gpucoop as gp
from gpucoop.columns.rows import Rows
from gpucoop.columns.segments import Flat
from gpucoop.formats.serialized import segment_of
from gpucoop.formats.types import ColumnType

vortex = pytest.importorskip("vortex")
flatbuffers = pytest.importorskip("flatbuffers")

ENCODINGS = ["vortex.primitive", "fastlanes.bitpacked", "vortex.runend", "fastlanes.rle"]
ENCODINGS += [
    f"vortex.{each}" for each in ("varbin", "sparse", "chunked", "zstd", "dict", "onpair")
]
U16, U32 = 1, 2


def message(*fields):
    """Protocol Buffers fields from 1 on, each a number or a message."""

    def varint(number):
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    return b"".join(
        varint(8 * n) + varint(x) if isinstance(x, int) else varint(8 * n + 2) + varint(len(x)) + x
        for n, x in enumerate(fields, 1)
        if x is not None
    )


def serialized(root):
    """A node is an array, or its encoding's number, its metadata, its buffers and its children."""
    builder, buffers = flatbuffers.Builder(), []

    def vector(items, size, prepend):
        builder.StartVector(size, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return builder.EndVector()

    def write(node):
        encoding, metadata, own, children = (
            node if isinstance(node, tuple) else (0, b"", [node], [])
        )
        below = vector(list(map(write, children)), 4, builder.PrependUOffsetTRelative)
        numbers = vector(range(len(buffers), len(buffers) + len(own)), 2, builder.PrependUint16)
        buffers.extend(own)
        parts = builder.CreateByteVector(metadata), below, numbers
        builder.StartObject(5)
        builder.PrependUint16Slot(0, encoding, 0)
        for field, part in enumerate(parts, 1):
            builder.PrependUOffsetTRelativeSlot(field, part, 0)
        return builder.EndObject()

    node, data, places = write(root), b"", []
    for array in buffers:
        padding = -len(data) % 8
        places.append(padding | array.itemsize.bit_length() - 1 << 16 | array.nbytes << 32)
        data += bytes(padding) + array.tobytes()
    parts = node, vector(places, 8, builder.PrependUint64)
    builder.StartObject(2)
    for field, part in enumerate(parts):
        builder.PrependUOffsetTRelativeSlot(field, part, 0)
    builder.Finish(builder.EndObject())
    return (
        data + bytes(-len(data) % 8) + builder.Output() + struct.pack("<I", len(builder.Output()))
    )


def bit_packed(first_patch):
    rows = some_rows(2000, 0.1) + np.uint32(first_patch)
    metadata = message(7, 700, message(len(rows), first_patch, U32))
    return 1, metadata, [packed(narrow("u4", 7, 2700), 7)], [rows, random_bits("u4", len(rows))]


def run_end():
    ends = run_ends(2000, 9) + np.uint32(700)
    return 2, message(U32, len(ends), 700), [], [ends, random_bits("u4", len(ends))]


def run_length():
    codes, starts = np.sort(narrow("u2", 2, 3072).reshape(3, -1)).ravel(), np.uint32([8, 12, 16])
    return 3, message(12, 3072, U16, 3, U32, 700), [], [random_bits("u4", 12), codes, starts]


def assert_as_in_vortex(root, type_, their_type):
    data, context = serialized(root), vortex._lib.serde.ReadContext(ENCODINGS)
    wanted = vortex.SerializedArray.parse(data).decode(context, their_type, 2000)
    source = Flat(segment_of(data, ENCODINGS), type_, np.array([0]), np.array([2000]))
    assert_decodes_to(gp.Column(Rows.of(type_, source, 2000)), wanted.to_arrow_array())


@pytest.mark.parametrize(
    "root",
    [bit_packed(1724), bit_packed(0), run_end(), run_length()],
    ids=["patches of a slice", "patches from 0", "run-end", "run-length"],
)
@pytest.mark.sampled(2)
def test_an_array_from_row_700_on(root, device):
    assert_as_in_vortex(root, ColumnType(gp.uint32), vortex.uint(32))


def strings(count):
    """Their offsets do not start at 0."""
    items = [each.encode() for each in prose(count, count)]
    offsets = np.cumsum([3, *map(len, items)]).astype("u4")
    return 4, message(U32), [np.frombuffer(b"".join([b"...", *items, b"..."]), "u1")], [offsets]


def runs_of_strings():
    ends = run_ends(2000, 9) + np.uint32(700)
    return 2, message(U32, len(ends), 700), [], [ends, strings(len(ends))]


def sparse_strings():
    rows, fill = some_rows(2000, 0.1), np.frombuffer(message(*[None] * 6, b"the rest"), "u1")
    return 5, message(message(len(rows), 0, U32)), [fill], [rows, strings(len(rows))]


def values_in_chunks():
    values = 6, b"", [], [np.uint64([0, 5, 16]), strings(5), strings(11)]
    return 8, message(16, U16), [], [narrow("u2", 4, 2000), values]


def many_tokens():
    """More than a block keeps in shared memory, of 1 to 16 bytes."""
    tokens = sorted(
        {bytes([n]) for n in range(256)} | {b"%04d" % n * (1 + n % 4) for n in range(5000)}
    )
    starts, codes = (
        np.cumsum([0, *map(len, tokens)]).astype("u4"),
        narrow("u2", 16, 6000) % len(tokens),
    )
    lengths = np.diff(starts)[codes].reshape(-1, 3).sum(axis=1, dtype="u4")
    children = [starts, codes, np.arange(0, 6001, 3, "u4"), lengths]
    data = np.frombuffer(b"".join(tokens) + bytes(16), "u1")
    return 9, message(U32, None, len(tokens), len(codes), U32, U16, U32), [data], children


@pytest.mark.parametrize("make", [runs_of_strings, sparse_strings, values_in_chunks, many_tokens])
@pytest.mark.exhaustive
def test_strings_in_other_encodings(make, device):
    is_binary = make is many_tokens
    type_ = ColumnType(gp.uint8, "binary" if is_binary else "string")
    assert_as_in_vortex(make(), type_, vortex.binary() if is_binary else vortex.utf8())


@pytest.mark.exhaustive
def test_numbers_in_zstd_with_a_dictionary(device):
    zstandard, numbers = pytest.importorskip("zstandard"), narrow("u4", 9, 2000)
    known = zstandard.ZstdCompressionDict(numbers[:99].tobytes())
    frame = zstandard.ZstdCompressor(dict_data=known).compress(numbers.tobytes())
    buffers = [np.frombuffer(each, "u1") for each in (known.as_bytes(), frame)]
    root = 7, message(len(known), message(numbers.nbytes, 2000)), buffers, []
    assert_as_in_vortex(root, ColumnType(gp.uint32), vortex.uint(32))
