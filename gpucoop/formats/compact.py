"""Pco and Zstd, which Vortex's compact options write. The host expands them to plain arrays.

Both store only the rows that are not null.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import DType, uint8, uint32, uint64
from gpucoop.encodings.lookups import Ranks
from gpucoop.encodings.nodes import Number
from gpucoop.encodings.sources import Plain
from gpucoop.encodings.text import VarBin
from gpucoop.errors import FormatError, import_extra
from gpucoop.formats import forms, stored
from gpucoop.formats.alike import Numbers, Octets, counting, numbers_at, starts_of, with_equal
from gpucoop.formats.blobs import Buffers
from gpucoop.formats.forms import Form, Strings
from gpucoop.formats.nodes import Reader, is_primitive, reads
from gpucoop.formats.protobuf import Message
from gpucoop.formats.stored import Arrays

_MOST_BYTES = 2**36
"""Of what is expanded together. Real files stay far below it, and damaged ones are refused."""
_BYTES_FOR_A_THREAD = 2**25
"""Of strings. With fewer, the steps through their frames would take most of the time."""
_PREFIX_BYTES = 4
"""Before each string of a Zstd frame stands its size."""


class _Expanded(NamedTuple):
    """The items of all chunks, one after the other."""

    items: np.ndarray[Any, Any]
    starts: Numbers
    arrays: Arrays

    @classmethod
    def of(cls, node: Reader, counts: Numbers, dtype: DType) -> "_Expanded":
        size = counts.sum(dtype=float) * dtype.itemsize
        try:
            items = np.empty(counts.sum() if size <= _MOST_BYTES else -1, dtype.dtype)
        except (MemoryError, ValueError):
            raise FormatError(f"{node.encoding} would take {size:,.0f} bytes of the host") from None
        node.blobs.made.append(items)
        addresses = items.ctypes.data + (starts := starts_of(counts)) * dtype.itemsize
        return cls(items, starts, Arrays(addresses, counts, dtype))


def _library(node: Reader, name: str) -> Any:
    node.blobs.expanded.add(node.encoding)
    return import_extra(name, "compact")


@contextmanager
def _trusting_nothing(encoding: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is no `Exception`.
        raise FormatError(f"{encoding} is corrupt: {error}") from None


def _matrix(node: Reader, numbers: list[Number]) -> Numbers:
    """The numbers of each chunk's pages or frames, in a row for each chunk."""
    matrix = np.empty((node.blobs.count, len(numbers)), np.int64)
    for column, each in enumerate(numbers):
        matrix[:, column] = each
    stored.require(matrix.sum(axis=1, dtype=float) <= _MOST_BYTES, f"{node.encoding} is too long")
    return matrix


def _with_nulls(node: Reader, values: Form) -> Form:
    count, valid = forms.length_of(values), node.validity()
    fits = count == node.length if valid is None else count <= node.length
    stored.require(fits, f"{node.encoding} has ", count, " values for ", node.length, " rows")
    return values if valid is None else forms.looked_up(Ranks(uint32, valid), values)


@reads("vortex.pco", is_primitive)
def _pco(node: Reader) -> Form:
    metadata, wrapped, buffers = node.metadata(2), _library(node, "pcodec").wrapped, node.buffers()
    parts = [Message(each, (1,)).repeated(1) for each in metadata.repeated(2)]
    counts = _matrix(node, [Message(page, (1,)).number(1) for part in parts for page in part])
    stored.require(len(buffers) == len(parts) + counts.shape[1], "vortex.pco lacks some buffers")
    out, dtype = _Expanded.of(node, counts.sum(axis=1), node.type.dtype), node.type.dtype.dtype
    header, name = bytes(metadata.data(1).shared()), f"{dtype.kind}{8 * dtype.itemsize}"

    def expand(chunk: int) -> None:
        own, start = (each.in_chunk(chunk).tobytes() for each in buffers), out.starts[chunk]
        sizes = iter(counts[chunk].tolist())
        with _trusting_nothing(node.encoding):
            file = wrapped.FileDecompressor.new(header)[0]
            readers = [file.chunk_decompressor(next(own), name)[0] for _ in parts]
            for reader, pages in zip(readers, parts, strict=True):
                for _, page, size in zip(pages, own, sizes, strict=False):
                    reader.read_page_into(page, size, out.items[start : start + size])
                    start += size

    node.blobs.expansions += [partial(expand, chunk) for chunk in range(len(counts))]
    return _with_nulls(node, Plain(node.dtype, out.arrays._replace(dtype=node.dtype)))


