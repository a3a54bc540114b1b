"""A radix sort of long rows. One read counts all digits, and each digit then takes one sweep.

In a sweep, a block ranks its tile and publishes how many keys it has of each digit. A thread for
each digit then adds up the counts of earlier tiles, back to one that has published such a sum.
"""

from typing import Any, NamedTuple

import gpucoop as gp
from gpucoop import atomic, coop, host
from gpucoop.algorithms.lookback import draw
from gpucoop.algorithms.records import BITS, DIGITS, Records, digit_of
from gpucoop.algorithms.sources import Integer, Source
from gpucoop.algorithms.tiles import Tiling

_OWN, _SUM = 1, 2
"""What a status counts. Its two highest bits have this, plus twice the number of the sweep.

So the sums of the last sweep are taken for nothing yet, and the statuses are cleared only once.
"""
_STATUSES_AT_ONCE = 4
_SMALL_TILE = Tiling(DIGITS, 16)
_KEYS_ALONE, _NARROW_ITEMS, _WIDE_ITEMS = 40, 36, 26
"""Of a thread in a large tile: what 128 registers hold, and for one field sm_75's shared memory."""
_SHORT_ROW, _FEW_ITEMS = 2**14, 2**23


class Sweep(NamedTuple):
    """Which digit a launch sorts by, and its workspace."""

    number: Any
    bit: Any
    counters: gp.Array
    counts: gp.Array
    """For each row, sweep and digit, how many keys have it."""
    statuses: gp.Array
    """For each row, tile and digit."""

    @property
    def step(self) -> int:
        """The value of the lowest bit above a status's count."""
        return 1 << self.statuses.dtype.bits - 2

    def mark(self, kind: int) -> Any:
        return self.statuses.dtype(2 * self.number + kind) * self.step


def radix_sort(records: Records, out: tuple[Any, ...], descending: bool) -> None:
    rows, length, dtypes = records.keys.rows, records.keys.length, records.dtypes
    digits, tiling = records.digits, _tiling_for(records)
    tiles, pieces = tiling.count(length), _SMALL_TILE.pieces(records.keys)
    sizes = rows * tiles * DIGITS, rows * len(digits) * DIGITS, len(digits)
    status = gp.uint32 if host.guard(length + tiling.size < 2**30) else gp.uint64
    memory = gp.zeros(sum(sizes), status)  # One memset clears all three.
    statuses = memory[: sizes[0]].reshape(rows, tiles, DIGITS)
    counts = memory[sizes[0] : sizes[0] + sizes[1]].reshape(rows, len(digits), DIGITS)
    count_digits[rows * pieces, DIGITS](records, counts, pieces, descending)
    buffers = [
        tuple(host.as_rows(gp.empty((rows, length), dtype)) for dtype in dtypes)
        for _ in range(min(len(digits) - 1, 2))
    ]
    for number, (field, bit) in enumerate(digits):
        target = out if number == len(digits) - 1 else buffers[number % 2]
        sweep = Sweep(number, bit, memory[sizes[0] + sizes[1] :], counts, statuses)
        sort_tiles[rows * tiles, DIGITS](records, target, sweep, field, tiling, descending)
        records = Records(Source.of(buffers[number % 2])) if target is not out else records


def _tiling_for(records: Records) -> Tiling:
    """Large tiles take fewer look-backs, but longer to compile, and few of them idle the GPU."""
    length = records.keys.length
    if host.guard((length <= _SHORT_ROW) | (records.keys.rows * length <= _FEW_ITEMS)):
        return _SMALL_TILE
    if any(each.bits > 32 for each in records.dtypes):
        return Tiling(DIGITS, _WIDE_ITEMS)
    return Tiling(DIGITS, _KEYS_ALONE if len(records.dtypes) == 1 else _NARROW_ITEMS)


def _digit(key: gp.Value, bit: Integer, descending: bool) -> gp.Value:
    return digit_of(coop.sort_key(key, descending), bit)


