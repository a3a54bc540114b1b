"""RMSNorm with a group of threads for each row, on any target and at any alignment.

A row stays in registers between its two passes, unless it is too long for that.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpucoop.builder import control, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_block, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import float32, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.norm.base import Norm, NormProvider
from gpucoop.target import MAX_BLOCK_THREADS, WARP_SIZE, Target

_ITEMS = 16
_MOST_ITEMS = 32
_MOST_THREADS_FOR_FEW_ITEMS = 256
_BLOCK_OF_SHORT_ROWS = 128


class Split(NamedTuple):
    """A group's threads take a vector each, so many times."""

    threads: int
    vector: int
    batches: int
    fits: bool
    """Whether that covers the row. If not, they go round a loop."""

    @property
    def reach(self) -> int:
        return self.threads * self.vector * self.batches


def _split(norm: Norm) -> Split:
    vector = norm.vector if norm.has_whole_vectors else 1
    if norm.longest is None or norm.longest > MAX_BLOCK_THREADS * _MOST_ITEMS:
        return Split(MAX_BLOCK_THREADS, vector, _ITEMS // vector, fits=False)
    vectors = -(-norm.longest // vector)
    items = _ITEMS if norm.longest <= _ITEMS * _MOST_THREADS_FOR_FEW_ITEMS else _MOST_ITEMS
    threads = min(1 << (-(-norm.longest // items) - 1).bit_length(), MAX_BLOCK_THREADS)
    return Split(threads, vector, -(-vectors // threads), fits=True)


class Plain(NormProvider):
    name = "plain"

    def refusal(self, op: RmsOp, target: Target) -> str | None:
        return None

    def launch(self, norm: Norm) -> None:
        split, (rows, length) = _split(norm), norm.x.shape
        threads = split.threads if split.threads > WARP_SIZE else _BLOCK_OF_SHORT_ROWS
        blocks = (rows + (threads // split.threads - 1)) // (threads // split.threads)
        arguments = norm.x, norm.weight, norm.out, norm.eps, split
        control.cond(length > 0, lambda: host.launch(rms_norm, blocks, threads, *arguments))


def _group_of(threads: int) -> Group:
    return this_warp().group_by(threads) if threads <= WARP_SIZE else this_block()


@func
def rms_norm(x: Array, weight: Any, out: Array, eps: Value, split: Split) -> None:
    group, block = _group_of(split.threads), this_block()
    row = block_idx.x * (block.count() // split.threads) + block.rank() // split.threads
    if row >= x.shape[0]:
        return
    length: Any = x.shape[1] // split.vector * split.vector  # Shows that it is a multiple.
    length = int32(length) if split.fits else length

    def starts(first: Any) -> list[Any]:
        places = (batch * split.threads + group.rank() for batch in range(split.batches))
        return [first + place * split.vector for place in places]

    def read(array: Array, first: Any) -> list[list[Value]]:
        inside = (min(start, length - split.vector) for start in starts(first))
        return [[float32(item) for item in array.load(start, split.vector)] for start in inside]

    def sum_of_squares(first: Any, vectors: Sequence[Sequence[Value]]) -> Any:
        pairs = zip(starts(first), vectors, strict=True)
        return sum(sum(x * x for x in items) if start < length else 0 for start, items in pairs)

    def write(first: Any, vectors: Sequence[Sequence[Value]], scale: Value) -> None:
        for start, items in zip(starts(first), vectors, strict=True):
            if start < length:
                gains = [1] * len(items) if weight is None else weight.load(start, len(items))
                out.store((row, start), [a * scale * b for a, b in zip(items, gains, strict=True)])

    if split.fits:
        vectors = read(x[row], 0)
        write(0, vectors, _scale(group, sum_of_squares(0, vectors), length, eps))
    else:
        total = float32(0)
        for first in range(0, length, split.reach):
            total += sum_of_squares(first, read(x[row], first))
        scale = _scale(group, total, length, eps)
        for first in range(0, length, split.reach):
            write(first, read(x[row], first), scale)


def _scale(group: Group, squares: Value, length: Value, eps: Value) -> Value:
    return math.rsqrt(reduce.sum(group, squares) / length + eps)