@reads("vortex.zstd", lambda type_: type_.is_text or is_primitive(type_))
def _zstd(node: Reader) -> Form:
    metadata, buffers = node.metadata(2), node.buffers()
    frames = [Message(each, (1, 2)) for each in metadata.repeated(2)]
    sizes, counts = (_matrix(node, [each.number(field) for each in frames]) for field in (1, 2))
    dictionary = buffers.pop(0) if buffers and metadata.shared(1) else None
    stored.require(len(buffers) == len(frames), "vortex.zstd lacks some buffers")
    inflate = partial(_inflate, _library(node, "zstandard"), dictionary, buffers, sizes)
    if node.type.is_text:
        return _with_nulls(node, _zstd_strings(node, inflate, sizes, counts))
    out = _Expanded.of(node, counts.sum(axis=1), node.dtype)
    stored.require((sizes == counts * node.dtype.itemsize).all(), "vortex.zstd has ragged values")
    memory, starts = out.items.view(uint8.dtype), out.starts * node.dtype.itemsize
    node.blobs.expansions += [partial(inflate, n, memory[at:]) for n, at in enumerate(starts)]
    return _with_nulls(node, Plain(node.dtype, out.arrays))


def _inflate(
    zstandard: Any,
    dictionary: Buffers | None,
    frames: list[Buffers],
    sizes: Numbers,
    chunk: int,
    out: Octets,
) -> None:
    """Write the frames of a chunk one after the other."""
    with _trusting_nothing("vortex.zstd"):
        known = dictionary and zstandard.ZstdCompressionDict(dictionary.in_chunk(chunk).tobytes())
        decompressor = zstandard.ZstdDecompressor(known)
        for frame, start, size in zip(frames, starts_of(sizes[chunk]), sizes[chunk], strict=True):
            reader = decompressor.stream_reader(frame.in_chunk(chunk))
            if size and reader.readinto(out[start : start + size]) != size:
                raise ValueError("a frame is too short")


def _zstd_strings(
    node: Reader, inflate: Callable[[int, Octets], None], sizes: Numbers, counts: Numbers
) -> Strings:
    letters = sizes - _PREFIX_BYTES * counts
    stored.require((letters >= 0).all(), "vortex.zstd has frames that are too short")
    data = _Expanded.of(node, letters.sum(axis=1), uint8)
    offsets = _Expanded.of(node, (rows := counts.sum(axis=1)) + 1, uint64)

    def expand(chunks: Numbers) -> None:
        whole, own = np.empty(sizes[chunks].sum(), np.uint8), rows[chunks]
        for chunk, start in zip(chunks, starts_of(sizes[chunks].sum(axis=1)), strict=True):
            inflate(chunk, whole[start:])
        prefixes = _prefixes(whole, sizes[chunks].ravel(), counts[chunks].ravel())
        is_letter, first = np.ones(len(whole), bool), data.starts[chunks[0]]
        is_letter[prefixes[:, None] + np.arange(_PREFIX_BYTES)] = False
        data.items[first:][: len(whole) - _PREFIX_BYTES * len(prefixes)] = whole[is_letter]
        owners, places = counting(own)
        starts = first + prefixes - _PREFIX_BYTES * np.arange(len(prefixes))
        offsets.items[offsets.starts[chunks][owners] + places] = (
            starts - data.starts[chunks][owners]
        )

    offsets.items[offsets.starts + rows] = data.arrays.lengths
    shares = with_equal(starts_of(sizes.sum(axis=1)) // _BYTES_FOR_A_THREAD)
    node.blobs.expansions += [partial(expand, each) for each in shares]
    return Strings(
        forms.all_present(rows), VarBin(uint32, Plain(uint64, offsets.arrays), data.arrays)
    )


def _prefixes(data: Octets, sizes: Numbers, counts: Numbers) -> Numbers:
    """Where each string's size stands. It tells where the next does, so frames go abreast."""
    found, order = np.empty(counts.sum(), np.int64), np.argsort(-counts)
    positions, firsts = starts_of(sizes)[order], starts_of(counts)[order]
    unfinished = np.searchsorted(-counts[order], -np.arange(counts.max(initial=0)))
    for step, live in enumerate(unfinished.tolist()):
        found[firsts[:live] + step] = positions[:live]
        positions[:live] += numbers_at(data, "I", positions[:live]) + _PREFIX_BYTES
    if (positions != sizes.cumsum()[order]).any():
        raise FormatError("vortex.zstd is corrupt: its strings do not fill their frames")
    return found
