"""How a decoding kernel cuts its rows up. The numbers were found by measurement on Hopper."""

from typing import NamedTuple

from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column
from gpucoop.providers.decode import dictionaries
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES

WARPS = 4

_NARROW, _WIDE = (4, 10), (6, 8)
"""The pieces of a thread, and the blocks of a multiprocessor, for values below 64 bits and of 64.
A tile has a fixed cost, which the fewer rows of wide pieces would not pay for."""
_ROUNDS = 2
_ROWS_FOR_A_VALUE = 8
"""A block that decodes a dictionary goes round until it has written so many rows for each."""
_MOST_NODES_IN_FEW_REGISTERS = 24


class Tiling(NamedTuple):
    vector: int
    items: int
    rounds: int
    occupancy: int

    @classmethod
    def of(cls, tree: Column) -> "Tiling":
        nodes = trees.aligned(tree)
        size = max(node.dtype.itemsize for node in nodes)
        pieces, occupancy = _WIDE if size == 8 else _NARROW
        items = pieces * (vector := WIDEST_ACCESS_BYTES // size)
        if any(isinstance(node, trees.RunEnd) for node in nodes):
            items = min(items, WARP_SIZE)
        rounds = dictionaries.cached_values(tree) * _ROWS_FOR_A_VALUE // (items * WARP_SIZE * WARPS)
        is_small = len(list(trees.walk(tree))) <= _MOST_NODES_IN_FEW_REGISTERS
        return cls(vector, items, max(rounds, _ROUNDS), occupancy if is_small else 0)

    @property
    def rows(self) -> int:
        """Of a warp's tile."""
        return WARP_SIZE * self.items

    @property
    def reach(self) -> int:
        """The rows of a block."""
        return self.rows * WARPS * self.rounds