@gp.kernel
def count_digits(records: Records, counts: gp.Array, pieces: int, descending: gp.Const) -> None:
    block, tiling = coop.this_block(), _SMALL_TILE
    digits, length = records.digits, records.keys.length
    row, piece = divmod(gp.block_idx.x, pieces)
    local = gp.shared_array((len(digits), DIGITS), gp.int32)
    for number in gp.unroll(len(digits)):
        local[number, block.rank()] = 0
    block.sync()
    keys = records._replace(values=None, indices=None)
    for start in range(piece * tiling.size, length, pieces * tiling.size):
        left = tiling.valid(length, start) - gp.int32(block.rank())
        for n, key in enumerate(keys.load(block, row, start, tiling.items, True)[0]):
            if n * tiling.threads < left:
                for number, (field, bit) in enumerate(digits):
                    atomic.add(local, (number, _digit(key[field], bit, descending)), 1)
    block.sync()
    for number in gp.unroll(len(digits)):
        atomic.add(counts, (row, number, block.rank()), local[number, block.rank()])


@gp.kernel(occupancy=2)
def sort_tiles(
    records: Records,
    out: tuple[Any, ...],
    sweep: Sweep,
    field: gp.Const,
    tiling: gp.Const,
    descending: gp.Const,
) -> None:
    """Sort each row stably by one digit of one field."""
    block, warp, index = coop.this_block(), coop.this_warp(), sweep.statuses.dtype
    row, tile = draw(sweep.counters[sweep.number :], sweep.statuses.shape[1])
    start = tile * tiling.size + block.rank("warp") * gp.WARP_SIZE * tiling.items
    keys = records.load_field(warp, row, start, tiling.items, field)
    if (tile + 1) * tiling.size > records.keys.length:  # The padding will land past the row's end.
        left = gp.int32(records.keys.length - start - warp.rank())
        last = _last_key(keys[0].dtype, descending)
        keys = [key if n * gp.WARP_SIZE < left else last for n, key in enumerate(keys)]
    first, count = coop.ThreadData(1), coop.ThreadData(1)
    ranks = coop.radix_rank_keys(
        block,
        [gp.uint32(_digit(key, sweep.bit, descending)) for key in keys],
        radix_bits=BITS,
        layout="warp_striped",
        exclusive_digit_prefix=first,
        digit_counts=count,
    )
    statuses = sweep.statuses[row, :, block.rank()]
    if tile:
        atomic.store(statuses, tile, sweep.mark(_OWN) + index(count[0]))
    keys = _scattered(keys, ranks)
    if tile:
        before = _count_before(sweep, statuses, gp.uint32(tile))
    else:  # The first tile passes on where each digit starts in the row.
        before = coop.exclusive_sum(block, sweep.counts[row, sweep.number, block.rank()])
    atomic.store(statuses, tile, sweep.mark(_SUM) + index(before) + index(count[0]))
    shifts = gp.shared_array(DIGITS, index)
    shifts[block.rank()] = index(before) - index(first[0])
    block.sync()
    places = [
        shifts[_digit(key, sweep.bit, descending)] + index(block.rank() + n * DIGITS)
        for n, key in enumerate(keys)
    ]
    _write(out[field], row, places, keys)

    # The other fields are loaded only now, so that they have taken no registers so far.
    for number, array in enumerate(out):
        if number != field and array is not None:
            own = records.load_field(warp, row, start, tiling.items, number)
            _write(array, row, places, _scattered(own, ranks))


def _last_key(dtype: gp.DType, descending: bool) -> Any:
    return dtype(gp.math.nan if dtype.is_float else dtype.lowest if descending else dtype.highest)


def _scattered(field: Any, ranks: coop.ThreadData) -> Any:
    return coop.exchange(coop.this_block(), field, "scatter_to_striped", ranks=ranks)


@gp.func
def _write(array: gp.Array | None, row: Integer, places: list[gp.Value], items: Any) -> None:
    if array is not None:
        for place, item in zip(places, items, strict=True):
            if place < place.dtype(array.shape[1]):
                array[row, place] = item


@gp.func
def _count_before(sweep: Sweep, statuses: gp.Array, tile: Any) -> Any:
    """The keys of a digit in earlier tiles, and where the digit starts. Tile 0 has only a sum."""
    total = statuses.dtype(0)
    while True:
        nearest = [max(tile, n) - n for n in gp.unroll(1, _STATUSES_AT_ONCE + 1)]
        goes_on, has_sum = gp.bool(True), gp.bool(False)
        for status in [atomic.load(statuses, each) - sweep.mark(0) for each in nearest]:
            is_taken = goes_on & (status >= _OWN * sweep.step)
            total, tile = total + gp.select(is_taken, status, 0), tile - gp.uint32(is_taken)
            goes_on = is_taken & (status < _SUM * sweep.step)
            has_sum |= is_taken & ~goes_on
        if has_sum:
            return total % sweep.step
