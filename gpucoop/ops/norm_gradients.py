"""The gradients of `gp.rms_norm`, in one pass over x and the result's gradient.

With `n = x * scale` and `g = gradient * weight`, that of x is `(g - n * mean(g * n)) * scale`, and
that of the weight is the sum of `gradient * n` over the rows. Each block sums its own rows, and a
second kernel adds up the blocks in a fixed order.
"""

from functools import cache
from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop.builder import host
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coop.reduce import reduce
from gpucoop.target import LINE_BYTES, MAX_BLOCK_THREADS, WARP_SIZE

_LENGTH_CLASSES = [2**n for n in range(8, 15)]
_VECTOR, _MOST_BLOCKS, _MOST_RESCALINGS = 8, 16, 2
_ITEMS, _RESIDENT_THREADS = 16, 512
"""A thread holds five floats for each item, so with more threads it would spill."""


class _Layout(NamedTuple):
    """How a row is dealt out: in each round, every thread of a block takes one vector."""

    threads: int
    vector: int
    rounds: int
    fits: bool
    """Whether the rounds cover a row. If not, it is read twice, and summed in memory."""


def gradients(gradient: gp.Array, x: gp.Array, weight: gp.Array | None, eps: Any) -> dict[str, Any]:
    out, rows = gp.empty_like(x), host.as_rows(x)
    layout = _layout(length := rows.shape[1])
    resident = min(max(_RESIDENT_THREADS // layout.threads, 1), _MOST_BLOCKS)
    blocks = gp.math.minimum(rows.shape[0], host.processors() * resident * (length > 0))
    make = gp.empty if layout.fits else gp.zeros
    sums = None if weight is None else make((blocks, length), gp.float32)
    arrays = host.as_rows(gradient), rows, weight, host.as_rows(out), sums
    _kernel(resident)[blocks, layout.threads](*arrays, gp.float64(eps), layout)
    if weight is None:
        return {"x": out}
    total = gp.empty_like(weight)
    add_blocks[gp.ceil_divide(length, WARP_SIZE), WARP_SIZE**2](sums, total)
    return {"x": out, "weight": total}


def _layout(length: Any) -> _Layout:
    longest = host.size_class(length, _LENGTH_CLASSES)
    coverage, vector = (
        longest or _LENGTH_CLASSES[-1],
        _VECTOR if host.guard(length % _VECTOR == 0) else 1,
    )
    threads = min(max(coverage // _ITEMS, WARP_SIZE), MAX_BLOCK_THREADS)
    return _Layout(threads, vector, coverage // (threads * vector), longest is not None)


@cache
def _kernel(resident: int) -> Any:
    return gp.kernel(rms_norm_backward, occupancy=resident)


def rms_norm_backward(
    gradient: Any, x: Any, weight: Any, out: Any, sums: Any, eps: Any, layout: gp.Const
) -> None:
    block, (threads, vector, rounds, fits) = this_block(), layout
    length = (gp.int32(x.shape[1]) if fits else x.shape[1]) // vector * vector
    firsts = (0,) if fits else range(0, length, threads * vector * rounds)

    def starts(first: Any) -> list[Any]:
        return [first + (n * threads + block.rank()) * vector for n in gp.unroll(rounds)]

    def read(row: Any, first: Any) -> list[Any]:
        """Past the row's end, this repeats its last vector."""
        vectors = (row.load(min(start, length - vector), vector) for start in starts(first))
        return [gp.float32(item) for items in vectors for item in items]

    def in_vectors(first: Any, items: list[Any]) -> Any:
        return zip(
            starts(first), (items[n * vector :][:vector] for n in range(rounds)), strict=True
        )

    def write(row: Any, first: Any, items: list[Any]) -> None:
        for start, own in in_vectors(first, items):
            if start < length:
                row.store(start, own)

    def dot(first: Any, a: list[Any], b: list[Any]) -> Any:
        products = in_vectors(first, [p * q for p, q in zip(a, b, strict=True)])
        return sum(sum(own) if start < length else 0 for start, own in products)

    def weighted(first: Any, items: list[Any]) -> list[Any]:
        if weight is None:
            return items
        return [item * gain for item, gain in zip(items, read(weight, first), strict=True)]

    def of_row(row: Any, totals: list[Any]) -> list[Any]:
        kept = [read(each[row], 0) for each in (x, gradient)] if fits else None

        def part(first: Any) -> list[list[Any]]:
            return kept or [read(each[row], first) for each in (x, gradient)]

        def moments(factor: Any, padding: Any) -> tuple[Any, Any]:
            """The mean square of x times the factor, and its mean product with `g`."""
            squares, products = gp.float32(0), gp.float32(0)
            for first in firsts:
                own, given = part(first)
                own = [each * factor for each in own]
                squares += dot(first, own, own)
                products += dot(first, own, weighted(first, given))
            squares, products = reduce(block, (squares, products), _add_pairs)
            return squares / gp.float32(length) + padding, products / gp.float32(length)

        factor = gp.float32(1)
        square, product = moments(factor, gp.float32(eps))
        for _ in range(_MOST_RESCALINGS):  # For a rare row, lest squares or products leave float32.
            if 2.0**-40 <= square < 2.0**40:
                break
            factor *= min(max(gp.math.rsqrt(square), gp.float32(2.0**-60)), gp.float32(2.0**60))
            square, product = moments(factor, gp.float32(eps * factor * factor))
        scale = gp.math.rsqrt(square)
        for first in firsts:
            own, given = part(first)
            normal = [each * factor * scale for each in own]
            pairs = zip(weighted(first, given), normal, strict=True)
            write(out[row], first, [(g - n * (product * scale)) * scale * factor for g, n in pairs])
            if sums is not None:
                before = totals if fits else read_own(sums[gp.block_idx.x], first)
                totals = [t + a * n for t, a, n in zip(before, given, normal, strict=True)]
                if not fits:
                    write(sums[gp.block_idx.x], first, totals)
        return totals

    def read_own(row: Any, first: Any) -> list[Any]:
        """As `read`, but it leaves alone what another thread may be writing."""
        zeros = [gp.float32(0)] * vector
        vectors = (list(row.load(at, vector)) if at < length else zeros for at in starts(first))
        return [item for items in vectors for item in items]

    totals = [gp.float32(0)] * (rounds * vector)
    for row in range(gp.block_idx.x, len(x), gp.grid_dim.x):
        if fits:
            _prefetch(x, row + gp.grid_dim.x)
            _prefetch(gradient, row + gp.grid_dim.x)
        totals = of_row(row, totals)
    if sums is not None and fits:
        write(sums[gp.block_idx.x], 0, totals)


@gp.func
def _prefetch(array: Any, row: Any) -> None:
    """Few blocks fit on a multiprocessor, too few to hide the wait for a row that is not in L2."""
    place = this_block().rank() * (LINE_BYTES // array.dtype.itemsize)
    if row < len(array) and place < array.shape[1]:
        array.prefetch((row, place))


def _add_pairs(a: Any, b: Any) -> tuple[Any, Any]:
    return a[0] + b[0], a[1] + b[1]


@gp.kernel
def add_blocks(sums: Any, total: Any) -> None:
    """Each lane has a column, and each warp some of the rows."""
    (warp, lane), own = divmod(this_block().rank(), WARP_SIZE), gp.float32(0)
    column, parts = gp.block_idx.x * WARP_SIZE + lane, gp.shared_array((WARP_SIZE,) * 2, gp.float32)
    for row in range(warp, len(sums) if column < len(total) else 0, WARP_SIZE):
        own += sums[row, column]
    parts[warp, lane] = own
    this_block().sync()
    if warp == 0 and column < len(total):
        total[column] = sum(parts[n, lane] for n in gp.unroll(WARP_SIZE))
