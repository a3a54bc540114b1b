"""The gradients of `gp.rms_norm`, in one pass over x and the result's gradient.

With `n = x * scale` and `g = gradient * weight`, that of x is `(g - n * mean(g * n)) * scale`, and
that of the weight is the sum of `gradient * n` over the rows. Each block sums its own rows, and a
second kernel adds up the blocks in a fixed order.
"""

from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop.builder import host
from gpucoop.builder.coop.accesses import load, store
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coop.reduce import reduce

_LENGTH_CLASSES = [2**n for n in range(8, 15)]
_ITEMS, _VECTOR, _THREADS_OF_A_PROCESSOR = 16, 8, 512
_PREFETCH = True
_COLUMNS, _WARPS = gp.WARP_SIZE, 32


class _Shape(NamedTuple):
    threads: int
    rounds: int
    fits: bool
    """Whether the rounds cover a row. If not, it is read three times, and summed in memory."""


def gradients(gradient: gp.Array, x: gp.Array, weight: gp.Array | None, eps: Any) -> dict[str, Any]:
    out, rows = gp.empty_like(x), host.as_rows(x)
    longest = host.size_class(rows.shape[1], _LENGTH_CLASSES)
    items = min(_ITEMS, (longest or _LENGTH_CLASSES[-1]) // gp.WARP_SIZE)
    shape = _Shape((longest or _LENGTH_CLASSES[-1]) // items, items // _VECTOR, longest is not None)
    resident = min(max(_THREADS_OF_A_PROCESSOR // shape.threads, 1), 16)
    blocks = gp.math.minimum(rows.shape[0], host.processors() * resident)
    make = gp.empty if shape.fits else gp.zeros
    sums = None if weight is None else make((blocks, rows.shape[1]), gp.float32)
    arrays = host.as_rows(gradient), rows, weight, host.as_rows(out), sums
    _KERNELS[resident][blocks, shape.threads](*arrays, gp.float32(eps), shape)
    if weight is None:
        return {"x": out}
    total = gp.empty_like(weight)
    add_blocks[gp.ceil_divide(total.shape[0], _COLUMNS), _COLUMNS * _WARPS](sums, total)
    return {"x": out, "weight": total}


def rms_norm_backward(
    gradient: Any, x: Any, weight: Any, out: Any, sums: Any, eps: Any, shape: gp.Const
) -> None:
    block, length = this_block(), x.shape[1]
    step = shape.threads * _VECTOR
    firsts = (0,) if shape.fits else range(0, length, shape.rounds * step)

    def read(row: Any, first: Any) -> list[Any]:
        starts = (first + n * step for n in range(shape.rounds))
        tiles = (load(block, row, _VECTOR, start=each, oob_default=0) for each in starts)
        return [item for tile in tiles for item in tile]

    def write(row: Any, first: Any, items: list[Any]) -> None:
        for n in gp.unroll(shape.rounds):
            store(block, row, items[n * _VECTOR :][:_VECTOR], start=first + n * step)

    def weighted(items: list[Any], first: Any) -> list[Any]:
        gains = [1] * len(items) if weight is None else read(weight, first)
        return [gp.float32(item) * gain for item, gain in zip(items, gains, strict=True)]

    def of_row(row: Any, totals: list[Any]) -> list[Any]:
        kept = [read(each[row], 0) for each in (x, gradient)] if shape.fits else None

        def part(first: Any, factor: Any) -> tuple[list[Any], list[Any]]:
            own, given = kept or [read(each[row], first) for each in (x, gradient)]
            return [gp.float32(each) * factor for each in own], given

        def moments(factor: Any) -> tuple[Any, Any]:
            """The mean square of x times the factor, and its mean product with `g`."""
            squares, products = gp.float32(0), gp.float32(0)
            for first in firsts:
                own, given = part(first, factor)
                squares += sum(each * each for each in own)
                products += sum(a * b for a, b in zip(own, weighted(given, first), strict=True))
            squares, products = reduce(block, (squares, products), _add_pairs)
            return squares / gp.float32(length), products / gp.float32(length)

        factor = gp.float32(1)
        square, product = moments(factor)
        square += eps
        if not 2.0**-100 <= square < 2.0**100:  # A power of two brings the squares into range.
            factor = gp.float32(2.0**90 if square < 1 else 2.0**-80)
            square, product = moments(factor)
            square += eps * factor * factor
        scale = gp.math.rsqrt(square)
        mean = product * scale
        for first in firsts:
            own, given = part(first, factor)
            normal = [each * scale for each in own]
            pairs = zip(weighted(given, first), normal, strict=True)
            write(out[row], first, [(g - n * mean) * scale * factor for g, n in pairs])
            if sums is not None:
                before = totals if shape.fits else read(sums[gp.block_idx.x], first)
                totals = [t + a * n for t, a, n in zip(before, given, normal, strict=True)]
                if not shape.fits:
                    write(sums[gp.block_idx.x], first, totals)
        return totals

    totals = [gp.float32(0)] * (shape.rounds * _VECTOR)
    for row in range(gp.block_idx.x, len(x), gp.grid_dim.x):
        ahead, place = row + gp.grid_dim.x, block.rank() * shape.rounds * _VECTOR
        if _PREFETCH and shape.fits and ahead < len(x) and place < length:
            x.prefetch((ahead, place))
            gradient.prefetch((ahead, place))
        totals = of_row(row, totals)
    if sums is not None and shape.fits:
        write(sums[gp.block_idx.x], 0, totals)


def _add_pairs(a: Any, b: Any) -> tuple[Any, Any]:
    return a[0] + b[0], a[1] + b[1]


_KERNELS = {n: gp.kernel(rms_norm_backward, occupancy=n) for n in range(1, 17)}


@gp.kernel
def add_blocks(sums: Any, total: Any) -> None:
    warp, lane = divmod(this_block().rank(), _COLUMNS)
    column, parts = (
        gp.block_idx.x * _COLUMNS + lane,
        gp.shared_array((_WARPS, _COLUMNS), gp.float32),
    )
    own = gp.float32(0)
    for row in range(warp, len(sums) if column < len(total) else 0, _WARPS):
        own += sums[row, column]
    parts[warp, lane] = own
    this_block().sync()
    if warp == 0 and column < len(total):
        total[column] = sum(parts[n, lane] for n in gp.unroll(_WARPS))
