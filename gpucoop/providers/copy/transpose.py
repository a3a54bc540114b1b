"""A transposition through shared memory, in which both sides move whole vectors.

A run is the axes that together are contiguous on one side, taken as one. A tile spans a piece of
the destination's run, `x`, and of the source's, `y`. Threads read along `y` and store the tile in
the destination's order; then they write along `x`. Narrow elements are gathered into words on their
way in, so that every access to shared memory is a word or more.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gpucoop.builder import host
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.copy import StridedOp
from gpucoop.providers.copy.base import Copy, CopyProvider
from gpucoop.providers.copy.rows import (
    THREADS,
    WORD_BYTES,
    Row,
    Sides,
    kernel_axes,
    length_of,
    locate,
    per_word,
    split,
)
from gpucoop.providers.provider import Configuration
from gpucoop.rounding import ceil_divide
from gpucoop.strided.layout import Axis
from gpucoop.target import LINE_BYTES, SECTOR_BYTES, WIDEST_ACCESS_BYTES, Target

XY: TypeAlias = tuple[Integer, Integer]
Offset = TypeVar("Offset", Value, int)


class _Tuning(NamedTuple):
    width: int
    height: int
    read_bytes: int = WIDEST_ACCESS_BYTES
    written_bytes: int = WIDEST_ACCESS_BYTES


# By the bytes of a cell. With more than 64 bytes for each thread, fewer threads fit an SM.
_ALIGNED = {
    1: _Tuning(128, 128),
    2: _Tuning(64, 128),
    4: _Tuning(64, 64),
    8: _Tuning(32, 32),
    16: _Tuning(32, 32),
}
_UNALIGNED = {
    1: _Tuning(128, 128, written_bytes=8),
    2: _Tuning(128, 64),
    4: _Tuning(64, 64, WORD_BYTES, WORD_BYTES),
    8: _Tuning(64, 32, WORD_BYTES, WORD_BYTES),
    16: _Tuning(32, 32, WORD_BYTES, WORD_BYTES),
}


class Runs(NamedTuple):
    """The axes of a transposition, each kind with its innermost first."""

    destination: Sequence[Axis[Integer]]
    source: Sequence[Axis[Integer]]
    batch: Sequence[Axis[Integer]]

    @classmethod
    def of(cls, copy: Copy) -> "Runs":
        axes, traits = kernel_axes(copy), copy.traits
        named = traits.destination_run, traits.source_run
        others = [n for n in range(len(axes) - (traits.cell > 1)) if n not in named[0] + named[1]]
        return cls._make([axes[n] for n in run] for run in (*named, others[::-1]))


class Tile(NamedTuple):
    """The shape of a block's tile, and how its threads move it. Lengths count cells."""

    width: int
    height: int
    cell: int
    vector: int
    """How far a thread reads along `y` at a time."""
    bundle: int
    """How many neighbours along `x` a thread reads, which make a word."""
    lanes: int
    """How many threads read side by side."""
    written: int
    """The elements in one write."""
    skew: int
    """The overlap with the tile before, which lets each row start on a sector."""
    row_group_pitch: int
    """The elements that `vector` rows take in shared memory. Padding spreads the banks."""

    @property
    def advance(self) -> int:
        return self.width - self.skew

    def row_start(self, y: Offset) -> Offset:
        return y // self.vector * self.row_group_pitch + y % self.vector * (self.width * self.cell)


def _cell_bytes(copy: Copy) -> int:
    return copy.itemsize << (copy.traits.cell - 1).bit_length()


def _tuning(copy: Copy) -> _Tuning:
    return (_ALIGNED if copy.traits.aligned else _UNALIGNED)[_cell_bytes(copy)]


