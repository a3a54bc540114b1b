"""Checks the rows of patches and the ends of runs, and indexes them, when a chunk is placed."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import gpucoop as gp
from gpucoop.builder import dtypes
from gpucoop.builder.lazy import host
from gpucoop.columns.batches import Batch, distinct, matrix_of
from gpucoop.columns.launches import launch_of
from gpucoop.columns.uploads import require_room, uploaded
from gpucoop.encodings.base import Column
from gpucoop.encodings.chunks import Chunks
from gpucoop.encodings.lookups import Ranks
from gpucoop.encodings.runs import RunEnd
from gpucoop.errors import FormatError
from gpucoop.formats import forms
from gpucoop.formats.alike import Numbers, starts_of
from gpucoop.formats.forms import Form
from gpucoop.formats.stored import Arrays
from gpucoop.jit.arguments import Const
from gpucoop.jit.lazy import codec_ir
from gpucoop.jit.routine import Routine
from gpucoop.runtime.calls import Call
from gpucoop.target import WIDEST_ACCESS_BYTES
from gpucoop.trees import INDEX_ROWS

LONGEST_ALWAYS_INDEXED = 2**24
"""The most rows that always get an index. Beyond, one could dwarf the bytes of its chunk."""
_SPARE_ENTRIES = 16


def with_indexes(form: Form, call: Call, memory: list[Any]) -> Form:
    """A batch with indexes of its patches, runs and ranks, whose memory is added to the list."""
    return forms.map_trees(partial(_indexed, call, memory), form)


def _indexed(call: Call, memory: list[Any], batch: Column) -> Column:

    free = np.minimum(batch.num_rows, LONGEST_ALWAYS_INDEXED) // INDEX_ROWS + _SPARE_ENTRIES

    def index(owner: Column, positions: Column, first: Any, *, are_ends: bool) -> Arrays | None:
        stop = first + owner.num_rows
        if (stop // INDEX_ROWS <= free + _stored_bytes(owner)).all():
            return _index(positions, (first, stop), are_ends, call, memory)
        if any(getattr(node, "index", True) is None for node in positions.walk()):
            raise FormatError("it has patches or runs of very many rows within others like them")
        return None

    def rewrite(node: Any) -> Any:
        if isinstance(node, Ranks):
            node = replace(node, index=_ranks(node.valid, call, memory))
        if isinstance(node, RunEnd):
            node = replace(node, index=index(node, node.ends, 0, are_ends=True))
        if patches := getattr(node, "patches", None):
            found = index(node, patches.rows, patches.offset, are_ends=False)
            node = replace(node, patches=replace(patches, index=found))
        return node

    return batch.rewritten(rewrite)


def _index(
    positions: Column, rows: tuple[Any, Numbers], are_ends: bool, call: Call, memory: list[Any]
) -> Arrays:
    """The positions lie in a range of rows. Chunks that share them share their index."""
    template, table = matrix_of(positions, 0, *rows)
    firsts, which = distinct(table)
    table = table[firsts]
    lengths = table[:, 2] // INDEX_ROWS + 2
    dtype = dtypes.uint32 if positions.num_rows.max() < 2**32 else dtypes.uint64
    padded = lengths + -lengths % (WIDEST_ACCESS_BYTES // dtype.itemsize)
    table[:, 0] = starts_of(padded)
    memory.append(entries := call.allocate((int(padded.sum()),), dtype))
    _build_index.run(call, uploaded(table, call), entries, template, are_ends)
    return Arrays(entries.pointer + table[which, 0] * dtype.itemsize, lengths[which], dtype)


def _ranks(valid: Column, call: Call, memory: list[Any]) -> Arrays:
    lengths = valid.num_rows
    padded = lengths + -lengths % WIDEST_ACCESS_BYTES
    require_room(call.device, 5 * padded.sum(dtype=float), "the places of its values")
    starts, shape = starts_of(padded), (int(padded.sum()),)
    call.clear(flags := call.allocate(shape, np.bool_))
    launch = launch_of(Batch(valid.sliced(0, lengths), starts), *shape, call, None)
    launch.decode(call, flags, None, None)
    memory.append(index := call.allocate(shape, np.uint32))
    _count_earlier.run(call, flags, index)
    return Arrays(index.pointer + starts * index.dtype.itemsize, lengths, dtypes.uint32)


@Routine
def _count_earlier(flags: Any, counts: Any) -> None:
    gp.algorithms.scan(flags, exclusive=True, dtype=counts.dtype, out=counts)


def _stored_bytes(batch: Column) -> Any:
    parts = (part for node in batch.walk() for part in node.parts().values())
    return sum(each.lengths * each.dtype.itemsize for each in parts if isinstance(each, Arrays))


@Routine
def _build_index(table: Any, entries: Any, template: Const, are_ends: Const) -> None:
    positions = Chunks(template.dtype, table, entries.size, entries.size, template)
    host.op("codec.index", column=codec_ir.emit_tree(positions), entries=entries, ends=are_ends)
