"""Finds the best k of long rows for any k, without moving the other items.

From the highest digit down, one read counts the digits of the keys that agree with the k-th best so
far, which settles its next digit. A last read then keeps what is better, and the earliest ties.
"""

import operator
from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import atomic, coop
from gpucoop.algorithms.folds import Operator
from gpucoop.algorithms.lookback import Totals, own_tile, scan_row
from gpucoop.algorithms.records import BITS, DIGITS, Records, digit_of, is_before
from gpucoop.algorithms.sources import Form, Integer, Item, write
from gpucoop.algorithms.tiles import Tiling


class Search(NamedTuple):
    """The state of each row's search."""

    bound: gp.Array
    """For each field, the highest bits of the sort key of the k-th best."""
    better: gp.Array
    """How many keys are better than any with those bits."""
    counts: gp.Array

    def bound_of(self, row: Integer, key: Item) -> Item:
        return tuple(each.dtype(self.bound[row, n]) for n, each in enumerate(key))


def select_best(records: Records, k: Integer, largest: bool) -> tuple[gp.Array, ...]:
    """The best k of each row, in their order there."""
    keys, tiling = records.keys, Tiling.largest(records.dtypes)
    shapes = (keys.rows, records.width), (keys.rows,), (keys.rows, DIGITS)
    search, pieces = Search(*(gp.zeros(each, gp.int64) for each in shapes)), tiling.pieces(keys)
    for field, bit in reversed(records.digits):
        count_candidates[keys.rows * pieces, DIGITS](
            records, search, pieces, bit, field, tiling, largest
        )
        settle_digit[keys.rows, DIGITS](search, k, field, bit)
    best = tuple(gp.empty((keys.rows, k), dtype) for dtype in records.dtypes)
    totals = Totals.of(keys, tiling, (gp.int64, gp.int64))
    keep_better[keys.rows * tiling.count(keys.length), DIGITS](
        records, search, totals, best, tiling, largest
    )
    return best


@gp.kernel
def count_candidates(
    records: Records,
    search: Search,
    pieces: int,
    bit: int,
    field: gp.Const,
    tiling: gp.Const,
    largest: gp.Const,
) -> None:
    block = coop.this_block()
    length = records.keys.length
    row, piece = divmod(gp.block_idx.x, pieces)
    local = gp.shared_array(DIGITS, gp.int32)
    local[block.rank()] = 0
    block.sync()
    for start in range(piece * tiling.size, length, pieces * tiling.size):
        items, places = records.load(block, row, start, tiling.items, True)
        keys = [records.sort_key(item, largest)[: field + 1] for item in items]
        bound = search.bound_of(row, keys[0])
        for key, place in zip(keys, places, strict=True):
            agrees = all(a == b for a, b in zip(key[:-1], bound, strict=False))
            if place < length and agrees and (key[-1] ^ bound[-1]) >> bit + BITS == 0:
                atomic.add(local, digit_of(key[-1], bit), 1)
    block.sync()
    atomic.add(search.counts, (row, block.rank()), local[block.rank()])


@gp.kernel
def settle_digit(search: Search, k: int, field: int, bit: int) -> None:
    block, row, digit = coop.this_block(), gp.block_idx.x, gp.thread_idx.x
    count, search.counts[row, digit] = search.counts[row, digit], 0
    better = search.better[row] + coop.exclusive_sum(block, count)
    block.sync()
    if better < k <= better + count:
        search.bound[row, field] |= gp.int64(digit) << bit
        search.better[row] = better


@gp.kernel
def keep_better(
    records: Records,
    search: Search,
    totals: Totals,
    out: tuple[gp.Array, ...],
    tiling: gp.Const,
    largest: gp.Const,
) -> None:
    (row, tile), length = own_tile(tiling, totals, records.keys), records.keys.length
    items, places = records.load(tiling.group(), row, tile * tiling.size, tiling.items)
    keys = [records.sort_key(item, largest) for item in items]
    bound, wanted = search.bound_of(row, keys[0]), out[0].shape[1] - search.better[row]
    flags: list[Any] = [
        (
            gp.int64(n < length and is_before(key, bound)),
            gp.int64(n < length and all(a == b for a, b in zip(key, bound, strict=True))),
        )
        for key, n in zip(keys, places, strict=True)
    ]
    fold = Operator(
        operator.add, "sum", Form(tuple, (gp.int64, gp.int64)), (gp.int64(0), gp.int64(0))
    )
    earlier = scan_row(fold, tiling, totals, (row, tile), length, flags, True)
    for item, (is_better, is_tied), (better, tied) in zip(items, flags, earlier, strict=True):
        if is_better or (is_tied and tied < wanted):
            write(out, (row, better + min(tied, wanted)), item)
