"""RMSNorm with a group of threads for each row, on any target and at any alignment.

A row stays in registers between its two passes, unless it is too long for that.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gpucoop.builder import control, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_block, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import float32, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.norm.base import Norm, NormProvider
from gpucoop.providers.norm.extremes import is_in_range, normalize_rescaled
from gpucoop.providers.provider import Configuration
from gpucoop.rounding import ceil_divide
from gpucoop.target import MAX_BLOCK_THREADS, WARP_SIZE, Target

_ITEMS = 16
_MOST_ITEMS = 32
_MOST_THREADS_FOR_FEW_ITEMS = 256
_BLOCK_OF_SHORT_ROWS = 128
_REGISTERS, _OTHER_REGISTERS = 2**16, 24
"""The registers of a multiprocessor, and those that a thread needs besides its items."""


class RowLayout(NamedTuple):
    """How a row is dealt out: in each round, every thread of a group takes one vector."""

    threads: int
    vector: int
    rounds: int
    fits: bool
    """Whether the rounds cover the row. If not, they are repeated in a loop."""

    @property
    def coverage(self) -> int:
        return self.threads * self.vector * self.rounds


def _configurations(norm: Norm) -> list[Configuration]:
    vector = norm.vector if norm.has_whole_vectors else 1
    if norm.longest is None or norm.longest > MAX_BLOCK_THREADS * _MOST_ITEMS:
        return [{"threads": MAX_BLOCK_THREADS, "items": each} for each in (_ITEMS, _MOST_ITEMS)]
    is_short = norm.longest <= _ITEMS * _MOST_THREADS_FOR_FEW_ITEMS
    wanted = (_ITEMS, _MOST_ITEMS, vector) if is_short else (_MOST_ITEMS, _ITEMS)
    counts = (1 << (ceil_divide(norm.longest, items) - 1).bit_length() for items in wanted)
    return [
        {"threads": threads, "items": ceil_divide(norm.longest, threads * vector) * vector}
        for threads in dict.fromkeys(min(count, MAX_BLOCK_THREADS) for count in counts)
    ]


def _layout(norm: Norm) -> RowLayout:
    vector = norm.vector if norm.has_whole_vectors else 1
    threads, items = norm.config["threads"], norm.config["items"]
    fits = norm.longest is not None and norm.longest <= threads * items
    return RowLayout(threads, vector, items // vector, fits)


class Plain(NormProvider):
    name = "plain"

    def why_unsupported(self, op: RmsOp, target: Target) -> str | None:
        return None

    def configurations(self, op: RmsOp, target: Target) -> list[Configuration]:
        return _configurations(Norm(op))

    def launch(self, norm: Norm) -> None:
        layout, (rows, length) = _layout(norm), norm.x.shape
        threads = layout.threads if layout.threads > WARP_SIZE else _BLOCK_OF_SHORT_ROWS
        blocks = (rows + (threads // layout.threads - 1)) // (threads // layout.threads)
        arguments = norm.x, norm.weight, norm.out, norm.eps, layout
        launch = partial(host.launch, occupancy=_occupancy(layout, threads))
        control.cond(length > 0, lambda: launch(rms_norm, blocks, threads, *arguments))


def _occupancy(layout: RowLayout, threads: int) -> int:
    """The blocks to fit on an SM, or 0. Left alone, ptxas wastes registers or spills."""
    if not layout.fits or (layout.vector > 1 and layout.threads >= WARP_SIZE):
        return 0
    return _REGISTERS // (threads * (layout.vector * layout.rounds + _OTHER_REGISTERS))


def _group_of(threads: int) -> Group:
    return this_warp().group_by(threads) if threads <= WARP_SIZE else this_block()


@func
def rms_norm(x: Array, weight: Array | None, out: Array, eps: Value, layout: RowLayout) -> None:
    group, block = _group_of(layout.threads), this_block()
    row = block_idx.x * (block.count() // layout.threads) + block.rank() // layout.threads
    if row >= x.shape[0]:
        return
    length: Integer = x.shape[1] // layout.vector * layout.vector  # Shows that it is a multiple.
    length = int32(length) if layout.fits else length

    def starts(first: Integer) -> list[Value]:
        places = (round_ * layout.threads + group.rank() for round_ in range(layout.rounds))
        return [first + place * layout.vector for place in places]

    def read(array: Array, first: Integer) -> list[list[Value]]:
        inside = (min(start, length - layout.vector) for start in starts(first))
        return [[float32(item) for item in array.load(start, layout.vector)] for start in inside]

    def read_again(first: Integer) -> list[list[Value]]:
        # In place, another thread may be writing the vector that `read` clamps to.
        zeros = [x.dtype(0)] * layout.vector
        vectors = (
            list(x.load((row, at), len(zeros))) if at < end else zeros for at in starts(first)
        )
        return [list(map(float32, items)) for items in vectors]

    def sum_of_squares(first: Integer, vectors: Sequence[Sequence[Value]]) -> Integer:
        pairs = zip(starts(first), vectors, strict=True)
        return sum(sum(x * x for x in items) if start < length else 0 for start, items in pairs)

    def write(first: Integer, vectors: Sequence[Sequence[Value]], scale: Value, end: Value) -> None:
        # For single elements, views from a thread's first one on save it an address for each.
        origin = starts(first)[0] if layout.vector == 1 else 0
        results, weights = out[:, origin:], None if weight is None else weight[origin:]
        for start, items in zip(starts(first), vectors, strict=True):
            if start < end:
                place = start - origin
                gains = [1] * len(items) if weights is None else weights.load(place, len(items))
                products = [a * scale * b for a, b in zip(items, gains, strict=True)]
                results.store((row, place), products)

    if layout.fits:
        vectors = read(x[row], 0)
        squares = sum_of_squares(0, vectors)
    else:
        squares = float32(0)
        for first in range(0, length, layout.coverage):
            squares += sum_of_squares(first, read(x[row], first))
    mean_square = reduce.sum(group, squares) / float32(length) + float32(eps)
    if layout.threads <= WARP_SIZE:
        group.sync()  # In place, a clamped read comes before its vector's write.
    # For a rare row, nothing is written here. A branch around this would make ptxas spill.
    scale, end = math.rsqrt(mean_square), select(is_in_range(mean_square), length, 0)
    if layout.fits:
        write(0, vectors, scale, end)
    else:
        for first in range(0, end, layout.coverage):
            write(first, read_again(first), scale, end)
    if end == 0:
        normalize_rescaled(group, x[row], weight, out[row], eps, mean_square < 1)