def _tile_for(copy: Copy) -> Tile:
    cell, dtype = copy.traits.cell, copy.destination.dtype
    cell_bytes, tuning = _cell_bytes(copy), _tuning(copy)
    width, height = copy.config["width"], copy.config["height"]
    written = max(tuning.written_bytes // copy.itemsize, 1)
    vector = max(tuning.read_bytes // cell_bytes, WORD_BYTES // copy.itemsize, 1)
    bundle = min(per_word(dtype), vector)
    lanes = max(LINE_BYTES // (vector * cell_bytes), THREADS * bundle // width)
    assert width * height >= THREADS * vector * bundle, "each thread must have cells to read"
    skew = max(min(SECTOR_BYTES // dtype.itemsize, width // 8), written)
    line = LINE_BYTES // dtype.itemsize
    return Tile(
        width=width,
        height=height,
        cell=cell,
        vector=vector,
        bundle=bundle,
        lanes=min(lanes, height // vector),
        written=written,
        skew=0 if copy.traits.aligned else skew,
        row_group_pitch=ceil_divide(vector * width * cell, line) * line + max(vector, written),
    )


class Transpose(CopyProvider):
    name = "transpose"

    def why_cannot_copy(self, copy: Copy) -> str | None:
        if not copy.traits.source_run:
            return "the two sides are not known to be contiguous along different axes"
        return f"the {copy.traits.short}'s run is short" if copy.traits.short else None

    def slowness(self, copy: Copy) -> str | None:
        return "the runs may be too short to fill a tile" if copy.traits.narrow else None

    def configurations(self, op: StridedOp, target: Target) -> list[Configuration]:
        width, height, *_ = _tuning(Copy(op))
        sides = (width, height), (2 * width, height), (width, 2 * height)
        return [{"width": x, "height": y} for x, y in sides]

    def copy(self, copy: Copy) -> None:
        runs, tile = Runs.of(copy), _tile_for(copy)
        size = length_of(runs.destination), length_of(runs.source)
        tiles = ceil_divide(size[0] + tile.skew, tile.advance), ceil_divide(size[1], tile.height)
        blocks = tiles[0] * tiles[1] * length_of(runs.batch)
        host.launch(transpose, blocks, THREADS, Sides.of(copy), runs, tile, size, tiles)


class _Corner(NamedTuple):
    start: Axis[Integer]
    """Where the matrix starts that the tile belongs to."""
    x: Value
    y: Value


@func
def transpose(sides: Sides, runs: Runs, tile: Tile, size: XY, tiles: XY) -> None:
    number, column = split(sides.block, tiles[0])  # Neighbours in time share written sectors.
    matrix, row = split(number, tiles[1])
    x, y = column * tile.advance - tile.skew, row * tile.height
    corner = _Corner(locate(runs.batch, matrix), x, y)
    shared = shared_array(tile.row_start(tile.height), sides.destination.memory.dtype)
    _fill(shared, sides, runs, tile, size, corner)
    this_block().sync()
    _drain(shared, sides, runs, tile, size, corner)


@func
def _fill(shared: Array, sides: Sides, runs: Runs, tile: Tile, size: XY, corner: _Corner) -> None:
    def source_row(x: Integer) -> Row:
        inside: Any = min(max(corner.x + x, 0), size[0] - 1)
        offset = corner.start.source + locate(runs.destination, inside).source
        return sides.source.row(offset, size[1] * tile.cell)

    cell, pending = tile.cell, []
    across, lane = divmod(this_block().rank(), tile.lanes)
    for first in unroll(0, tile.width, THREADS // tile.lanes * tile.bundle):
        x = first + across * tile.bundle
        rows = [source_row(x + i) for i in range(tile.bundle)]
        for row_group in [lane + i for i in range(0, tile.height // tile.vector, tile.lanes)]:
            position = (corner.y + row_group * tile.vector) * cell
            pending.append((x, row_group, [row.read(position, tile.vector * cell) for row in rows]))
    for x, row_group, vectors in pending:
        for y in unroll(tile.vector):
            cells = [item for vector in vectors for item in vector[y * cell : (y + 1) * cell]]
            place = row_group * tile.row_group_pitch + tile.row_start(y) + x * cell
            shared.store(place, sides.converted(cells))


@func
def _drain(shared: Array, sides: Sides, runs: Runs, tile: Tile, size: XY, corner: _Corner) -> None:
    cell, slots = tile.cell, tile.width * tile.cell // tile.written
    for round_ in range(ceil_divide(tile.height * slots, THREADS)):
        y, slot = split(round_ * THREADS + this_block().rank(), slots)
        if y < min(tile.height, size[1] - corner.y) and slot * tile.written < tile.advance * cell:
            offset = corner.start.destination + locate(runs.source, corner.y + y).destination
            row = sides.destination.row(offset, size[0] * cell)
            position = tile.skew * cell + slot * tile.written - row.start % max(tile.skew, 1)
            held = Row(shared, tile.row_start(y), tile.width * cell, row.is_aligned)
            row.write(corner.x * cell + position, held.read(position, tile.written))
