"""Checks the rows of patches and the ends of runs, and indexes them, when a chunk is placed."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpucoop.builder import dtypes, host
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.records import bound
from gpucoop.builder.codec.trees import Column, length_of
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.dtypes import int64
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.codec.base import INDEX_ROWS
from gpucoop.errors import FormatError
from gpucoop.jit.library import Runner
from gpucoop.jit.programs import program
from gpucoop.ops.column.batches import Arrays, Numbers, distinct, matrix_of, starts_of
from gpucoop.providers.codec.rows import row_at, search
from gpucoop.runtime.interop import view_of
from gpucoop.target import WIDEST_ACCESS_BYTES

_THREADS = 128
LONGEST_ALWAYS_INDEXED = 2**24
"""In a longer chunk, a few bytes can stand for so many rows that an index would dwarf them."""
_SPARE_ENTRIES = 16


def with_indexes(batch: Column, runner: Runner, memory: list[Any]) -> Column:
    """The indexes' memory is added to the list."""
    free = np.minimum(length_of(batch), LONGEST_ALWAYS_INDEXED) // INDEX_ROWS + _SPARE_ENTRIES

    def index(owner: Column, positions: Column, first: Any, *, are_ends: bool) -> Arrays | None:
        stop = first + length_of(owner)
        if (stop // INDEX_ROWS <= free + _stored_bytes(owner)).all():
            return _index(positions, (first, stop), are_ends, runner, memory)
        if any(getattr(node, "index", True) is None for node in trees.walk(positions)):
            raise FormatError("it has patches or runs of very many rows within others like them")
        return None

    def rewrite(node: Any) -> Any:
        if isinstance(node, trees.RunEnd):
            node = replace(node, index=index(node, node.ends, 0, are_ends=True))
        if patches := getattr(node, "patches", None):
            found = index(node, patches.rows, patches.offset, are_ends=False)
            node = replace(node, patches=replace(patches, index=found))
        return node

    return trees.rewritten(batch, rewrite)


def _index(
    positions: Column, rows: tuple[Any, Numbers], are_ends: bool, runner: Runner, memory: list[Any]
) -> Arrays:
    """The positions lie in a range of rows. Chunks that share them share their index."""
    form, table = matrix_of(positions, 0, *rows)
    table, which = distinct(table)
    lengths = table[:, 2] // INDEX_ROWS + 2
    dtype = dtypes.uint32 if length_of(positions).max() < 2**32 else dtypes.uint64
    padded = lengths + -lengths % (WIDEST_ACCESS_BYTES // dtype.itemsize)
    table[:, 0] = starts_of(padded)
    memory.append(entries := runner.allocate((int(padded.sum()),), dtype))
    _build(runner, view_of(table), entries, form, are_ends)
    return Arrays(entries.pointer + table[which, 0] * dtype.itemsize, lengths[which], dtype)


def _stored_bytes(batch: Column) -> Any:
    parts = (part for node in trees.walk(batch) for part in node.parts().values())
    return sum(each.lengths * each.dtype.itemsize for each in parts if isinstance(each, Arrays))


@program
def _build(table: Array, entries: Array, form: Column, are_ends: bool) -> None:
    blocks = ceil_divide(entries.shape[0], _THREADS)
    host.launch(index_positions, blocks, _THREADS, table, entries, form, are_ends)


@func
def index_positions(table: Array, entries: Array, form: Column, are_ends: bool) -> None:
    """A thread for each entry. A record starts with its first entry, and its chunk's rows."""
    entry = this_grid().rank()
    if entry >= entries.shape[0]:
        return
    record = table[search(trees.Plain(int64, table[:, 0]), None, entry + 1)[0] - 1]
    positions, row = bound(form, record), (entry - record[0]) * INDEX_ROWS
    low, high = search(positions, None, row)[0], search(positions, None, row + INDEX_ROWS)[0]
    entries[entry] = low
    _check_order(positions, low, high, row)
    if row == 0:
        _check_range(positions, record[1], record[2], are_ends)


_DISORDER = "a column is corrupt: the rows of its patches or the ends of its runs must increase"


@func
def _check_order(positions: Column, low: Value, high: Value, row: Value) -> None:
    """If that holds for every entry, all positions up to the column's end are in order."""
    is_in_order, previous, number = (low <= high) & ((row > 0) | (low == 0)), row - 1, low
    while is_in_order and number < high:
        position = int64(row_at(positions, number).value)
        is_in_order = (previous < position) & (position < row + INDEX_ROWS)
        previous, number = position, number + 1
    check(is_in_order, _DISORDER, "; near row ", row, " they do not")


@func
def _check_range(positions: Column, first: Value, stop: Value, are_ends: bool) -> None:
    (before, _), (inside, _) = (search(positions, None, row) for row in (first, stop))
    count = length_of(positions)
    if are_ends:
        message = "a column is corrupt: its runs end before its ", stop, " rows do"
        check((inside < count) | (stop == 0), *message)
    else:
        message = "a column is corrupt: it has patches outside its ", stop - first, " rows"
        check((before == 0) & (inside == count), *message)
