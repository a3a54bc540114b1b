"""What each encoding means: the value of one row, which a thread finds by itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from gpucoop.builder import control, dtypes, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column, length_of
from gpucoop.builder.dtypes import int32, int64, uint32, uint64
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.base import INDEX_ROWS
from gpucoop.dialects.codec.chunks import START
from gpucoop.dialects.codec.sources import BLOCK_ROWS
from gpucoop.providers.codec.dispatch import chunk_of, with_tree
from gpucoop.providers.codec.fastlanes import Packing

_SECONDS_PER_DAY = 86400

Lookup: TypeAlias = trees.Dictionary | trees.RunLength


class Row(NamedTuple):
    value: Value
    is_valid: Any = True


def both(a: Any, b: Any) -> Any:
    return b if a is True else a if b is True else a & b


def row_at(column: Column, row: Any) -> Row:
    """The row lies in the column."""
    found, patches = _unpatched(column, row := int64(row)), column.patches
    if patches is None:
        return found
    number, is_patched = search(patches.rows, patches.index, row + patches.offset)

    def patched() -> Row:
        patch = row_at(patches.values, number)
        return patch if isinstance(column, trees.Sparse) else Row(patch.value, found.is_valid)

    chosen: Row = control.cond(is_patched, patched, lambda: found)
    return chosen


def _unpatched(column: Column, row: Value) -> Row:
    dtype = column.dtype
    match column:
        case trees.Plain():
            return Row(column.array[row])
        case trees.Bits():
            return Row(column.array[row >> 3] >> (int32(row) & 7) & 1 != 0)
        case trees.Constant():
            return Row(cast(column.value, dtype))
        case trees.Sequence():
            return Row(cast(column.base, dtype) + cast(row, dtype) * cast(column.step, dtype))
        case trees.Unpack():
            return Row(Packing.of(column).value_at(row))
        case trees.Slice():
            return row_at(column.source, row + column.start)
        case trees.RunEnd():
            run, ends_here = search(column.ends, column.index, row)
            run += int64(ends_here)
            return row_at(column.values, math.minimum(run, length_of(column.values) - 1))
        case trees.Concatenate(head=head, tail=tail):
            past = row - length_of(head)
            found: Row = control.cond(
                past < 0, lambda: row_at(head, row), lambda: row_at(tail, past)
            )
            return found
        case trees.Dispatch():
            record = column.table[chunk_of(column, row)]
            within = row - int64(record[START])
            return with_tree(column, record, lambda tree: row_at(tree, within), control.cond)
        case trees.Dictionary() | trees.RunLength():
            code = absolute_code(column, row_at(column.codes, row), row)
            check_codes(column, [code])
            return look_up(column, code)
    return mapped(column, *(row_at(child, row) for child in column.inputs().values()))


def mapped(column: Column, first: Row, *others: Row) -> Row:
    """A row of a mapping, from that row of its inputs."""
    if isinstance(column, trees.Validity):
        return Row(first.value, both(first.is_valid, others[0].value))
    return Row(_mapped_value(column, first.value, *(row.value for row in others)), first.is_valid)


def _mapped_value(column: Column, x: Value, *others: Value) -> Value:
    dtype = column.dtype
    match column:
        case trees.Frame():
            return x + cast(column.reference, dtype)
        case trees.Zigzag():
            return x >> 1 ^ -(x & 1)
        case trees.Alp():
            return cast(_signed(x), dtype) * cast(column.up, dtype) * cast(column.down, dtype)
        case trees.AlpRd():
            right, shift = others[0], cast(column.right_bits, int32) & dtype.bits - 1
            return (cast(x, right.dtype) << shift | right).view(dtype)
        case trees.DateTime():
            seconds, subseconds = others
            return (x * _SECONDS_PER_DAY + seconds) * cast(column.per_second, dtype) + subseconds
        case trees.Widen(unsigned=True):
            return cast(0 if column.upper else x, dtype)
        case trees.Widen():
            return cast(int64(_signed(x)) >> 63 if column.upper else _signed(x), dtype)
    assert isinstance(column, trees.Sparse)
    return x


def _signed(bits: Value) -> Value:
    return bits.view(dtypes.integer(bits.dtype.bits, signed=True))


def absolute_code(column: Lookup, code: Row, row: Value) -> Row:
    """The place among the values that a row's code names."""
    if isinstance(column, trees.Dictionary):
        return code._replace(value=cast(code.value, dtypes.promote(code.value.dtype, uint32)))
    own, first = (uint64(row_at(column.starts, at).value) for at in (row // BLOCK_ROWS, 0))
    return code._replace(value=own - first + uint64(code.value))


def last_code(column: Lookup, like: Value) -> Value:
    return cast(math.minimum(uint64(length_of(column.values) - 1), like.dtype.highest), like.dtype)


def check_codes(column: Lookup, codes: Sequence[Row]) -> None:
    highest = cast(0, codes[0].value.dtype)
    for code, is_valid in codes:
        highest = math.maximum(highest, select(is_valid, code, 0))
    message = "a column is corrupt: it has the code ", highest, " for ", length_of(column.values)
    check(highest <= last_code(column, highest), *message, " values")


def look_up(column: Lookup, code: Row) -> Row:
    value, is_valid = row_at(column.values, math.minimum(code.value, last_code(column, code.value)))
    return Row(value, both(code.is_valid, is_valid))


def indexed(index: Array, first: Value, count: Any = 1) -> tuple[Value, Value]:
    """The range of the positions that may lie among so many rows."""
    entry, within = uint64(first) // INDEX_ROWS, uint32(first) % INDEX_ROWS
    further = (within + uint32(count - 1)) // INDEX_ROWS + 1
    return int64(index[entry]), int64(index[entry + further])


@func
def search(positions: Column, index: Any, wanted: Value) -> tuple[Value, Value]:
    """How many positions lie below the wanted one, and whether it is among them.

    Positions that are out of order give some count up to their number.
    """
    if index is None:
        low, high = int64(0), int64(length_of(positions))
    else:
        low, high = indexed(index, wanted)
    is_found = dtypes.bool(False)
    while low < high:
        middle = (low + high) >> 1
        position = int64(row_at(positions, middle).value)
        low, high = (
            select(position < wanted, middle + 1, low),
            select(position < wanted, high, middle),
        )
        is_found |= position == wanted
    return low, is_found
