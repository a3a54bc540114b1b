"""RMSNorm with a group of threads for each row, on any target and at any alignment.

Between its two passes, a row stays in the registers of its group. A long one stays in the shared
memory of a block or a cluster, and one that is too long for that is read twice.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gpucoop.builder import control, host, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array, address_of, assume_aligned, shared_array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import Group, this_block, this_cluster, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import float32, int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.norm.base import Norm, NormProvider
from gpucoop.providers.norm.extremes import is_in_range, normalize_rescaled
from gpucoop.providers.provider import Configuration
from gpucoop.rounding import ceil_divide, next_power_of_two
from gpucoop.target import (
    MAX_BLOCK_THREADS,
    MAX_CLUSTER_BLOCKS,
    WARP_SIZE,
    WIDEST_ACCESS_BYTES,
    Target,
)

_ITEMS = 16
_MOST_ITEMS = 32
_MOST_THREADS_FOR_FEW_ITEMS = 256
_BLOCK_OF_SHORT_ROWS = 128
_SMALL_BLOCK = 256
_SHORTEST_PEELED = 512
_SCRATCH_BYTES = 2048
_REGISTERS, _OTHER_REGISTERS = 2**16, 24
"""The registers of a multiprocessor, and those that a thread needs besides its items."""
_FEWEST_REGISTERS = 32
"""With these, a multiprocessor holds all its threads. They suffice for two vectors a thread."""


class RowLayout(NamedTuple):
    """How a row is dealt out: in each round, every thread of a group takes one vector."""

    threads: int
    vector: int
    rounds: int
    fits: bool
    """Whether the rounds cover the row. If not, they are repeated in a loop."""
    peels: bool
    """Whether it takes the aligned vectors of a row, and a few threads the rest at its ends."""
    shared: int
    """How many elements of the row each block keeps in shared memory."""

    @property
    def coverage(self) -> int:
        return self.threads * self.vector * self.rounds


def _configurations(norm: Norm, target: Target) -> list[Configuration]:
    peels = norm.has_rows_alike and (norm.longest or _SHORTEST_PEELED) >= _SHORTEST_PEELED
    vectors = (
        [norm.vector, norm.vector // 2] if peels else [norm.vector if norm.has_whole_vectors else 1]
    )
    # A peeled row that would take a multiprocessor's registers is faster in shared memory.
    is_long = norm.longest is None or norm.longest > MAX_BLOCK_THREADS * (
        _ITEMS if peels else _MOST_ITEMS
    )
    return [
        each | ({"vector": vector} if peels else {})
        for vector in vectors
        for each in (_for_long_rows(norm, target) if is_long else _in_registers(norm, vector))
    ]


def _in_registers(norm: Norm, vector: int) -> list[Configuration]:
    longest = norm.longest
    assert longest is not None
    is_short = longest <= _ITEMS * _MOST_THREADS_FOR_FEW_ITEMS
    wanted = (_ITEMS, _MOST_ITEMS, vector) if is_short else (_MOST_ITEMS, _ITEMS)
    counts = (
        min(next_power_of_two(ceil_divide(longest, items)), MAX_BLOCK_THREADS) for items in wanted
    )
    return [
        {"threads": threads, "items": ceil_divide(longest, threads * vector) * vector}
        for threads in dict.fromkeys(counts)
    ]


def _for_long_rows(norm: Norm, target: Target) -> list[Configuration]:
    """Small blocks come first, as some then read while others write. Next come the fewest."""
    most, room = (
        MAX_CLUSTER_BLOCKS if target.has_clusters else 1,
        target.shared_bytes - _SCRATCH_BYTES,
    )
    shapes = [
        (MAX_BLOCK_THREADS, _MOST_ITEMS),
        (MAX_BLOCK_THREADS, _ITEMS),
        (512, _MOST_ITEMS),
        (_SMALL_BLOCK, _MOST_ITEMS),
    ]
    each_way = [
        {"threads": threads, "items": items, "blocks": 1 << power}
        for power in range(most.bit_length())
        for threads, items in shapes
    ]
    keeping = []
    for each in each_way if norm.longest else ():
        coverage = each["threads"] * each["items"]
        shared = ceil_divide(norm.longest or 0, coverage * each["blocks"]) * coverage
        if shared * norm.x.dtype.itemsize <= room:
            keeping.append(each | {"shared": shared})
    small = [
        x
        for x in keeping
        if x["threads"] == _SMALL_BLOCK and x["shared"] * norm.x.dtype.itemsize <= room // 4
    ]
    return small + [x for x in keeping if x not in small] or each_way[-len(shapes) :]


def _layout(norm: Norm) -> RowLayout:
    config = norm.config
    vector = config.get("vector", norm.vector if norm.has_whole_vectors else 1)
    threads, items = config["threads"] * config.get("blocks", 1), config["items"]
    shared = config.get("shared", 0)
    fits = not shared and norm.longest is not None and norm.longest <= threads * items
    return RowLayout(threads, vector, items // vector, fits, "vector" in config, shared)


class Plain(NormProvider):
    name = "plain"

    def why_unsupported(self, op: RmsOp, target: Target) -> str | None:
        return None

    def configurations(self, op: RmsOp, target: Target) -> list[Configuration]:
        return _configurations(Norm(op), target)

    def launch(self, norm: Norm) -> None:
        layout, (rows, length), cluster = _layout(norm), norm.x.shape, norm.config.get("blocks", 1)
        threads = norm.config["threads"] if layout.threads > WARP_SIZE else _BLOCK_OF_SHORT_ROWS
        blocks = ceil_divide(rows, max(threads // layout.threads, 1)) * cluster
        weight, vector = norm.weight if layout.peels else None, layout.vector
        shifted = None if weight is None else _shifted(weight, vector)
        arguments = norm.x, norm.weight, shifted, norm.out, norm.eps, layout
        occupancy = _occupancy(layout, threads, norm.x.dtype.itemsize)
        launch = partial(host.launch, occupancy=occupancy, cluster=cluster)
        control.cond(length > 0, lambda: launch(rms_norm, blocks, threads, *arguments))


def _shifted(weight: Array, vector: int) -> Array:
    """Row `n` is the weight from element `n` on, so a peeled row finds aligned vectors of it."""
    width = ceil_divide(weight.shape[0], WIDEST_ACCESS_BYTES) * WIDEST_ACCESS_BYTES
    shifted = host.allocate((vector, width), weight.dtype)
    blocks = ceil_divide(width, _BLOCK_OF_SHORT_ROWS)
    host.launch(shift_weight, blocks, _BLOCK_OF_SHORT_ROWS, weight, shifted, vector)
    return shifted


@func
def shift_weight(weight: Array, shifted: Array, rows: int) -> None:
    place = block_idx.x * _BLOCK_OF_SHORT_ROWS + this_block().rank()
    if place < len(weight):
        items = [weight[min(place + row, len(weight) - 1)] for row in control.unroll(rows)]
        for row, item in enumerate(items):
            shifted[row, place] = item


def _occupancy(layout: RowLayout, threads: int, itemsize: int) -> int:
    """The blocks to fit on an SM, or 0. Left alone, ptxas wastes registers or spills."""
    items = layout.vector * layout.rounds
    if not layout.fits:
        return 0
    if layout.vector == 1 or layout.threads < WARP_SIZE or layout.peels:
        return _REGISTERS // (threads * (items + _OTHER_REGISTERS))
    return _REGISTERS // (threads * _FEWEST_REGISTERS) if items <= _ITEMS and itemsize == 2 else 0


def _group_and_row(threads: int) -> tuple[Group, Value]:
    block = this_block()
    if threads > block.count():
        return this_cluster(), block_idx.x // (threads // block.count())
    row = block_idx.x * (block.count() // threads) + block.rank() // threads
    return this_warp().group_by(threads) if threads <= WARP_SIZE else block, row


class _Row(NamedTuple):
    x: Array
    weight: Array | None
    out: Array

    def from_on(self, first: Integer) -> "_Row":
        return _Row(*(None if each is None else each[first:] for each in self))  # type: ignore[arg-type]

    def aligned_part(self, vector: int, shifted: Array | None) -> tuple["_Row", Integer]:
        """The row from its first aligned vector on, and where that is."""
        itemsize = self.x.dtype.itemsize
        head = int32(-address_of(self.x) // itemsize % vector)
        x, out = (assume_aligned(each[head:], vector * itemsize) for each in (self.x, self.out))
        weight = None if shifted is None else assume_aligned(shifted[head], WIDEST_ACCESS_BYTES)
        return _Row(x, weight, out), head

    def write(self, place: Integer, items: Sequence[Value], scale: Value) -> None:
        gains = [1] * len(items) if self.weight is None else self.weight.load(place, len(items))
        self.out.store(place, [a * scale * b for a, b in zip(items, gains, strict=True)])


@func
def rms_norm(
    x: Array, weight: Array | None, shifted: Array | None, out: Array, eps: Value, layout: RowLayout
) -> None:
    group, row = _group_and_row(layout.threads)
    if row >= x.shape[0]:
        return
    whole = _Row(x[row], weight, out[row])
    own, head = whole.aligned_part(layout.vector, shifted) if layout.peels else (whole, 0)
    length: Integer = len(own.x) // layout.vector * layout.vector  # Shows that it is a multiple.
    length = int32(length) if layout.fits or layout.shared else length
    kept = shared_array(layout.shared, x.dtype) if layout.shared else None

    def starts(first: Integer) -> list[Value]:
        places = (round_ * layout.threads + group.rank() for round_ in range(layout.rounds))
        return [first + place * layout.vector for place in places]

    def slots(first: Integer) -> list[Value]:
        """Where a thread keeps its vectors in shared memory."""
        block = this_block()
        start = int32(first) // (layout.threads // block.count()) + block.rank() * layout.vector
        return [start + n * block.count() * layout.vector for n in range(layout.rounds)]

    def read(first: Integer) -> list[list[Value]]:
        inside = (min(start, length - layout.vector) for start in starts(first))
        vectors = [list(own.x.load(start, layout.vector)) for start in inside]
        if kept is not None:
            for slot, items in zip(slots(first), vectors, strict=True):
                kept.store(slot, items)
        return [list(map(float32, items)) for items in vectors]

    def read_again(first: Integer) -> list[list[Value]]:
        if kept is not None:
            return [list(map(float32, kept.load(slot, layout.vector))) for slot in slots(first)]
        # In place, another thread may be writing the vector that `read` clamps to.
        zeros = [x.dtype(0)] * layout.vector
        vectors = (list(own.x.load(at, len(zeros))) if at < end else zeros for at in starts(first))
        return [list(map(float32, items)) for items in vectors]

    def sum_of_squares(first: Integer, vectors: Sequence[Sequence[Value]]) -> Integer:
        pairs = zip(starts(first), vectors, strict=True)
        return sum(sum(x * x for x in items) if start < length else 0 for start, items in pairs)

    def write(first: Integer, vectors: Sequence[Sequence[Value]], scale: Value, end: Value) -> None:
        # For single elements, views from a thread's first one on save it an address for each.
        origin = starts(first)[0] if layout.vector == 1 else 0
        rest = own.from_on(origin)
        for start, items in zip(starts(first), vectors, strict=True):
            if start < end:
                rest.write(start - origin, items, scale)

    edge = group.rank() + (0 if group.rank() < head else length)
    has_edge = layout.peels and edge < x.shape[1]
    at_edge = float32(whole.x[edge]) if has_edge else float32(0)
    if layout.fits:
        vectors = read(0)
        squares = sum_of_squares(0, vectors)
    else:
        squares = float32(0)
        for first in range(0, length, layout.coverage):
            squares += sum_of_squares(first, read(first))
    squares = squares + at_edge * at_edge if layout.peels else squares
    count = x.shape[1] if layout.peels else length
    mean_square = reduce.sum(group, squares) / float32(count) + float32(eps)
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
        normalize_rescaled(group, *whole, eps, mean_square < 1)
    elif has_edge:
        whole.write(edge, [at_edge], scale)
