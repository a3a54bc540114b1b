"""How a decoding kernel cuts its rows up. The numbers were found by measurement on Hopper."""

from typing import NamedTuple

from gpucoop.builder import dtypes
from gpucoop.builder.codec import dictionaries, trees
from gpucoop.builder.codec.trees import Column
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES

WARPS = 4

_ROWS_FOR_A_VALUE = 8
"""A block that decodes a dictionary goes round until it has written so many rows for each."""
_MOST_NODES_IN_FEW_REGISTERS = 24


class _Shape(NamedTuple):
    pieces: int
    """Of a thread."""
    occupancy: int
    fewest_rounds: int


_PACKED_BYTES, _BYTES = _Shape(5, 9, 1), _Shape(3, 8, 2)
"""For one-byte values that share registers all the way, and for those that may take one each."""
_NARROW, _WIDE = _Shape(4, 10, 2), _Shape(6, 8, 2)
"""For values below 64 bits and of 64. A tile has a fixed cost, which the fewer rows of wide pieces
would not pay for."""


def _works_on_words(node: Column) -> bool:
    if isinstance(node, trees.Plain):
        return node.dtype is not dtypes.bool  # Each byte is tested by itself.
    return isinstance(node, (trees.Unpack, trees.Bits, trees.Frame, trees.Slice))


class Tiling(NamedTuple):
    vector: int
    items: int
    rounds: int
    occupancy: int

    @classmethod
    def of(cls, tree: Column) -> "Tiling":
        nodes = trees.aligned(tree)
        size = max(node.dtype.itemsize for node in nodes)
        has_runs = any(isinstance(node, trees.RunEnd) for node in nodes)
        pieces, occupancy, fewest_rounds = _NARROW if size < 8 else _WIDE
        if size == 1 and not has_runs:
            is_packed = all(map(_works_on_words, nodes))
            pieces, occupancy, fewest_rounds = _PACKED_BYTES if is_packed else _BYTES
        items = pieces * (vector := WIDEST_ACCESS_BYTES // size)
        if has_runs:
            items = min(items, WARP_SIZE)
        rounds = dictionaries.cached_values(tree) * _ROWS_FOR_A_VALUE // (items * WARP_SIZE * WARPS)
        is_small = len(list(trees.walk(tree))) <= _MOST_NODES_IN_FEW_REGISTERS
        return cls(vector, items, max(rounds, fewest_rounds), occupancy if is_small else 0)

    @property
    def rows(self) -> int:
        """Of a warp's tile."""
        return WARP_SIZE * self.items

    @property
    def reach(self) -> int:
        """The rows of a block."""
        return self.rows * WARPS * self.rounds
