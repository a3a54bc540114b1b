"""Gives each tile of a row the fold of all tiles before it, within one launch.

The totals form a tree in which a node has 32 children. A tile publishes its own total, and that of
each node that it is the last tile of. It then folds the earlier siblings of each of its ancestors.
So the order of the operations is fixed, and no tile waits along a chain of others.

A block draws its tile's number from a counter, so it waits only for blocks that have started.
"""

from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import atomic, coop
from gpucoop.algorithms.folds import Fold, scan_within
from gpucoop.algorithms.sources import Item, Source
from gpucoop.algorithms.tiles import Tiling
from gpucoop.builder.dtypes import DType
from gpucoop.builder.instructions import join_words, split_words
from gpucoop.builder.values import Integer
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE

_IS_READY = 1 << 32
"""Each word has 32 bits of a total beside this flag, so no fence has to order the two."""
_PAUSE_NANOSECONDS = 100


class Totals(NamedTuple):
    """The workspace of a launch whose rows have several tiles."""

    counter: gp.Array
    nodes: gp.Array
    """The words of each node of each row's tree, level after level from the tiles up."""

    @classmethod
    def of(cls, source: Source, tiling: Tiling, dtypes: tuple[DType, ...]) -> "Totals | None":
        if tiling.holds_a_row:
            return None
        tiles, words = tiling.count(source.length), sum(ceil_divide(x.bits, 32) for x in dtypes)
        shape = source.rows, tiles + tiles // (WARP_SIZE - 1), words
        memory = gp.zeros(1 + shape[0] * shape[1] * words, gp.uint64)
        return cls(memory[:1], memory[1:].reshape(shape))


@gp.func
def draw(counter: gp.Array) -> Any:
    """A number for the block, in the order in which blocks get here."""
    block, drawn = coop.this_block(), gp.shared_array(1, gp.int32)
    if block.rank() == 0:
        drawn[0] = atomic.add(counter, 0, 1)
    block.sync()
    return int(drawn[0])


def own_tile(source: Source, tiling: Tiling, totals: Totals | None) -> tuple[Any, Any]:
    """The row of the caller's group, and the number of its tile there."""
    if totals is None:
        return tiling.number(), 0
    row, tile = divmod(draw(totals.counter), tiling.count(source.length))
    return row, tile


@gp.func
def scan_row(
    fold: Fold,
    tiling: Tiling,
    totals: Totals | None,
    place: tuple[Integer, Integer],
    length: Integer,
    items: list[Item],
    is_exclusive: bool = False,
) -> list[Item]:
    """The scan of a row, for the items of the tile at this place."""
    left = length - place[1] * tiling.size
    folds, total = scan_within(fold, tiling.group(), items, left, is_exclusive)
    if totals is not None:
        before = look_back(fold, totals.nodes[place[0]], place[1], tiling.count(length), total)
        if place[1] > 0:
            pairs = zip(folds, tiling.places(0), strict=True)
            is_safe = fold.identity is not None or isinstance(fold.binary_op, str)
            folds = [fold.combine(before, x) if is_safe or n < left else x for x, n in pairs]
    return folds


@gp.func
def look_back(fold: Fold, nodes: gp.Array, tile: Integer, tiles: Integer, total: Item) -> Item:
    """The fold of the earlier tiles, in every thread of the block. For the first it is no such."""
    block, found = coop.this_block(), [gp.shared_array(1, each.dtype) for each in total]
    if block.rank() < WARP_SIZE:
        before = _climb(fold, nodes, tile, tiles, total)
        if block.rank() == 0:
            for cell, field in zip(found, before, strict=True):
                cell[0] = field
    block.sync()
    return tuple([cell[0] for cell in found])


@gp.func
def _climb(fold: Fold, nodes: gp.Array, number: Any, count: Any, total: Item) -> Item:
    """One warp's way up the tree. It is at node `number` of the `count` that start at `level`."""

    warp, dtypes = coop.this_warp(), tuple([each.dtype for each in total])
    before, is_empty, is_last, level = total, True, True, 0
    _publish(nodes[number], total)
    while number > 0:
        if number % WARP_SIZE:
            first, siblings = level + number // WARP_SIZE * WARP_SIZE, number % WARP_SIZE
            sibling = _wait_for(nodes[first + min(warp.rank(), siblings - 1)], dtypes)
            part = coop.reduce(warp, sibling, fold.binary_op, valid_items=siblings, dtype=dtypes)
            before, is_empty = part if is_empty else fold.combine(part, before), False
        is_last = is_last and number % WARP_SIZE == WARP_SIZE - 1
        level, count, number = level + count, count // WARP_SIZE, number // WARP_SIZE
        if is_last:
            _publish(nodes[level + number], fold.combine(before, total))
    return before


@gp.func
def _publish(node: gp.Array, total: Item) -> None:
    if coop.this_warp().rank() == 0:
        for n, word in enumerate([word for field in total for word in split_words(field)]):
            atomic.store(node, n, gp.uint64(word) | _IS_READY)


@gp.func
def _wait_for(node: gp.Array, dtypes: tuple[DType, ...]) -> Item:
    widths = [ceil_divide(each.bits, 32) for each in dtypes]
    while True:
        words = [atomic.load(node, n) for n in gp.unroll(sum(widths))]
        if all(word >= _IS_READY for word in words):
            break
        gp.sleep(_PAUSE_NANOSECONDS)
    halves = [gp.uint32(word) for word in words]
    return tuple(
        [
            join_words(halves[sum(widths[:n]) :][: widths[n]], dtypes[n])
            for n in gp.unroll(len(dtypes))
        ]
    )
