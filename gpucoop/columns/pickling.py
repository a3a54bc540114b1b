"""A column's rows as Python's own types, so that a pickle depends on no class but `gp.Column`.

A node is its op's name, its dtype's name, and its operands and attributes by name. Each of those is
a number, a node, or `("buffer", index)`. A span is a chunk's index, a first row and a length.
"""

import dataclasses
from typing import Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.columns.sources import Chunk, Part, Rows, Source, Span
from gpucoop.encodings.nodes import KINDS, Node
from gpucoop.errors import InvalidValueError
from gpucoop.formats.stored import Buffer, checked
from gpucoop.formats.types import ColumnType
from gpucoop.runtime.selection import device_for
from gpucoop.runtime.views import ArrayView

_FORMAT_VERSION = 1
"""`rows_of` must go on reading every version that was ever written."""
_BUFFER = "buffer"


def state_of(rows: Rows) -> dict[str, Any]:
    """Chunks and buffers that occur several times, as a shared dictionary does, are stored once."""
    type_ = rows.source.type
    chunks: dict[Chunk, int] = {}
    buffers: dict[Buffer, int] = {}
    words = [
        [(chunks.setdefault(chunk, len(chunks)), int(start), int(n)) for chunk, start, n in spans]
        for spans in map(rows.spans, range(type_.words))
    ]
    nodes = [_written(chunk.tree(), buffers) for chunk in chunks]
    return {
        "format_version": _FORMAT_VERSION,
        "type": vars(type_) | {"dtype": type_.dtype.name},
        "length": rows.length,
        "words": words,
        "chunks": nodes,
        "buffers": [(each.dtype.name, _bytes_of(each)) for each in buffers],
    }


def rows_of(state: dict[str, Any]) -> Rows:
    if (version := state["format_version"]) > _FORMAT_VERSION:
        raise InvalidValueError(
            f"this gpucoop reads pickles of Column up to format {_FORMAT_VERSION}; "
            f"got {version}, so upgrade it"
        )
    type_ = ColumnType(**state["type"] | {"dtype": dtypes.BY_NAME[state["type"]["dtype"]]})
    buffers = [_buffer(dtypes.BY_NAME[name], data) for name, data in state["buffers"]]
    chunks = [Chunk.of(_read(node, buffers)) for node in state["chunks"]]
    words = [[Span(chunks[index], *rows) for index, *rows in spans] for spans in state["words"]]
    part = Part(state["length"], words.__getitem__)
    return Source(part.length, lambda: (type_, [part])).rows()


def _written(thing: Any, buffers: dict[Buffer, int]) -> Any:
    if isinstance(thing, Buffer):
        return _BUFFER, buffers.setdefault(thing, len(buffers))
    if not isinstance(thing, Node):
        return thing if isinstance(thing, bool) else int(thing)
    parts = {
        field.name: _written(part, buffers)
        for field in dataclasses.fields(thing)
        if field.name != "dtype" and (part := getattr(thing, field.name)) is not None
    }
    return thing.op_name, thing.dtype.name, parts


def _read(written: Any, buffers: list[Buffer]) -> Any:
    if not isinstance(written, tuple):
        return written
    if written[0] == _BUFFER:
        return buffers[written[1]]
    op_name, dtype_name, parts = written
    fields = {name: _read(part, buffers) for name, part in parts.items()}
    return checked(KINDS[op_name](dtypes.BY_NAME[dtype_name], **fields))


def _bytes_of(buffer: Buffer) -> bytes:
    if not isinstance(data := buffer.data, ArrayView):
        return data.tobytes()
    with device_for([data]).call([data], None) as call:
        return call.read(data).tobytes()


def _buffer(dtype: dtypes.DType, data: bytes) -> Buffer:
    return Buffer(np.frombuffer(data, dtype.dtype), dtype)
