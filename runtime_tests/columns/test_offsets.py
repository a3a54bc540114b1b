"""Arrays that Vortex has cut before storing them. It reads those, but its writer makes none."""

import struct

import numpy as np
import pytest
from encoders import narrow, packed, run_ends, some_rows
from support import random_bits

import gpucoop as gp
from gpucoop.columns.rows import Rows
from gpucoop.columns.segments import Flat
from gpucoop.formats.serialized import segment_of
from gpucoop.formats.types import ColumnType

vortex = pytest.importorskip("vortex")
flatbuffers = pytest.importorskip("flatbuffers")

ENCODINGS = ["vortex.primitive", "fastlanes.bitpacked", "vortex.runend", "fastlanes.rle"]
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


@pytest.mark.parametrize(
    "root",
    [bit_packed(1724), bit_packed(0), run_end(), run_length()],
    ids=["patches of a slice", "patches from 0", "run-end", "run-length"],
)
def test_an_array_from_row_700_on(root, device):
    data, context = serialized(root), vortex._lib.serde.ReadContext(ENCODINGS)
    wanted = vortex.SerializedArray.parse(data).decode(context, vortex.uint(32), 2000)
    type_ = ColumnType(gp.uint32)
    source = Flat(segment_of(data, ENCODINGS), type_, np.array([0]), np.array([2000]))
    column = gp.Column(Rows.of(type_, source, 2000))
    for rows in (slice(None), slice(333, 1500)):
        assert column[rows].decode().to_arrow().equals(wanted.to_arrow_array()[rows])
