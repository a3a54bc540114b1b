"""How rows are cut into tiles, and tiles dealt out to groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import coop, host
from gpucoop.algorithms.sources import Integer, Source, places_of

THREADS = 256
_BLOCK_OF_SHORT_ROWS = 128
_BYTES_PER_THREAD, _FEWEST_ITEMS, _MOST_ITEMS = 64, 4, 16
_ITEMS_TO_LOOK_BACK = {4: 36, 8: 18, 16: 10}
"""By the bytes of an item. An odd number of 16-byte vectors spreads over the banks unpadded."""
_BLOCKS_PER_PROCESSOR = 6
_MOST_COUNTED = 2**18
"""The tiles whose items a counter of 32 bits is sure to hold."""


class Tiling(NamedTuple):
    """The shape of a tile. It is a constant of a kernel."""

    threads: int
    items: int
    holds_a_row: bool = False

    @classmethod
    def largest(cls, dtypes: Sequence[gp.DType]) -> "Tiling":
        items = _BYTES_PER_THREAD >> (bytes_of(dtypes) - 1).bit_length()
        return cls(THREADS, min(max(items, _FEWEST_ITEMS), _MOST_ITEMS))

    @classmethod
    def to_look_back(cls, source: Source, dtypes: Sequence[gp.DType]) -> "Tiling":
        """As large as registers allow, since each tile waits once. Decoding needs some of those."""
        if not all(isinstance(each, gp.Array) for each in source.arrays):
            return cls.largest(dtypes)
        size = max(bytes_of(source.given.dtypes), bytes_of(dtypes))
        fitting = (items for most, items in _ITEMS_TO_LOOK_BACK.items() if size <= most)
        return cls(THREADS, next(fitting, _FEWEST_ITEMS))

    @classmethod
    def of(cls, length: Integer, dtypes: Sequence[gp.DType]) -> "Tiling":
        """The smallest tile that holds a row of such items, or else the largest."""
        items = (largest := cls.largest(dtypes)).items
        size = host.size_class(length, [items << power for power in range(THREADS.bit_length())])
        return largest if size is None else cls(size // items, items, True)

    @classmethod
    def chosen(
        cls, call: str, provider: object, other: str, source: Source, dtypes: Sequence[gp.DType]
    ) -> "Tiling":
        """The tiling of the provider `one_tile`, or of the call's other one."""
        tiling = cls.of(source.length, dtypes)
        why = None if tiling.holds_a_row else f"a row may have more than {tiling.size} items"
        name = host.choose_provider(f"algorithms.{call}", provider, {"one_tile": why, other: None})
        if name == "look_back":
            return cls.to_look_back(source, dtypes)
        return cls.largest(dtypes) if name == other else tiling

    @property
    def size(self) -> int:
        return self.threads * self.items

    def count(self, length: Integer) -> Any:
        """The tiles of a row. An empty row has one too, which gives its result."""
        return 1 if self.holds_a_row else gp.math.maximum(gp.ceil_divide(length, self.size), 1)

    def pieces(self, source: Source) -> Any:
        """How many groups share a row that they count: enough to fill the GPU, and no more."""
        tiles, rows = self.count(source.length), gp.math.maximum(source.rows, 1)
        wanted = gp.ceil_divide(host.processors() * _BLOCKS_PER_PROCESSOR, rows)
        return gp.math.minimum(tiles, gp.math.maximum(wanted, gp.ceil_divide(tiles, _MOST_COUNTED)))

    def launch_shape(self, groups: Integer) -> tuple[Integer, int]:
        if self.threads > gp.WARP_SIZE:
            return groups, self.threads
        return gp.ceil_divide(groups * self.threads, _BLOCK_OF_SHORT_ROWS), _BLOCK_OF_SHORT_ROWS

    def group(self) -> coop.Group:
        is_block = self.threads > gp.WARP_SIZE
        return coop.this_block() if is_block else coop.this_warp().group_by(self.threads)

    def number(self) -> gp.Value:
        """Which group of the launch the caller's is."""
        is_block = self.threads > gp.WARP_SIZE
        return gp.block_idx.x if is_block else coop.this_grid().rank() // self.threads

    def valid(self, length: Integer, start: Integer) -> Any:
        """How many items of the tile that starts there are in the row."""
        return gp.int32(gp.math.minimum(length - start, self.size))

    def places(self, start: Integer) -> list[gp.Value]:
        return places_of(self.group(), start, self.items)


def bytes_of(dtypes: Sequence[gp.DType]) -> int:
    return sum(each.itemsize for each in dtypes)


def index_dtype(length: Integer) -> gp.DType:
    """The narrowest type that counts the items of a row."""
    return gp.int32 if host.guard(length <= gp.int32.highest) else gp.int64
