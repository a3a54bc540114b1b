"""A radix sort of long rows. One read counts all digits, and each digit then takes one sweep.

In a sweep, a block ranks its tile and publishes how many keys it has of each digit. A thread for
each digit then adds up the counts of earlier tiles, back to one that has published such a sum.
"""

from typing import Any

import gpucoop as gp
from gpucoop import atomic, coop
from gpucoop.algorithms.lookback import draw
from gpucoop.algorithms.records import BITS, DIGITS, Records, digit_of
from gpucoop.algorithms.sources import Source, fields_of
from gpucoop.algorithms.tiles import Tiling, index_dtype
from gpucoop.builder import host
from gpucoop.builder.values import Integer
from gpucoop.target import WARP_SIZE

_BYTES_PER_THREAD = 64
_COUNT_BITS = 48
"""A status has a count, and above it a mark: odd for a tile's own, even for the sum up to it.

Each sweep has marks above those of the last, so the statuses are cleared only once.
"""


def radix_sort(records: Records, out: tuple[Any, ...], descending: bool) -> None:
    rows, length, dtypes = records.keys.rows, records.keys.length, records.dtypes
    widest = max(each.itemsize for each in dtypes)
    tiling, index = Tiling(DIGITS, _BYTES_PER_THREAD // max(widest, 4)), index_dtype(length)
    sweeps, tiles = records.digits, tiling.count(length)
    sizes = len(sweeps), rows * len(sweeps) * DIGITS, rows * tiles * DIGITS
    memory = gp.zeros(sum(sizes), gp.int64)  # One memset clears all three.
    counters = memory[: sizes[0]]
    counts = memory[sizes[0] : sizes[0] + sizes[1]].reshape(rows, len(sweeps), DIGITS)
    statuses = memory[sizes[0] + sizes[1] :].reshape(rows, tiles, DIGITS)
    pieces = tiling.pieces(records.keys)
    count_digits[rows * pieces, DIGITS](records, counts, pieces, tiling, descending)
    buffers = [
        tuple(host.flattened(gp.empty((rows, length), dtype), 1) for dtype in dtypes)
        for _ in range(min(len(sweeps) - 1, 2))
    ]
    for number, (field, bit) in enumerate(sweeps):
        target = out if number == len(sweeps) - 1 else buffers[number % 2]
        state = counters[number:], counts[:, number], statuses, 2 * number + 1
        sweep[rows * tiles, DIGITS](records, target, *state, bit, field, index, tiling, descending)
        records = Records(Source.of(buffers[number % 2])) if target is not out else records


def _digit(key: gp.Value, bit: Integer, descending: bool) -> gp.Value:
    return digit_of(coop.sort_key(key, descending), bit)


@gp.kernel
def count_digits(
    records: Records, counts: gp.Array, pieces: int, tiling: gp.Const, descending: gp.Const
) -> None:
    block, sweeps, length = coop.this_block(), records.digits, records.keys.length
    row, piece = divmod(gp.block_idx.x, pieces)
    local = gp.shared_array((len(sweeps), DIGITS), gp.int32)
    for number in gp.unroll(len(sweeps)):
        local[number, block.rank()] = 0
    block.sync()
    keys = records._replace(values=None, indices=None)
    for start in range(piece * tiling.size, length, pieces * tiling.size):
        for key, place in zip(*keys.load(block, row, start, tiling.items, True), strict=True):
            if place < length:
                for number, (field, bit) in enumerate(sweeps):
                    atomic.add(local, (number, _digit(key[field], bit, descending)), 1)
    block.sync()
    for number in gp.unroll(len(sweeps)):
        atomic.add(counts, (row, number, block.rank()), local[number, block.rank()])


@gp.kernel
def sweep(
    records: Records,
    out: tuple[Any, ...],
    counter: gp.Array,
    counts: gp.Array,
    statuses: gp.Array,
    mark: int,
    bit: int,
    field: gp.Const,
    index: gp.Const,
    tiling: gp.Const,
    descending: gp.Const,
) -> None:
    """Sort each row stably by one digit of one field."""
    block, warp, digit = coop.this_block(), coop.this_warp(), coop.this_block().rank()
    row, tile = divmod(draw(counter), statuses.shape[1])
    valid = gp.int32(min(records.keys.length - tile * tiling.size, tiling.size))
    start = tile * tiling.size + block.rank("warp") * WARP_SIZE * tiling.items
    keys = fields_of(records.load(warp, row, start, tiling.items, True)[0])[field]
    first, count = coop.ThreadData(1), coop.ThreadData(1)
    ranks = coop.radix_rank_keys(
        block,
        [gp.uint32(_digit(key, bit, descending)) for key in keys],
        radix_bits=BITS,
        valid_items=valid,
        layout="warp_striped",
        exclusive_digit_prefix=first,
        digit_counts=count,
    )
    if tile:
        atomic.store(statuses, (row, tile, digit), mark << _COUNT_BITS | count[0])
    keys = _scattered(keys, ranks)
    if tile:
        before = _count_before(statuses[row, :, digit], tile, mark)
    else:  # The first tile passes on where each digit starts in the row.
        before = coop.exclusive_sum(block, counts[row, digit])
    atomic.store(statuses, (row, tile, digit), mark + 1 << _COUNT_BITS | before + count[0])
    shifts = gp.shared_array(DIGITS, index)
    shifts[digit] = before - first[0]
    block.sync()
    numbers = [block.rank() + n * DIGITS for n in gp.unroll(tiling.items)]
    places = [
        shifts[_digit(key, bit, descending)] + n for key, n in zip(keys, numbers, strict=True)
    ]
    # The other fields are loaded only now, so that they have taken no registers so far.
    fields = fields_of(records.load(warp, row, start, tiling.items, True)[0])
    for number, (array, own) in enumerate(zip(out, fields, strict=True)):
        if array is not None:
            moved = keys if number == field else _scattered(own, ranks)
            for n, place, item in zip(numbers, places, moved, strict=True):
                if (n < valid) & (place < index(array.shape[1])):
                    array[row, place] = item


def _scattered(field: coop.ThreadData, ranks: coop.ThreadData) -> coop.ThreadData:
    return coop.exchange(coop.this_block(), field, "scatter_to_striped", ranks=ranks)


@gp.func
def _count_before(statuses: gp.Array, tile: Any, mark: Integer) -> Any:
    total = gp.int64(0)
    while True:
        status = atomic.load(statuses, tile - 1)
        if status >> _COUNT_BITS >= mark:
            total, tile = total + (status & (1 << _COUNT_BITS) - 1), tile - 1
        if status >> _COUNT_BITS > mark:
            return total
