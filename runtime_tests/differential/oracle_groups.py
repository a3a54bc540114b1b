"""The manual's groups and collectives, in NumPy.

A `ThreadData` is a matrix with a row for each item and a column for each thread. A tile is a matrix
with a row for each group, in blocked order. A payload is handled as a list of its fields.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import oracle_numbers as numbers

OPERATORS = {
    "sum": np.add,
    "multiplies": np.multiply,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "min": numbers.MATH["minimum"],
    "max": numbers.MATH["maximum"],
    "fmin": numbers.MATH["fmin"],
    "fmax": numbers.MATH["fmax"],
}


class Group:
    def __init__(self, members, threads, unit=1):
        """`members` has a row of threads for each group, and `group_by` counts in `unit`s."""
        self.members, self.threads, self._unit = members, threads, unit

    def group_by(self, units, exhaustive=True):
        size = units * self._unit
        return Group(self.members[:, : self.count() // size * size].reshape(-1, size), self.threads)

    def count(self):
        return self.members.shape[1]

    def rank(self):
        ranks = np.broadcast_to(np.arange(self.count(), dtype=np.int32), self.members.shape)
        return self.from_tile(ranks)[0]

    def is_member(self):
        return np.isin(np.arange(self.threads), self.members)

    def to_tile(self, value):
        items = np.atleast_2d(value)
        items = np.broadcast_to(items, (len(items), self.threads))
        return items.T[self.members].reshape(len(self.members), -1)

    def from_tile(self, tile):
        items = np.zeros((self.threads, tile.shape[1] // self.count()), tile.dtype)
        items[self.members] = tile.reshape(*self.members.shape, -1)
        return items.T

    def option(self, value):
        """A column of what the members of each group agree on."""
        return self.to_tile(value)[:, :1]

    def broadcast(self, column):
        return self.from_tile(np.repeat(column, self.count(), axis=1))[0]


def _fields(payload):
    return list(payload) if isinstance(payload, tuple) else [payload]


def _like(payload, fields):
    return tuple(fields) if isinstance(payload, tuple) else fields[0]


def _folded(dtype, operator):
    is_narrow = dtype in numbers.INTEGERS and dtype.itemsize < 4
    if not is_narrow or operator not in ("sum", "multiplies"):
        return dtype
    return numbers.UINT32 if (operator, dtype.kind) == ("multiplies", "u") else numbers.INT32


class Fold:
    """The tiles of a payload, and the operator that combines their items."""

    def __init__(self, group, value, operator, dtype, valid_items):
        self.group, self._value, self._operator = group, value, operator
        self.dtypes = [np.dtype(dtype or _folded(f.dtype, operator)) for f in _fields(value)]
        self.tiles = self.tiles_of(value)
        self.length = self.tiles[0].shape[1]
        self.valid = group.option(self.length if valid_items is None else valid_items).astype(int)

    def tiles_of(self, payload):
        tiles = map(self.group.to_tile, map(numbers.cast, _fields(payload), self.dtypes))
        widens = not callable(self._operator) and self.dtypes[0] in numbers.FLOATS[:2]
        return [tile.astype(np.float32) if widens else tile for tile in tiles]

    def combine(self, left, right):
        if not callable(self._operator):
            return list(map(OPERATORS[self._operator], left, right))
        combined = self._operator(_like(self._value, left), _like(self._value, right))
        return list(map(numbers.cast, _fields(combined), self.dtypes))

    def inclusive(self, *, reverse=False):
        """Doubling keeps the order of the operands, and is much quicker than an item at a time."""
        tiles, places = self.tiles, np.arange(self.length)
        for step in 1 << np.arange(self.length.bit_length()):
            others = [np.roll(tile, -step if reverse else step, axis=1) for tile in tiles]
            combined = self.combine(tiles, others) if reverse else self.combine(others, tiles)
            has_other = places + step < self.valid if reverse else places >= step
            tiles = list(map(partial(np.where, has_other), combined, tiles))
        return tiles

    def total(self):
        return [np.take_along_axis(tile, self.valid - 1, 1) for tile in self.inclusive()]

    def to_numbers(self, columns):
        fields = map(numbers.cast, map(self.group.broadcast, columns), self.dtypes)
        return _like(self._value, list(fields))

    def to_items(self, tiles):
        fields = map(numbers.cast, map(self.group.from_tile, tiles), self.dtypes)
        return _like(self._value, list(map(_shaped_as, _fields(self._value), fields)))


def _shaped_as(value, items):
    return items[0] if value.ndim == 1 else items


def reduce(group, value, operator, *, valid_items=None, dtype=None, broadcast=True, algorithm=None):
    fold = Fold(group, value, operator, dtype, valid_items)
    return fold.to_numbers(fold.total())


def scan(is_exclusive, group, value, operator, *, reverse=False, **options):
    fold = Fold(group, value, operator, options.get("dtype"), options.get("valid_items"))
    tiles, running = fold.inclusive(reverse=reverse), options.get("running_prefix")
    initial = options.get("initial_value", running)
    if initial is not None or is_exclusive:
        start = [tile[:, :1] for tile in fold.tiles_of(0 if initial is None else initial)]
        join = (lambda left, right: fold.combine(right, left)) if reverse else fold.combine
        tiles = join([np.repeat(column, fold.length, 1) for column in start], tiles)
    if is_exclusive:
        is_first = np.arange(fold.length) == (fold.valid - 1 if reverse else 0)
        moved = [np.roll(tile, -1 if reverse else 1, axis=1) for tile in tiles]
        tiles = list(map(partial(np.where, is_first), start, moved))
    if running is not None:
        running[0] = fold.to_numbers(join(start, fold.total()))
    if "aggregate_output" in options:
        options["aggregate_output"][0] = fold.to_numbers(fold.total())
    return fold.to_items(tiles)


def _striped_places(members, items, width):
    """The number in the tile of each item in turn, where `width` threads stripe a part of it."""
    rank, item = np.divmod(np.arange(members * items), items)
    return rank // width * width * items + item * width + rank % width


def exchange(group, items, mode, *, ranks=None):
    source, destination = mode.split("_to_")
    tile = group.to_tile(items)
    widths = {"blocked": 1, "striped": group.count(), "warp_striped": min(32, group.count())}
    places = {name: _striped_places(group.count(), len(items), widths[name]) for name in widths}
    targets = group.to_tile(ranks) if source == "scatter" else places[source][None]
    in_order = np.take_along_axis(tile, np.argsort(targets, axis=1), 1)
    return group.from_tile(in_order[:, places[destination]])


def shuffle(group, value, mode, *, distance):
    tile = group.to_tile(value)
    length, own = tile.shape[1], np.arange(tile.shape[1])
    source = own + group.option(distance) * (-1 if mode == "up" else 1)
    source = source % length if mode == "rotate" else source
    source = np.where((source >= 0) & (source < length), source, own)
    return _shaped_as(value, group.from_tile(np.take_along_axis(tile, source, 1)))


def make_coop(blocks, block_size):
    """What stands for `coop` in a launch of this size."""
    threads = blocks * block_size

    def consecutive(size, unit=1):
        return Group(np.arange(threads).reshape(-1, size), threads, unit)

    def of(items):
        return np.array([np.broadcast_to(item, threads) for item in items])

    return SimpleNamespace(
        this_thread=partial(consecutive, 1),
        this_warp=partial(consecutive, 32),
        this_block=partial(consecutive, block_size, unit=32),
        this_grid=partial(consecutive, threads),
        ThreadData=SimpleNamespace(of=of),
        reduce=reduce,
        inclusive_scan=partial(scan, False),
        exclusive_scan=partial(scan, True),
        exchange=exchange,
        shuffle=shuffle,
    )
