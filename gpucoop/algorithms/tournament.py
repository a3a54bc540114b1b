"""Finds the best k of long rows in one read, however their items are ordered.

The items are the leaves of a tree in which each node has the best key of its children. The best k
nodes of a level are children of the best k of the level above, so a block follows only those down.
"""

from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import coop, host
from gpucoop.algorithms.records import Records, is_before
from gpucoop.algorithms.sources import Fields, Integer, Item, Source, choose, fields_of, write
from gpucoop.algorithms.tiles import THREADS, Tiling

_THREADS_BY_K = {64: 256, 256: 256, 1024: 512, 2048: 512}
_LEAST_FAN_OUT = 4
_ALIGNMENT = 16
"""Of each level, in nodes, so that they load as vectors."""


class Tree(NamedTuple):
    """The shape of the tree. A block's tile holds the children of k nodes."""

    tiling: Tiling
    fan_out: int

    @classmethod
    def of(cls, records: Records, k: Integer) -> "Tree | None":
        """None if a tile is too small for that."""
        if (room := host.size_class(k, list(_THREADS_BY_K))) is None:
            return None
        # Each field goes through shared memory, so the indices too can limit the items.
        items = min(
            Tiling.largest(each).items for each in (records.keys.form.dtypes, records.dtypes[-1:])
        )
        tiling = Tiling(_THREADS_BY_K[room], items)
        return cls(tiling, tiling.size // room) if tiling.size >= _LEAST_FAN_OUT * room else None

    @property
    def run(self) -> int:
        """How many of a thread's items are siblings."""
        return min(self.fan_out, self.tiling.items)

    def width(self, length: Integer, level: Integer) -> Any:
        """The nodes of a level. The leaves are level 0."""
        return ((length - 1) >> level * (self.fan_out.bit_length() - 1)) + 1

    def start(self, count: Integer) -> Any:
        """Where a level of so many nodes lies. All higher levels have room before it."""
        return gp.ceil_divide(2 * count, self.fan_out * _ALIGNMENT) * _ALIGNMENT

    def level(self, nodes: tuple[gp.Array, ...], length: Integer, level: Integer) -> Records:
        start = self.start(count := self.width(length, level))
        return Records(Source.of([each[:, start : start + count] for each in nodes]))


@gp.func
def best_by_tournament(
    records: Records, k: Integer, tree: Tree, largest: bool
) -> tuple[gp.Array, ...]:
    """The best k of each row, in their order there."""
    rows, length, levels = records.keys.rows, records.keys.length, 0
    lowest = gp.ceil_divide(tree.width(length, 1), _ALIGNMENT) * _ALIGNMENT
    shape = rows, tree.start(lowest) + lowest
    sizes = [each.itemsize for each in records.dtypes[: records.width]]
    nodes = tuple([gp.empty(shape, f"uint{8 * size}") for size in sizes])  # They hold sort keys.
    while tree.width(length, levels) > tree.tiling.size:
        parents = tree.level(nodes, length, levels + 1).keys.arrays
        if levels == 0:
            _play(records, parents, tree, largest)
        else:
            _play(tree.level(nodes, length, levels), parents, tree, False)
        levels += 1
    best = tuple([gp.empty((rows, k), dtype) for dtype in records.dtypes])
    descend[rows * (k > 0), tree.tiling.threads](records, nodes, levels, best, tree, largest)
    return best


def _play(children: Records, parents: tuple[gp.Array, ...], tree: Tree, largest: bool) -> None:
    tiling = Tiling(THREADS, tree.run)
    blocks = children.keys.rows * tiling.count(children.keys.length)
    play[blocks, THREADS](children, parents, tiling, tree.fan_out, largest)


@gp.kernel
def play(
    children: Records,
    parents: tuple[gp.Array, ...],
    tiling: gp.Const,
    fan_out: gp.Const,
    largest: gp.Const,
) -> None:
    """Give each parent the least sort key of its children."""
    length, lanes = children.keys.length, coop.this_warp().group_by(fan_out // tiling.items)
    row, tile = divmod(gp.block_idx.x, tiling.count(length))
    items, places = children.load(tiling.group(), row, tile * tiling.size, tiling.items)
    keys = [children.sort_key(item, largest) for item in items]
    dtypes = tuple([each.dtype for each in parents])
    if (tile + 1) * tiling.size > length:
        worst = tuple([dtype(dtype.highest) for dtype in dtypes])
        keys = [choose(n < length, key, worst) for key, n in zip(keys, places, strict=True)]
    better = "min" if len(parents) == 1 else _better
    best = coop.reduce(lanes, fields_of(keys), better, broadcast=False, dtype=dtypes)
    if lanes.rank() == 0 and places[0] < length:
        write(parents, (row, places[0] // fan_out), best)


def _better(first: Item, second: Item) -> Item:
    return choose(is_before(second, first), second, first)


@gp.kernel
def descend(
    records: Records,
    nodes: tuple[gp.Array, ...],
    levels: int,
    out: tuple[gp.Array, ...],
    tree: gp.Const,
    largest: gp.Const,
) -> None:
    """A block goes down its row's tree, whose top level fits its tile."""
    block, length, k = coop.this_block(), records.keys.length, gp.int32(out[0].shape[1])
    chosen = gp.shared_array(tree.tiling.size // tree.fan_out, records.indices)
    count = gp.int32(tree.width(length, levels + 1))
    for n in range(block.rank(), count, block.count()):
        chosen[n] = n
    for level in range(levels, 0, -1):
        children = tree.level(nodes, length, level)._replace(indices=records.indices)
        *_, places = _best_children(children, chosen[:count], k, tree, False)
        coop.store(block, chosen, places, valid_items=k, algorithm="direct")
        count = k
    best = _best_children(records, chosen[:count], k, tree, largest)
    for array, field in zip(out, best, strict=True):
        coop.store(block, array[gp.block_idx.x], field, start=0, algorithm="direct")


def _best_children(
    children: Records, parents: gp.Array, k: Integer, tree: Tree, largest: bool
) -> Fields:
    """The best k children of some nodes, which ascend. So only the last can have too few."""
    block, alone, last = coop.this_block(), coop.this_warp().group_by(1), parents.shape[0] - 1
    block.sync()
    items: list[Item] = []
    for number in tree.tiling.places(0)[:: tree.run]:
        parent, child = divmod(number, tree.fan_out)
        start = parents[gp.math.minimum(parent, last)] * tree.fan_out + child
        items += children.load(alone, gp.block_idx.x, start, tree.run)[0]
    left = children.keys.length - parents[last] * tree.fan_out
    valid = last * tree.fan_out + gp.math.minimum(left, tree.fan_out)
    block.sync()
    fields, choose_best = fields_of(items), coop.topk_max_pairs if largest else coop.topk_min_pairs
    keys, rest = choose_best(
        block, fields[: children.width], fields[children.width :], k=k, valid_items=valid
    )
    return (*keys, *rest)
