"""Decodes a warp's share of a tree: each node from the registers that its inputs have filled."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from gpucoop.builder import control, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column
from gpucoop.builder.dtypes import int32, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.chunks import START, STOP
from gpucoop.providers.codec import rows, runs, vectors
from gpucoop.providers.codec.dispatch import chunk_of, with_tree
from gpucoop.providers.codec.patches import Pending, patched
from gpucoop.providers.codec.rows import Row, both, row_at
from gpucoop.providers.codec.shares import Share, SharedRows, either
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES

_NEED_SLOTS = (trees.RunEnd, trees.Concatenate)
_CARRY_PATCHES = (trees.Frame, trees.Zigzag, trees.Alp)
"""It is cheaper to apply these to a patch too than to patch the rows before them."""


def rows_of(column: Column, share: Share) -> list[Row]:
    found, pending = _with_pending(column, share, lambda row: row, [])
    sets_nulls = isinstance(column, trees.Sparse) and trees.has_nulls(column)
    return patched(found, pending, share, sets_nulls=sets_nulls) if pending else found


def _with_pending(
    column: Column, share: Share, change: Callable[[Row], Row], pending: list[Pending]
) -> tuple[list[Row], list[Pending]]:
    """The rows after a change, and the patches that they still lack, the lowest first."""
    if column.patches is not None:
        pending = [Pending.of(column.patches, share, change), *pending]
    if not isinstance(column, (trees.Slice, *_CARRY_PATCHES)):
        pending = [each.requested() for each in pending]
        return list(map(change, _unpatched(column, share))), pending
    (child,) = column.inputs().values()
    share = share.moved(column.start) if isinstance(column, trees.Slice) else share

    def both_changes(row: Row) -> Row:
        return change(row if isinstance(column, trees.Slice) else rows.mapped(column, row))

    if isinstance(child, trees.Sparse):  # Its patches set nulls, which those above leave alone.
        pending = [each.requested() for each in pending]
        return list(map(both_changes, rows_of(child, share))), pending
    return _with_pending(child, share, both_changes, pending)


def _unpatched(column: Column, share: Share) -> list[Row]:
    match column:
        case trees.Unpack():
            return vectors.unpacked(column, share)
        case trees.Plain():
            return vectors.plain(column, share)
        case trees.Bits():
            return vectors.bits(column, share)
        case trees.RunEnd():
            return runs.expanded(column, share)
        case trees.Constant() | trees.Sequence():
            bare = replace(column, patches=None)
            return [row_at(bare, share.first + place) for place in share.places()]
        case trees.Concatenate():
            return _through_scratch(replace(column, patches=None), share)
        case trees.Dispatch():
            return _chunk_by_chunk(column, share)
        case trees.Dictionary() | trees.RunLength():
            return _looked_up(column, share)
    inputs = [rows_of(child, share) for child in column.inputs().values()]
    return list(map(partial(rows.mapped, column), *inputs))


def _looked_up(column: rows.Lookup, share: Share) -> list[Row]:
    pairs = zip(rows_of(column.codes, share), share.places(), strict=True)
    codes = [rows.absolute_code(column, code, share.row_near(place)) for code, place in pairs]

    def check_those_inside() -> None:
        pairs = zip(codes, share.inside(), strict=True)
        rows.check_codes(column, [Row(code, both(valid, holds)) for (code, valid), holds in pairs])

    highest = reduce(math.maximum, (code.value for code in codes))
    control.cond(highest > rows.last_code(column, highest), check_those_inside)
    return [rows.look_up(column, code) for code in codes]


@func
def _chunk_by_chunk(column: trees.Dispatch, share: Share) -> list[Row]:
    """Each chunk decodes the whole share, and replaces the rows from its own first on."""
    found, begin = [Row(cast(0, column.dtype))] * share.items, share.begin
    while True:
        record = column.table[chunk_of(column, share.first + begin)]
        end = int32(math.minimum(int64(record[STOP]) - share.first, share.end))
        part = share.moved(-int64(record[START]))._replace(begin=begin, end=end)
        new = with_tree(column, record, partial(rows_of, share=part), either)
        found = new if begin == share.begin else _joined(found, new, part)
        if end >= share.end:
            return found
        begin = end


def _joined(earlier: list[Row], later: list[Row], part: Share) -> list[Row]:
    def choice(is_later: Value, old: Row, new: Row) -> Row:
        return Row(
            *(a if a is b else select(is_later, b, a) for a, b in zip(old, new, strict=True))
        )

    return list(map(choice, (place >= part.begin for place in part.places()), earlier, later))


def each_by_itself(column: Column, share: Share) -> list[Row]:
    return [row_at(column, share.row_near(place)) for place in share.places()]


@func
def _through_scratch(column: Column, share: Share) -> list[Row]:
    """As `each_by_itself`, with the code for a row written once."""
    slots = SharedRows(share, column.dtype, has_nulls=trees.has_nulls(column))
    for place in range(share.team.rank(), share.size, WARP_SIZE):
        slots[place] = row_at(column, share.row_near(place))
    share.team.sync()
    return slots.read()


def decoded_nodes(column: Column) -> list[Column]:
    """Those of which a warp decodes a share."""
    nodes = trees.aligned(column)
    return nodes + [
        each for node in nodes for tree in node.regions() for each in decoded_nodes(tree)
    ]


def scratch_bytes(column: Column, items: int) -> int:
    """The most that a warp takes at a time: a slot for each row and lane, and the marks of runs."""
    nodes = decoded_nodes(column)
    if not any(each.patches or isinstance(each, _NEED_SLOTS) for each in nodes):
        return 0
    slot = max(each.dtype.itemsize + trees.has_nulls(each) for each in nodes)
    return WARP_SIZE * ((items + 1) * slot + 4) + 2 * WIDEST_ACCESS_BYTES
