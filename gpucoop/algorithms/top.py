"""`gp.algorithms.topk`: one read, in which few items beat the k-th best so far.

A block goes through a piece of a row, and appends those to a buffer. Whenever that is full, it
keeps the best k. What the pieces keep is a shorter row, which goes the same way until k are left.
"""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.calls import Algorithm, pair_of, results, shape_of, source_of
from gpucoop.algorithms.records import Records
from gpucoop.algorithms.sorting import INDICES, sort_records
from gpucoop.algorithms.sources import Item, Source, choose, fields_of, items_of, write
from gpucoop.algorithms.tiles import THREADS, index_dtype
from gpucoop.builder import host
from gpucoop.builder.coop.fields import require_flag
from gpucoop.builder.values import Integer
from gpucoop.ops.arguments import checked_integer, require
from gpucoop.rounding import ceil_divide

_ITEMS = 8
_TILE = THREADS * _ITEMS
_CLASSES_OF_K = [THREADS, 4 * THREADS, 8 * THREADS]
_MOST_BUFFER_BYTES = 48 * 1024
_SHORTEST_PIECE, _ENOUGH_BLOCKS = 8 * _TILE, 1024


@Algorithm
def topk(
    x: Any,
    k: int,
    largest: gp.Const = True,
    *,
    map: gp.Const = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """The first `k` items of each row's stable sort, and their int64 indices.

    So ties go to the lowest index, and NaN comes last. A column's nulls come after that, with the
    index -1.

    Args:
        out: a pair, for the values and for the indices.
    """
    source, k = source_of(x, "x", map, takes_columns=True), checked_integer(k, "k", 0)
    require(k <= source.length, "k is at most the length of a row, ", source.length, "; got ", k)
    direction = "descending" if require_flag(largest, "largest") else "ascending"
    records = Records(
        source, None, index_dtype(source.length), None, direction if source.has_nulls else None
    )
    shape, (out_values, out_indices) = (*shape_of(x)[:-1], k), pair_of(out)
    with (
        results(out_values, source.form, shape, x) as (values, rows),
        results(out_indices, INDICES, shape, x) as (indices, (numbers,)),
    ):
        flags = (gp.empty_like(numbers, gp.bool),) * bool(records.nulls)
        sort_records(_candidates(records, k, largest), largest, (*flags, *rows, numbers))
        if flags:
            mark_nulls[ceil_divide(k, THREADS), THREADS](flags[0][0], numbers[0], largest)
    return values, indices


def _candidates(records: Records, k: Integer, largest: bool) -> Records:
    """The best k of each row, in their order there; or all, if that is no shorter a way."""
    room, size = host.least_bound(k, _CLASSES_OF_K), sum(each.itemsize for each in records.dtypes)
    if (
        not room
        or (room + _TILE) * size > _MOST_BUFFER_BYTES
        or host.assume(records.keys.length <= _TILE)
    ):
        return records
    return _as_records(_best_of_rows(records, k, room // THREADS, largest), records.width)


def _as_records(arrays: tuple[gp.Array, ...], width: int) -> Records:
    return Records(Source.of(arrays[:width]), Source.of(arrays[width:]))


@gp.func
def _best_of_rows(records: Records, k: Integer, spare: int, largest: bool) -> tuple[gp.Array, ...]:
    best = _best_of_pieces(records, k, spare, largest)
    while best[0].shape[1] > k:
        best = _best_of_pieces(_as_records(best, records.width), k, spare, largest)
    return best


def _best_of_pieces(
    records: Records, k: Integer, spare: int, largest: bool
) -> tuple[gp.Array, ...]:
    rows, length = records.keys.rows, records.keys.length
    wanted = ceil_divide(_ENOUGH_BLOCKS, gp.math.maximum(rows, 1))
    share = gp.math.maximum(length // wanted // _TILE * _TILE, _SHORTEST_PIECE)
    pieces = gp.math.maximum(length // share, 1)
    best = tuple(gp.empty((rows, pieces * k), dtype) for dtype in records.dtypes)
    keep_best[rows * pieces * (k > 0), THREADS](records, best, gp.int32(k), share, spare, largest)
    return best


@gp.kernel
def keep_best(
    records: Records,
    out: tuple[gp.Array, ...],
    k: Any,
    share: int,
    spare: gp.Const,
    largest: gp.Const,
) -> None:
    """Each block writes the best k of `share` items, and a row's last block of all the rest."""
    block, pieces, room = coop.this_block(), out[0].shape[1] // k, THREADS * (_ITEMS + spare)
    row, piece = divmod(gp.block_idx.x, pieces)
    end = records.keys.length if piece == pieces - 1 else (piece + 1) * share
    buffer = tuple([gp.shared_array(room, dtype) for dtype in records.dtypes])
    held, has_bound = gp.int32(0), False
    bound = _sort_keys(tuple([dtype(0) for dtype in records.dtypes]), records.width, largest)
    for start in range(piece * share, end, _TILE):
        items, places = records.load(block, row, start, _ITEMS)
        wins = [
            (place < end)
            & (~gp.bool(has_bound) | _is_before(_sort_keys(item, records.width, largest), bound))
            for item, place in zip(items, places, strict=True)
        ]
        count = coop.ThreadData(1)
        ranks = coop.exclusive_sum(block, coop.ThreadData.of(wins), aggregate_output=count)
        if held + count[0] > room:
            held, has_bound, bound = k, True, _keep(buffer, held, k, records.width, largest)
        for item, rank, is_winner in zip(items, ranks, wins, strict=True):
            if is_winner:
                write(buffer, (held + rank,), item)
        held += gp.int32(count[0])
    _keep(buffer, held, k, records.width, largest)
    for array, kept in zip(out, buffer, strict=True):
        for n in range(block.rank(), k, THREADS):
            array[row, piece * k + n] = kept[n]


@gp.func
def _keep(
    buffer: tuple[gp.Array, ...], held: gp.Value, k: Integer, width: int, largest: bool
) -> Item:
    """Leave the best k of the buffer at its front, and give the sort key of the worst of them."""
    block, count = coop.this_block(), len(buffer[0]) // THREADS
    block.sync()
    options: dict[str, Any] = {"valid_items": held, "algorithm": "direct", "start": 0}
    fields = tuple([coop.load(block, array, count, **options) for array in buffer])
    choose_best = coop.topk_max_pairs if largest else coop.topk_min_pairs
    keys, rest = choose_best(block, fields[:width], fields[width:], k=k, valid_items=held)
    for array, field in zip(buffer, keys + rest, strict=True):
        coop.store(block, array, field, valid_items=k, algorithm="direct")
    block.sync()
    own = fields_of([_sort_keys(key, width, largest) for key in items_of(keys)])
    worst: Item = coop.reduce(
        block, own, lambda a, b: choose(_is_before(a, b), b, a), valid_items=k
    )
    return worst


def _sort_keys(item: Item, width: int, largest: bool) -> Item:
    return tuple(coop.sort_key(field, largest) for field in item[:width])


def _is_before(first: Item, second: Item) -> gp.Value:
    holds = first[0] < second[0]
    return (
        holds | (first[0] == second[0]) & _is_before(first[1:], second[1:]) if first[1:] else holds
    )


@gp.kernel
def mark_nulls(flags: gp.Array, indices: gp.Array, largest: gp.Const) -> None:
    place = coop.this_grid().rank()
    if place < len(flags) and flags[place] != largest:
        indices[place] = -1
