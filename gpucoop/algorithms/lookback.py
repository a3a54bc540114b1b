"""Gives each tile of a row the fold of all tiles before it, within one launch.

The totals form a tree in which a node has 32 children. A tile publishes its own total, and that of
each node that it is the last tile of. The tiles before it are then a few nodes of each level, and
a thread fetches each of those. So the order of the operations is fixed, and no tile waits along a
chain of others.

A block draws its tile's number from a counter, so it waits only for blocks that have started.
"""

from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import atomic, coop
from gpucoop.algorithms.folds import Fold, scan_within, takes_padding
from gpucoop.algorithms.sources import Integer, Item, Source
from gpucoop.algorithms.tiles import Tiling

OCCUPANCY = 4
"""Of a kernel that looks back. The more items wait in registers, the less their wait costs."""
_LEVELS = 5
"""They hold 2^25 tiles, and a block has a thread for each node that it may have to fetch."""
_LAG = 3
"""The latest nodes above the tiles, which may be unfinished. Their tiles are fetched instead."""
_PREFETCH_DISTANCE = 48
"""In tiles: about as many as go by while memory answers."""
_IS_READY = 1 << 32
"""Each word has 32 bits of a total beside this flag, so no fence has to order the two."""
_PAUSE_NANOSECONDS = 100


class Totals(NamedTuple):
    """The workspace of a launch whose rows have several tiles."""

    counter: gp.Array
    nodes: gp.Array
    """The words of each node of each row's tree, level after level from the tiles up."""

    @classmethod
    def of(cls, source: Source, tiling: Tiling, dtypes: tuple[gp.DType, ...]) -> "Totals | None":
        if tiling.holds_a_row:
            return None
        tiles, words = tiling.count(source.length), _words_in(dtypes)
        shape = source.rows, tiles + tiles // (gp.WARP_SIZE - 1), words
        memory = gp.zeros(1 + shape[0] * shape[1] * words, gp.uint64)
        return cls(memory[:1], memory[1:].reshape(shape))


@gp.func
def draw(counter: gp.Array, tiles: Integer) -> tuple[Any, Any]:
    """A row and a tile of it for the block, in the order in which blocks get here."""
    block, drawn = coop.this_block(), gp.shared_array(2, gp.uint32)
    if block.rank() == 0:
        drawn.store(0, divmod(gp.uint32(atomic.add(counter, 0, 1)), gp.uint32(tiles)))
    block.sync()
    row, tile = drawn.load(0, 2)
    return int(row), int(tile)


@gp.func
def own_tile(tiling: Tiling, totals: Totals | None, *read: Source | None) -> tuple[Any, Any]:
    """The row of the caller's group, and the number of its tile there."""
    if totals is None:
        return tiling.number(), 0
    sources = list(filter(None, read))
    tiles = tiling.count(sources[0].length)
    # A slow load holds up all later tiles, so each block starts that of one to come.
    row, tile = divmod(gp.uint32(gp.block_idx.x + _PREFETCH_DISTANCE), gp.uint32(tiles))
    for source in sources:
        source.prefetch(tiling.group(), int(row), int(tile) * tiling.size, tiling.size)
    return draw(totals.counter, tiles)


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
            is_safe = takes_padding(fold)
            folds = [fold.combine(before, x) if is_safe or n < left else x for x, n in pairs]
    return folds


@gp.func
def look_back(fold: Fold, nodes: gp.Array, tile: Integer, tiles: Integer, total: Item) -> Item:
    """The fold of the earlier tiles, in every thread of the block. The first tile gets junk."""
    block, dtypes = coop.this_block(), tuple([each.dtype for each in total])
    if block.rank("warp") == block.count("warp") - 1:
        _publish_upwards(fold, nodes, gp.int32(tile), gp.int32(tiles), total)
    if tile == 0:
        return total
    node, count = _node_before(gp.int32(tile), gp.int32(tiles), gp.int32(block.rank()))
    part = _wait_for(nodes[node], dtypes) if block.rank() < count else total
    before: Item = coop.reduce(
        block,
        part,
        fold.binary_op,
        valid_items=count,
        dtype=dtypes,
        algorithm="raking",
    )
    return before


def _node_before(tile: gp.Value, tiles: gp.Value, rank: gp.Value) -> tuple[gp.Value, gp.Value]:
    """Of the nodes that hold the tiles before one, in order: that of this rank, and their count."""
    parents = gp.math.maximum(tile // gp.WARP_SIZE - _LAG, 0)
    ends = [tile, *(parents // gp.WARP_SIZE**level for level in range(_LEVELS - 1))]
    node, count, start = gp.int32(0), gp.int32(0), gp.int32(0)
    for level in reversed(range(_LEVELS)):
        first = sum(tiles // gp.WARP_SIZE**lower for lower in range(level))
        node = gp.select(rank >= count, first + start + rank - count, node)
        count, start = count + ends[level] - start, ends[level] * gp.WARP_SIZE
    return node, count


@gp.func
def _publish_upwards(fold: Fold, nodes: gp.Array, number: Any, count: Any, total: Item) -> None:
    """One warp's way up the tree. It is at node `number` of the `count` that start at `first`."""
    warp, dtypes, first = coop.this_warp(), tuple([each.dtype for each in total]), gp.int32(0)
    _publish(nodes[number], total)
    while number % gp.WARP_SIZE == gp.WARP_SIZE - 1:
        if warp.rank() < gp.WARP_SIZE - 1:
            total = _wait_for(nodes[first + number - (gp.WARP_SIZE - 1) + warp.rank()], dtypes)
        total = coop.reduce(warp, total, fold.binary_op, dtype=dtypes)
        first, count, number = first + count, count // gp.WARP_SIZE, number // gp.WARP_SIZE
        _publish(nodes[first + number], total)


@gp.func
def _publish(node: gp.Array, total: Item) -> None:
    if coop.this_warp().rank() == 0:
        words = [
            _bits_of(field) >> bit for field in total for bit in gp.unroll(0, field.dtype.bits, 32)
        ]
        for n, word in enumerate(words):
            atomic.store(node, n, word % _IS_READY + _IS_READY)


@gp.func
def _wait_for(node: gp.Array, dtypes: tuple[gp.DType, ...]) -> Item:
    while True:
        words = [atomic.load(node, n) for n in gp.unroll(_words_in(dtypes))]
        if all(word >= _IS_READY for word in words):
            break
        gp.sleep(_PAUSE_NANOSECONDS)
    return tuple([_joined(words[_words_in(dtypes[:n]) :], dtype) for n, dtype in enumerate(dtypes)])


def _words_in(dtypes: tuple[gp.DType, ...]) -> int:
    return sum(gp.ceil_divide(each.bits, 32) for each in dtypes)


def _bits_of(field: gp.Value) -> Any:
    return gp.uint64(field.view(f"uint{field.dtype.bits}") if field.dtype.is_float else field)


def _joined(words: list[gp.Value], dtype: gp.DType) -> Any:
    """The field that starts with the first of these words."""
    bits = words[1] << 32 | words[0] % _IS_READY if dtype.bits == 64 else gp.uint32(words[0])
    return bits.astype(f"uint{dtype.bits}").view(dtype) if dtype.is_float else dtype(bits)
