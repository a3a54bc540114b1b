"""The kernels of `codec.reduce`: each block folds a part of a chunk, and one block their totals.

No row has to end up in its place. So a warp folds in the patches of all its tiles first, with a
lane for each, and marks their rows; and then it folds the tiles without what is marked.
"""

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, array_of
from gpucoop.builder.coop.groups import this_block, this_warp
from gpucoop.builder.coop.reduce import reduce as reduce_over
from gpucoop.builder.coop.scratch import scratch_array
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import int32, int64, uint32, uint64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.dialects.codec.decoding import ReduceOp
from gpucoop.encodings.base import Column
from gpucoop.encodings.fastlanes import BLOCK_ROWS, LINE_ROWS
from gpucoop.encodings.tiles import Row, RowTile, both
from gpucoop.providers.algebra import Payload
from gpucoop.providers.decode.dictionaries import in_shared_memory
from gpucoop.providers.decode.parts import Parts, tree_of_a_chunk
from gpucoop.providers.decode.reordering import Detached, renumbered, without_patches
from gpucoop.providers.decode.totals import Totals
from gpucoop.rounding import ceil_divide
from gpucoop.target import MAX_BLOCK_THREADS, WARP_SIZE

_WARPS = 4
_PACKED_BLOCKS = 16
"""The packed blocks of a warp. It may get one more, since a chunk can start within one."""
_VECTOR = LINE_ROWS // WARP_SIZE
_PATCHES_AT_ONCE = 6
"""The patches that a lane fetches together: one wait where a hundredth of the rows is patched."""
_OCCUPANCY = 7


def launch(column: Column, op: ReduceOp) -> None:
    totals, parts = Totals.of(op), Parts.of(column, _WARPS * _PACKED_BLOCKS * BLOCK_ROWS)
    is_wide = any(node.dtype.bits == 64 for node in tree_of_a_chunk(column).aligned())
    partials = host.allocate([len(totals.of_a_block().fields), parts.blocks], int64)
    arguments = parts, partials, totals.of_a_block(), 16 if is_wide else 32
    host.launch(reduce_parts, parts.blocks, _WARPS * WARP_SIZE, *arguments, occupancy=_OCCUPANCY)
    count = None if op.count is None else array_of(op.count)
    host.launch(finish, 1, MAX_BLOCK_THREADS, partials, array_of(op.total), count, totals)


@func
def reduce_parts(parts: Parts, partials: Array, totals: Totals, items: int) -> None:
    chunk, _, part = parts.own()
    column, start = renumbered(in_shared_memory(chunk))
    span = _span_of_a_warp(int64(start), start + chunk.num_rows, part, parts.each)
    payload = totals.nothing()
    if span.begin < span.end:
        bare, patches = without_patches(column)
        marks = None
        if patches:
            marks = _cleared_marks(span)
            for each in patches:
                payload = _with_patches(payload, each, span, marks, totals)
                span.group.sync()
        payload = _with_tiles(payload, bare, span, marks, totals, items)
    payload = _of_the_block(payload, totals)
    if this_block().rank() == 0:
        for number, field in enumerate(payload):
            partials[number, block_idx.x] = field.view(int64)


def _span_of_a_warp(start: Value, stop: Value, part: Value, parts: Value) -> RowTile:
    """The packed blocks that hold the rows are dealt out evenly."""
    warp, origin = this_warp(), start & -BLOCK_ROWS
    blocks = uint64(ceil_divide(stop - origin, BLOCK_ROWS * _WARPS))
    rows = int32(ceil_divide(blocks, uint64(parts))) * BLOCK_ROWS
    first = origin + (int64(part) * _WARPS + warp.rank("block")) * rows
    begin, end = (int32(math.clamp(row - first, 0, rows)) for row in (start, stop))
    return RowTile(warp, first, begin, end, (_PACKED_BLOCKS + 1) * WARP_SIZE, _VECTOR)


def _cleared_marks(span: RowTile) -> Array:
    """A bit for each place. A lane has a word in each packed block, with its items in order."""
    marks = scratch_array(span.group, span.items, uint32)
    for first in range(0, span.items, WARP_SIZE):
        marks[first + span.group.rank()] = 0
    span.group.sync()
    return marks


