"""The kernel of `codec.decode`: each warp loads tiles of a column, and stores them.

Tiles are laid over the result, so that whole ones are written in whole cache lines.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.codec import ops, trees
from gpucoop.builder.codec.records import Apart, bound
from gpucoop.builder.codec.trees import Column, length_of
from gpucoop.builder.coop.groups import this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import int64, uint8, uint32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value, cast
from gpucoop.providers.codec.rows import Row
from gpucoop.providers.codec.shares import Share, SharedRows
from gpucoop.providers.decode.dictionaries import in_shared_memory
from gpucoop.target import LINE_BYTES, WARP_SIZE, WIDEST_ACCESS_BYTES

_WARPS = 4
_PIECES = 4
_ROUNDS = 4
_OCCUPANCY = 0


class Tiling(NamedTuple):
    vector: int
    items: int

    @classmethod
    def of(cls, tree: Column) -> "Tiling":
        nodes = trees.aligned(tree)
        vector = WIDEST_ACCESS_BYTES // max(node.dtype.itemsize for node in nodes)
        has_runs = any(isinstance(node, trees.RunEnd) for node in nodes)
        return cls(vector, min(vector * _PIECES, WARP_SIZE if has_runs else 128))

    @property
    def rows(self) -> int:
        return WARP_SIZE * self.items


class Target(NamedTuple):
    """An array to write to, as memory that starts at a cache line."""

    memory: Array
    first: Any

    def moved(self, rows: Any) -> "Target":
        return Target(self.memory, self.first + rows)


def launch(column: Column, values: Array, valid: Array | None) -> None:
    table, tree, chunks, longest = None, column, 1, length_of(column)
    if isinstance(column, trees.Chunks):
        table, tree, chunks, longest = (
            column.table,
            column.chunk,
            column.table.shape[0],
            column.longest,
        )
    tiling = Tiling.of(tree)
    parts = int64(ceil_divide(longest, tiling.rows * _WARPS * _ROUNDS))
    targets = [Target(*host.span(array)) for array in (values, valid) if array is not None]
    arguments = Apart.of(tree), table, targets, parts, tiling
    host.launch(decode, parts * chunks, _WARPS * WARP_SIZE, *arguments, occupancy=_OCCUPANCY)


@func
def decode(tree: Apart, table: Any, targets: list[Target], parts: Value, tiling: Tiling) -> None:
    """Each chunk has so many blocks. Its last also takes the tile that misalignment adds."""
    column, part = tree.joined(), block_idx.x
    if table is not None:
        chunk, part = divmod(uint32(part), uint32(parts))
        column = bound(column, table[chunk])
        targets = [target.moved(int64(table[chunk, 0])) for target in targets]
    skew, length = targets[0].first % (LINE_BYTES // column.dtype.itemsize), length_of(column)
    reach = tiling.rows * _WARPS * _ROUNDS
    start = int64(part) * reach - skew
    stop = length if part == parts - 1 else math.minimum(start + reach, length)
    if math.maximum(start, 0) >= stop:
        return
    column, first = in_shared_memory(column), start + this_warp().rank("block") * tiling.rows
    while first < stop:
        results = ops.load(this_warp(), column, first, tiling.items, tiling.vector)
        share = Share.of(this_warp(), first, tiling.items, tiling.vector, length)
        for target, items in zip(targets, results, strict=False):
            _store(target.moved(first), share, items)
        first += tiling.rows * _WARPS


@func
def _store(target: Target, share: Share, items: Sequence[Value]) -> None:
    memory, dtype = target.memory, target.memory.dtype
    bits = [cast(item, uint8) if item.dtype is dtypes.bool else item.view(dtype) for item in items]
    if share.end - share.begin == share.size and target.first % share.vector == 0:
        row = memory[target.first & -share.vector :]
        for start, piece in zip(share.starts(), share.pieces(bits), strict=True):
            row.store(start, piece)
    else:
        slots = SharedRows(share, dtype, has_nulls=False)
        slots.write([Row(item) for item in bits])
        share.team.sync()
        place = share.begin + share.team.rank()
        while place < share.end:
            memory[target.first + place] = slots[place].value
            place += WARP_SIZE
