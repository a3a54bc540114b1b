"""Turns the nodes of a Vortex array into a tree: a function for each encoding.

A node stores neither its type nor its length. Both come down from its parent.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.encodings import fastlanes, lookups, mappings, runs, sources
from gpucoop.encodings.base import Column
from gpucoop.errors import FormatError
from gpucoop.formats import stored
from gpucoop.formats.blobs import Blob
from gpucoop.formats.nodes import Place, Reader
from gpucoop.formats.protobuf import varints
from gpucoop.formats.stored import Buffer, checked, from_row
from gpucoop.formats.types import PER_SECOND, ColumnType, primitive

_LONGEST_RD_DICTIONARY = 256

_ENCODINGS: dict[str, Callable[[Reader], Column]] = {}


def read_chunks(blob: Blob, type_: ColumnType, length: int, word: int) -> list[Column]:
    """A tree for each chunk of an array."""
    root = Reader(blob, blob.root.afresh(), Place(type_, length, word), _ENCODINGS)
    while root.encoding == "vortex.ext":
        root = root.next_child(root.place)
    chunks = _chunks_of(root) if root.encoding == "vortex.chunked" else [root]
    return [stored.within_limits(chunk.as_root().read()) for chunk in chunks]


def _encoding(name: str) -> Callable[[Callable[[Reader], Column]], Callable[[Reader], Column]]:
    return lambda function: _ENCODINGS.setdefault(name, function)


def _plain(node: Reader, buffer: Buffer) -> Column:
    if buffer.shape != (node.length,):
        raise FormatError(f"{node.encoding} has {buffer.shape[0]} values for {node.length} rows")
    return sources.Plain(buffer.dtype, buffer)


@_encoding("vortex.primitive")
def _primitive(node: Reader) -> Column:
    node.metadata(0)
    return node.under_validity(_plain(node, node.buffer(node.dtype)))


@_encoding("vortex.decimal")
def _decimal(node: Reader) -> Column:
    size = 1 << min(node.metadata(1).number(1), 6)
    words, word = max(size // 8, 1), node.place.word
    part = dtypes.integer(8 * min(size, 8), signed=False)
    column = _plain(node, node.buffer(part, min(word, words - 1), words))
    return node.under_validity(stored.widened(column, True, word >= words))


@_encoding("vortex.bool")
def _bool(node: Reader) -> Column:
    offset = node.metadata(1).number(1)
    bits = checked(sources.Bits(node.dtype, node.buffer(dtypes.uint8), offset + node.length))
    return node.under_validity(from_row(bits, offset, node.length))


@_encoding("vortex.constant")
def _constant(node: Reader) -> Column:
    if (bits := node.scalar(node.contents())) is None:
        return stored.nulls(node.dtype, node.length)
    return checked(sources.Constant(node.dtype, bits, node.length))


@_encoding("vortex.sequence")
def _sequence(node: Reader) -> Column:
    base, step = (node.scalar(node.metadata(2).data(field)) or 0 for field in (1, 2))
    return checked(sources.Sequence(node.dtype, base, step, node.length))


@_encoding("fastlanes.bitpacked")
def _bit_packed(node: Reader) -> Column:
    metadata = node.metadata(3)
    width, offset, patches = metadata.number(1), metadata.number(2), node.patches(metadata, 3)
    column = checked(
        fastlanes.Unpack(node.dtype, node.buffer(node.dtype), width, offset + node.length)
    )
    if offset:  # The patches count from the array's first row, and not from its block's.
        return node.under_validity(replace(from_row(column, offset, node.length), patches=patches))
    return node.under_validity(from_row(replace(column, patches=patches), 0, node.length))


@_encoding("fastlanes.for")
def _frame(node: Reader) -> Column:
    return checked(mappings.Frame(node.dtype, node.child(), node.scalar(node.parameters) or 0))


@_encoding("vortex.zigzag")
def _zigzag(node: Reader) -> Column:
    node.metadata(0)
    return checked(mappings.Zigzag(node.dtype, node.child(ColumnType(node.dtype))))


def _bits_of_floats(node: Reader, signed: bool) -> ColumnType:
    if node.dtype not in (dtypes.float32, dtypes.float64):
        raise FormatError(f"{node.encoding} is for float32 and float64; got {node.place.type}")
    return ColumnType(dtypes.integer(node.dtype.bits, signed=signed))


@_encoding("vortex.alp")
def _alp(node: Reader) -> Column:
    metadata, encoded = node.metadata(3), node.child(_bits_of_floats(node, signed=True))
    exponents = metadata.number(1), metadata.number(2)
    return stored.alp(encoded, node.dtype, *exponents, node.patches(metadata, 3))


@_encoding("vortex.alprd")
def _alp_rd(node: Reader) -> Column:
    metadata = node.metadata(5)
    left = primitive(metadata.number(4))
    codes, right = node.child(left), node.child(_bits_of_floats(node, signed=False))
    entries = list(varints(metadata.data(3)))[: min(metadata.number(2), _LONGEST_RD_DICTIONARY)]
    array = np.array(entries, np.uint64).astype(codes.dtype.dtype)
    values = sources.Plain(codes.dtype, Buffer(array, codes.dtype))
    parts = lookups.Dictionary(codes.dtype, codes, values, patches=node.patches(metadata, 5, left))
    return checked(mappings.AlpRd(node.dtype, checked(parts), right, metadata.number(1)))


@_encoding("vortex.dict")
def _dictionary(node: Reader) -> Column:
    metadata = node.metadata(4)
    codes, values = node.child(primitive(metadata.number(2))), node.child(length=metadata.number(1))
    return stored.looked_up(lookups.Dictionary(node.dtype, codes, values))


@_encoding("vortex.runend")
def _run_end(node: Reader) -> Column:
    metadata = node.metadata(3)
    count, offset = metadata.number(2), metadata.number(3)
    ends, values = node.child(primitive(metadata.number(1)), count), node.child(length=count)
    column = checked(runs.RunEnd(node.dtype, ends, values, offset + node.length))
    return from_row(column, offset, node.length)


@_encoding("fastlanes.rle")
def _run_length(node: Reader) -> Column:
    metadata = node.metadata(6)
    values = node.child(length=metadata.number(1))
    codes, starts = (
        node.child(primitive(metadata.number(n + 1)), metadata.number(n)) for n in (2, 4)
    )
    column = stored.looked_up(lookups.RunLength(node.dtype, codes, values, starts))
    return from_row(column, metadata.number(6), node.length)


@_encoding("vortex.sparse")
def _sparse(node: Reader) -> Column:
    return checked(
        mappings.Sparse(node.dtype, _constant(node), patches=node.patches(node.metadata(1), 1))
    )


@_encoding("vortex.masked")
def _masked(node: Reader) -> Column:
    node.metadata(0)
    return node.under_validity(node.child())


@_encoding("vortex.ext")
def _extension(node: Reader) -> Column:
    return node.child()


@_encoding("vortex.datetimeparts")
def _date_time(node: Reader) -> Column:
    metadata, unit = node.metadata(3), node.place.type.unit
    if node.place.type.kind != "timestamp" or unit is None:
        raise FormatError(f"{node.encoding} is for timestamps; got {node.place.type}")
    days, seconds, rest = (_part(node, metadata.number(field)) for field in (1, 2, 3))
    return checked(mappings.DateTime(node.dtype, days, seconds, rest, PER_SECOND[unit]))


@_encoding("vortex.decimal_byte_parts")
def _decimal_parts(node: Reader) -> Column:
    metadata = node.metadata(2)
    if metadata.number(2):
        raise FormatError(f"{node.encoding} with lower parts is not supported")
    return _part(node, metadata.number(1), node.place.word)


def _part(node: Reader, number: int, word: int = 0) -> Column:
    type_ = primitive(number)
    return stored.widened(node.child(type_), type_.dtype.is_signed, word)


def _chunks_of(node: Reader) -> list[Reader]:
    offsets = node.next_child(Place(ColumnType(dtypes.uint64), node.remaining))
    if offsets.encoding != "vortex.primitive":
        raise FormatError(f"the offsets of {node.encoding} as {offsets.encoding} are not supported")
    edges = np.asarray(offsets.buffer(dtypes.uint64).data).tolist()
    is_whole = len(edges) == offsets.length and (edges[0], edges[-1]) == (0, node.length)
    if not is_whole or edges != sorted(edges):
        raise FormatError(f"the offsets of {node.encoding} do not part its {node.length} rows")
    return [node.next_child(node.place._replace(length=b - a)) for a, b in pairwise(edges)]


@_encoding("vortex.chunked")
def _chunked(node: Reader) -> Column:
    return stored.joined([chunk.read() for chunk in _chunks_of(node)], node.dtype)
