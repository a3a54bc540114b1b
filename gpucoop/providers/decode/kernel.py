"""The kernel of `codec.decode`: each warp loads tiles of a column, and stores them.

Tiles are laid over the result, so that whole ones are written in whole cache lines.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpucoop.builder import dtypes, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_warp
from gpucoop.builder.dtypes import int32, int64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.encodings import flags, ir
from gpucoop.encodings.base import Column, Slice
from gpucoop.encodings.tiles import Row, RowTile, SharedRows
from gpucoop.providers.decode.dictionaries import in_shared_memory
from gpucoop.providers.decode.parts import Parts, tree_of_a_chunk
from gpucoop.providers.decode.tiling import WARPS, Tiling
from gpucoop.target import LINE_BYTES, WARP_SIZE


class Output(NamedTuple):
    """An array to write to, as memory that starts at a cache line."""

    memory: Array
    first: Value

    def moved(self, rows: Integer) -> "Output":
        return Output(self.memory, self.first + rows)


def launch(column: Column, values: Array, valid: Array | None, config: dict[str, int]) -> None:
    tiling = Tiling.of(tree_of_a_chunk(column))._replace(**config)
    parts = Parts.of(column, tiling.reach)
    outputs = [Output(*host.span(array)) for array in (values, valid) if array is not None]
    threads = WARPS * WARP_SIZE
    host.launch(decode, parts.blocks, threads, parts, outputs, tiling, occupancy=tiling.occupancy)


@func
def decode(parts: Parts, outputs: list[Output], tiling: Tiling) -> None:
    """The last block of a chunk also takes the tile that misalignment adds."""
    column, first, part = parts.own()
    outputs = [output.moved(first) for output in outputs]
    edge = int64(part) * tiling.reach - outputs[0].first % (LINE_BYTES // column.dtype.itemsize)
    start, stop = math.maximum(edge, 0), column.num_rows
    if part < parts.each - 1:
        stop = math.minimum(edge + tiling.reach, stop)
    if start < stop:
        own = Slice(column.dtype, in_shared_memory(column), start, int32(stop - start))
        _decode_part(own, [output.moved(start) for output in outputs], int32(edge - start), tiling)


@func
def _decode_part(column: Slice, outputs: list[Output], edge: Value, tiling: Tiling) -> None:
    """A block's rows are so few that 32 bits count them."""
    warp = this_warp()
    first = edge + warp.rank("block") * tiling.rows
    while first < column.length:
        results = ir.load(warp, column, first, tiling.items, tiling.vector)
        tile = RowTile.of(warp, first, tiling.items, tiling.vector, column.length)
        for output, items in zip(outputs, results, strict=False):
            _store(output.moved(first), tile, items)
        first += tiling.rows * WARPS


@func
def _store(output: Output, tile: RowTile, items: Sequence[Value]) -> None:
    memory, dtype = output.memory, output.memory.dtype
    are_flags = items[0].dtype is dtypes.bool
    bits = flags.as_bytes(items) if are_flags else [item.view(dtype) for item in items]
    if tile.is_whole() and output.first % tile.vector == 0:
        row = memory[output.first & -tile.vector :]
        for start, piece in zip(tile.starts(), tile.pieces(bits), strict=True):
            row.store(start, piece)
    else:
        slots = SharedRows(tile, dtype, has_nulls=False)
        slots.write([Row(item) for item in bits])
        tile.group.sync()
        place = tile.begin + tile.group.rank()
        while place < tile.end:
            memory[output.first + place] = slots[place].value
            place += WARP_SIZE
