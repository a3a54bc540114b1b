"""Finds the best k of long rows in one read, in which few items beat the k-th best so far.

A block goes through a piece of a row, and appends those to a buffer. Whenever that is full, it
keeps the best k. What the pieces keep is a shorter row, which goes the same way until k are left.
"""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.records import Records, is_before
from gpucoop.algorithms.sources import Item, choose, fields_of, items_of, write
from gpucoop.algorithms.tiles import THREADS
from gpucoop.builder.values import Integer
from gpucoop.rounding import ceil_divide

_ITEMS = 8
TILE = THREADS * _ITEMS
_SHORTEST_PIECE, _ENOUGH_BLOCKS = 8 * TILE, 1024


@gp.func
def filter_best(records: Records, k: Integer, spare: int, largest: bool) -> tuple[gp.Array, ...]:
    """The best k of each row, in their order there. A thread holds `spare` more than a tile."""
    best = _best_of_pieces(records, k, spare, largest)
    while best[0].shape[1] > k:
        best = _best_of_pieces(Records.of(best, records.width), k, spare, largest)
    return best


def _best_of_pieces(
    records: Records, k: Integer, spare: int, largest: bool
) -> tuple[gp.Array, ...]:
    rows, length = records.keys.rows, records.keys.length
    wanted = ceil_divide(_ENOUGH_BLOCKS, gp.math.maximum(rows, 1))
    share = gp.math.maximum(length // wanted // TILE * TILE, _SHORTEST_PIECE)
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
    start, held, has_bound = piece * share, gp.int32(0), False
    bound = records.sort_key(tuple([dtype(0) for dtype in records.dtypes]), largest)
    while start < end:
        while start < end:
            items, places = records.load(block, row, start, _ITEMS)
            keys = [records.sort_key(item, largest) for item in items]
            pairs, count = zip(keys, places, strict=True), coop.ThreadData(1)
            wins = [
                (place < end) & (is_before(key, bound) | (not has_bound)) for key, place in pairs
            ]
            ranks = coop.exclusive_sum(block, coop.ThreadData.of(wins), aggregate_output=count)
            if held + count[0] > room:
                break  # This tile is read again, so that it takes no registers meanwhile.
            for item, rank, is_winner in zip(items, ranks, wins, strict=True):
                if is_winner:
                    write(buffer, (held + rank,), item)
            start, held = start + TILE, held + gp.int32(count[0])
        held, has_bound, bound = k, True, _keep(records, buffer, held, k, largest)
    for array, kept in zip(out, buffer, strict=True):
        for n in range(block.rank(), k, THREADS):
            array[row, piece * k + n] = kept[n]


@gp.func
def _keep(
    records: Records, buffer: tuple[gp.Array, ...], held: gp.Value, k: Integer, largest: bool
) -> Item:
    """Leave the best k of the buffer at its front, and give the sort key of the worst of them."""
    block, count, width = coop.this_block(), len(buffer[0]) // THREADS, records.width
    block.sync()
    options: dict[str, Any] = {"valid_items": held, "algorithm": "direct", "start": 0}
    fields = tuple([coop.load(block, array, count, **options) for array in buffer])
    choose_best = coop.topk_max_pairs if largest else coop.topk_min_pairs
    keys, rest = choose_best(block, fields[:width], fields[width:], k=k, valid_items=held)
    for array, field in zip(buffer, keys + rest, strict=True):
        coop.store(block, array, field, valid_items=k, algorithm="direct")
    block.sync()
    own = fields_of([records.sort_key(key, largest) for key in items_of(keys)])
    worst: Item = coop.reduce(block, own, lambda a, b: choose(is_before(a, b), b, a), valid_items=k)
    return worst
