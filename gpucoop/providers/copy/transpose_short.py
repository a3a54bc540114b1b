"""A transposition of which one run is short, such as the channels of an image's pixels.

One side then holds a few planes, and the other the same interleaved, so that a long stretch of it
is contiguous. A block takes such a stretch. Threads scatter what they read into shared memory, in
the destination's order, and then write that in vectors. The number of planes is a run-time value:
only a multiple of it of the threads read, so that each meets the same planes in every round.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpucoop.builder import host
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.copy.base import Copy, CopyProvider
from gpucoop.providers.copy.rows import THREADS, WORD_BYTES, Row, Sides, length_of, locate, split
from gpucoop.providers.copy.transpose import Runs
from gpucoop.rounding import ceil_divide
from gpucoop.strided.layout import Axis
from gpucoop.strided.traits import LONGEST_SHORT_RUN, SOURCE
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES

_BYTES_PER_THREAD = 64
_PLANE_SHIFT_BYTES = 48  # Each plane starts so many banks after the one before.
_READ_BYTES = 8


class Shape(NamedTuple):
    """The sizes of the images and of a block's tile. A pixel is one element of every plane."""

    planes: Sequence[Axis[Integer]]
    batch: Sequence[Axis[Integer]]
    pixels: Integer
    pitch: Integer
    """The distance between pixels on the interleaved side. A source may have gaps."""
    lanes: Integer
    """The number of threads that read, divided by `pitch`."""
    tiles: Integer
    vector: int
    """The elements in one read."""
    rounds: int
    written: int
    """The elements in one write."""

    @property
    def tile_pixels(self) -> Integer:
        return self.lanes * (self.vector * self.rounds)


class TransposeShort(CopyProvider):
    name = "transpose_short"

    def why_cannot_copy(self, copy: Copy) -> str | None:
        if not copy.traits.short:
            return f"neither side is known to interleave at most {LONGEST_SHORT_RUN} long planes"
        return None

    def copy(self, copy: Copy) -> None:
        runs, separates = Runs.of(copy), copy.traits.short == SOURCE
        planes, (long,) = runs[1::-1] if separates else runs[:2]
        pitch = long.source if separates else long.destination
        vector = max(_READ_BYTES // copy.itemsize, 1)
        rounds = _BYTES_PER_THREAD // (vector * copy.itemsize)
        unaligned = _READ_BYTES if copy.itemsize < WORD_BYTES else WORD_BYTES
        access = WIDEST_ACCESS_BYTES if copy.traits.aligned else unaligned
        written = max(access // copy.itemsize, 1)
        shape = Shape(
            planes, runs.batch, long.extent, pitch, THREADS // pitch, 0, vector, rounds, written
        )
        shape = shape._replace(tiles=ceil_divide(long.extent, shape.tile_pixels))
        blocks = shape.tiles * length_of(runs.batch)
        host.launch(separate if separates else interleave, blocks, THREADS, Sides.of(copy), shape)


@func
def _find_tile(sides: Sides, shape: Shape) -> tuple[Axis[Integer], Value, Integer]:
    """Where the block's image starts, its own first pixel in it, and how many it takes."""
    image, number = split(sides.block, shape.tiles)
    first = number * shape.tile_pixels
    return locate(shape.batch, image), first, min(shape.pixels - first, shape.tile_pixels)


@func
def separate(sides: Sides, shape: Shape) -> None:
    dtype, rank = sides.destination.memory.dtype, this_block().rank()
    line, shift = LINE_BYTES // dtype.itemsize, _PLANE_SHIFT_BYTES // dtype.itemsize
    padding = LONGEST_SHORT_RUN * (line + shift)
    shared = shared_array(THREADS * shape.vector * shape.rounds + padding, dtype)
    plane_length = ceil_divide(shape.tile_pixels, line) * line + shift
    start, first, count = _find_tile(sides, shape)
    planes, readers = length_of(shape.planes), shape.lanes * shape.pitch
    if rank < readers:
        row = sides.source.row(
            start.source + first * shape.pitch, (count - 1) * shape.pitch + planes
        )
        places = [split(rank * shape.vector + i, shape.pitch) for i in range(shape.vector)]
        targets = [plane * plane_length + pixel for pixel, plane in places]
        reads = _Steps(rank * shape.vector, readers * shape.vector)
        _scatter(shared, sides, shape, row, reads, targets, shape.lanes * shape.vector)
    this_block().sync()
    slots = _slots(sides, shape, count)
    for number in range(rank, planes * slots, THREADS):
        plane, slot = split(number, slots)
        offset = start.destination + locate(shape.planes, plane).destination + first
        _write_slot(sides.destination.row(offset, count), shared, plane * plane_length, slot, shape)


@func
def interleave(sides: Sides, shape: Shape) -> None:
    rank, pitch = this_block().rank(), shape.pitch
    shared = shared_array(THREADS * shape.vector * shape.rounds, sides.destination.memory.dtype)
    start, first, count = _find_tile(sides, shape)
    lane, plane = split(rank, pitch)
    if lane < shape.lanes:
        row = sides.source.row(start.source + locate(shape.planes, plane).source + first, count)
        targets = [(lane * shape.vector + i) * pitch + plane for i in range(shape.vector)]
        reads = _Steps(lane * shape.vector, shape.lanes * shape.vector)
        _scatter(shared, sides, shape, row, reads, targets, reads.step * pitch)
    this_block().sync()
    written = sides.destination.row(start.destination + first * pitch, count * pitch)
    for slot in range(rank, _slots(sides, shape, count * pitch), THREADS):
        _write_slot(written, shared, 0, slot, shape)


class _Steps(NamedTuple):
    first: Integer
    step: Integer


@func
def _scatter(
    shared: Array,
    sides: Sides,
    shape: Shape,
    row: Row,
    reads: _Steps,
    targets: list[Value],
    advance: Integer,
) -> None:
    vectors = [row.read(reads.first + i * reads.step, shape.vector) for i in range(shape.rounds)]
    for round_ in unroll(shape.rounds):
        for target, item in zip(targets, sides.converted(vectors[round_]), strict=True):
            shared[target + round_ * advance] = item


def _slots(sides: Sides, shape: Shape, length: Integer) -> Integer:
    """How many writes cover a row. One that starts within a vector may need one more."""
    slack = 0 if sides.destination.is_aligned else shape.written - 1
    slots: Integer = ceil_divide(length + slack, shape.written)
    return slots


def _write_slot(row: Row, shared: Array, start: Integer, slot: Integer, shape: Shape) -> None:
    position = int32(slot) * shape.written - (0 if row.is_aligned else row.start % shape.written)
    held = Row(shared, start, row.length, row.is_aligned)
    row.write(position, held.read(position, shape.written))