@func
def _with_patches(
    payload: Payload, detached: Detached, span: RowTile, marks: Array, totals: Totals
) -> Payload:
    """A row that is marked already has a patch further out, which wins."""
    patches, moved = detached.patches, span.moved(detached.patches.offset)
    low, amount = patches.rows.candidates(patches.index, moved)
    at_once, done = _PATCHES_AT_ONCE if detached.is_cheap else 1, int32(0)
    while done < amount:
        numbers = [done + span.group.rank() + each * WARP_SIZE for each in range(at_once)]
        clamped = [low + math.minimum(number, amount - 1) for number in numbers]
        fetched = [patches.fetch(n) for n in clamped]
        for number, (position, patch) in zip(numbers, fetched, strict=True):
            place = int32(uint32(position) - uint32(moved.first))
            if (number < amount) & span.holds(place) and _claim(marks, place):
                row = detached.outcome(span.first + place, patch)
                payload = totals.combine(
                    payload, totals.of_terms([totals.terms_of(row)], row.is_valid)
                )
        done += at_once * WARP_SIZE
    return payload


def _claim(marks: Array, place: Value) -> Value:
    word = place // BLOCK_ROWS * WARP_SIZE + place % LINE_ROWS // _VECTOR
    bit = uint32(1) << place % BLOCK_ROWS // LINE_ROWS * _VECTOR + place % _VECTOR
    is_first: Value = atomic.or_(marks, word, bit) & bit == 0
    return is_first


@func
def _with_tiles(
    payload: Payload, column: Column, span: RowTile, marks: Array | None, totals: Totals, items: int
) -> Payload:
    size, lane = items * WARP_SIZE, span.group.rank()
    place, last = span.begin & -size, span.end - 1 & -size
    wanted, at_last = ~_below(span.begin - place, lane), _below(span.end - last, lane)
    while place <= last:
        begin, end = math.maximum(span.begin - place, 0), math.minimum(span.end - place, size)
        tile = RowTile(span.group, span.first + place, begin, end, items, _VECTOR, is_aligned=True)
        wanted &= select(place == last, at_last, uint32(2**items - 1))
        if marks is not None:
            word = marks[place // BLOCK_ROWS * WARP_SIZE + lane]
            wanted &= ~(word >> (place & BLOCK_ROWS - size) // WARP_SIZE)
        payload = totals.combine(payload, _of_tile(column, tile, wanted, totals))
        place, wanted = place + size, ~uint32(0)
    return payload


def _below(place: Value, lane: Value) -> Value:
    """A bit for each of a lane's items that lie before a place of the tile."""
    in_line = math.clamp(place % LINE_ROWS - lane * _VECTOR, 0, _VECTOR)
    return (cast(1, uint32) << place // LINE_ROWS * _VECTOR + in_line) - 1


def _of_tile(column: Column, tile: RowTile, wanted: Value, totals: Totals) -> Payload:
    """ptxas tests eight bits at once, but only where each test stands next to its use."""
    terms, flags = [], []
    for item, (value, is_valid) in enumerate(column.rows_of(tile)):
        flags.append(both(is_valid, wanted & 1 << item != 0))
        terms.append(totals.terms_of(Row(value, flags[-1])))
    count = sum(map(int32, flags)) if column.has_nulls else math.popcount(wanted)
    return totals.of_terms(terms, count)


def _of_the_block(payload: Payload, totals: Totals) -> Payload:
    total: Payload = reduce_over(
        this_block(), payload, lambda a, b: totals.combine(a, b), broadcast=False
    )
    return total


@func
def finish(partials: Array, total: Array, count: Array | None, totals: Totals) -> None:
    block, payload = this_block(), totals.nothing()
    for part in range(block.rank(), partials.shape[1], block.count()):
        own = [partials[n, part].view(dtype) for n, dtype in enumerate(totals.of_a_block().fields)]
        payload = totals.combine(payload, totals.from_a_block(tuple(own)))
    payload = _of_the_block(payload, totals)
    if block.rank() == 0:
        if totals.words == "exact":
            total.store(0, payload[1:])
        else:
            total[()] = payload[-1]
        if count is not None:
            count[()] = payload[0]
