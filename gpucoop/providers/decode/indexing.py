"""The kernel of `codec.index`."""

from xdsl.ir import SSAValue

from gpucoop.builder import host
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.dtypes import int64
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.codec.decoding import IndexOp
from gpucoop.encodings.base import Column
from gpucoop.encodings.ir import tree_of
from gpucoop.encodings.records import bound
from gpucoop.encodings.sources import Plain
from gpucoop.providers.provider import Provider
from gpucoop.rounding import ceil_divide
from gpucoop.target import Target
from gpucoop.trees import INDEX_ROWS

_THREADS = 128


class Search(Provider[IndexOp]):
    name = "search"

    def why_unsupported(self, op: IndexOp, target: Target) -> str | None:
        return None

    def emit(self, op: IndexOp, target: Target) -> list[SSAValue]:
        column, entries = tree_of(op.column), array_of(op.entries)
        arguments = array_of(column.table.ssa), entries, column.chunk, op.ends is not None
        host.launch(index_positions, ceil_divide(entries.shape[0], _THREADS), _THREADS, *arguments)
        return []


@func
def index_positions(table: Array, entries: Array, template: Column, are_ends: bool) -> None:
    """A thread for each entry. A record starts with its first entry, and its chunk's rows."""
    entry = this_grid().rank()
    if entry >= entries.shape[0]:
        return
    record = table[Plain(int64, table[:, 0]).search(None, entry + 1)[0] - 1]
    positions, row = bound(template, record), (entry - record[0]) * INDEX_ROWS
    low, high = positions.search(None, row)[0], positions.search(None, row + INDEX_ROWS)[0]
    entries[entry] = low
    _check_order(positions, low, high, row)
    if row == 0:
        _check_range(positions, record[1], record[2], are_ends)


_DISORDER = "a column is corrupt: the rows of its patches or the ends of its runs must increase"


@func
def _check_order(positions: Column, low: Value, high: Value, row: Value) -> None:
    """Check one entry's positions. If all pass, all up to the column's end are in order."""
    is_in_order, previous, number = (low <= high) & ((row > 0) | (low == 0)), row - 1, low
    while is_in_order and number < high:
        position = int64(positions.row_at(number).value)
        is_in_order = (previous < position) & (position < row + INDEX_ROWS)
        previous, number = position, number + 1
    check(is_in_order, _DISORDER, "; near row ", row, " they do not")


@func
def _check_range(positions: Column, first: Value, stop: Value, are_ends: bool) -> None:
    (before, _), (inside, _) = (positions.search(None, row) for row in (first, stop))
    count = positions.num_rows
    if are_ends:
        message = "a column is corrupt: its runs end before its ", stop, " rows do"
        check((inside < count) | (stop == 0), *message)
    else:
        message = "a column is corrupt: it has patches outside its ", stop - first, " rows"
        check((before == 0) & (inside == count), *message)
