"""How a decoding kernel cuts its rows up. The numbers were found by measurement on Hopper."""

from typing import NamedTuple

from gpucoop.builder import dtypes
from gpucoop.encodings import dictionaries
from gpucoop.encodings.base import Column
from gpucoop.encodings.lookups import Lookup
from gpucoop.encodings.sources import Plain
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES

WARPS = 4

_ROWS_FOR_A_VALUE = 8
"""A block that decodes a dictionary goes round until it has written so many rows for each."""
_MOST_NODES_IN_FEW_REGISTERS = 24


class _Shape(NamedTuple):
    pieces: int
    """The vectors that a thread has in a tile."""
    occupancy: int
    fewest_rounds: int


_PACKED_BYTES, _BYTES = _Shape(5, 9, 1), _Shape(3, 8, 2)
"""The shapes for bytes that share registers all the way, and for those that may take one each."""
_CROWDED_BYTES = _Shape(1, 4, 4)
"""For those that take several: a flag or an address beside the value. More would spill."""
_NARROW, _WIDE = _Shape(4, 10, 2), _Shape(6, 8, 2)
"""The shapes for values below 64 bits and of 64. A tile has a fixed cost, which the fewer rows of
wide pieces would not pay for."""


def _is_tested(node: Column) -> bool:
    """Booleans that lie as bytes are tested one by one."""
    return isinstance(node, Plain) and node.dtype is dtypes.bool


def _shape_for_bytes(tree: Column) -> _Shape:
    nodes = tree.aligned()
    if all(node.keeps_words and not _is_tested(node) for node in nodes):
        return _PACKED_BYTES
    lookups = (node for node in nodes if isinstance(node, Lookup))
    is_crowded = any(each.values.has_nulls or each.searches for each in lookups)
    has_flags = tree.has_nulls and any(map(_is_tested, nodes))
    return _CROWDED_BYTES if is_crowded or has_flags else _BYTES


class Tiling(NamedTuple):
    vector: int
    items: int
    rounds: int
    occupancy: int

    @classmethod
    def of(cls, tree: Column) -> "Tiling":
        nodes = tree.aligned()
        size = max(node.dtype.itemsize for node in nodes)
        limits = [node.most_items for node in nodes if node.most_items]
        pieces, occupancy, fewest_rounds = _NARROW if size < 8 else _WIDE
        if size == 1 and not limits:
            pieces, occupancy, fewest_rounds = _shape_for_bytes(tree)
        items = min([pieces * (vector := WIDEST_ACCESS_BYTES // size), *limits])
        rounds = dictionaries.cached_values(tree) * _ROWS_FOR_A_VALUE // (items * WARP_SIZE * WARPS)
        is_small = len(list(tree.walk())) <= _MOST_NODES_IN_FEW_REGISTERS
        return cls(vector, items, max(rounds, fewest_rounds), occupancy if is_small else 0)

    @property
    def rows(self) -> int:
        """The rows of a warp's tile."""
        return WARP_SIZE * self.items

    @property
    def reach(self) -> int:
        """The rows of a block."""
        return self.rows * WARPS * self.rounds
