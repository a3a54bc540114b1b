"""Finds the numbers of the rows that a filter keeps. It tests the columns as it decodes them."""

import itertools
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import gpucoop as gp
from gpucoop.builder.dtypes import int64, uint8, uint32, uint64
from gpucoop.builder.lazy import func, host, lang
from gpucoop.columns.threads import launch_over
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Const
from gpucoop.jit.routine import Routine
from gpucoop.ops.column import Column, gathering
from gpucoop.ops.column.codes import ranks_of
from gpucoop.ops.table.filters import Condition, Filter
from gpucoop.rounding import ceil_divide
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayView
from gpucoop.target import WARP_SIZE

_THREADS, _ITEMS = 128, 8


class _Test(NamedTuple):
    """What is compiled in of a condition. New literals change only its intervals."""

    column: int
    bounds: int
    is_one_interval: bool
    keeps_nulls: bool
    keeps_nan: bool
    dropped_zero: int


def matches(filter_: Filter, given: Mapping[str, Column], device: Device) -> ArrayView:
    """The numbers of the rows, in order. It waits for the device."""
    names, strings = filter_.columns, filter_.strings
    columns = [
        Column(ranks_of(given[name]._rows, strings[name]), name) if name in strings else given[name]
        for name in names
    ]
    numbers = itertools.count()

    def compiled(condition: Condition) -> _Test:
        column, intervals = condition[:2]
        return _Test(names.index(column), next(numbers), len(intervals) <= 1, *condition[2:])

    tests = tuple(tuple(map(compiled, clause)) for clause in filter_.clauses)
    with preparing(device) as call:
        conditions = chain(*filter_.clauses)
        bounds = [
            uploaded(_bounds(c, columns[names.index(c.column)].type), call) for c in conditions
        ]
        masks, counts = _test.run(call, columns, bounds, tests)
        offsets = gathering.offsets_of.run(call, counts)
        found: ArrayView = _list.run(call, masks, offsets, gathering.Totals().end_of(offsets, call))
    return found


def _bounds(condition: Condition, type_: ColumnType) -> np.ndarray[Any, Any]:
    """The words of both ends of each interval. Without any, one that holds nothing."""
    intervals = condition.intervals or [(1, 0)]
    if type_.words == 1:
        return np.array(intervals, type_.dtype.dtype)[..., None]
    ends = (end.to_bytes(8 * type_.words, "little", signed=True) for end in chain(*intervals))
    return np.frombuffer(b"".join(ends), np.int64).reshape(-1, 2, type_.words)


@Routine
def _test(columns: Any, bounds: Any, tests: Const) -> Any:
    blocks = ceil_divide(columns[0].shape[0], _THREADS * _ITEMS)
    masks = host.empty(blocks * _THREADS, uint8)
    counts = host.empty(blocks * (_THREADS // WARP_SIZE) + 1, uint32)
    gp.kernel(test_rows)[blocks, _THREADS](columns, bounds, masks, counts, tests)
    return masks, counts


def test_rows(columns: Any, bounds: Any, masks: Any, counts: Any, tests: Const) -> None:
    """Each thread leaves a bit for each of its rows, and each warp how many are set."""
    block, warp, thread = lang.this_block(), lang.this_warp(), lang.this_grid().rank()
    start = gp.block_idx.x * _THREADS * _ITEMS
    tiles = [gp.coop.load(block, column, _ITEMS, offset=start) for column in columns]
    mask = uint32(0)
    for clause in tests:
        own = uint32(2**_ITEMS - 1)
        for test in clause:
            own &= _mask_of(test, tiles[test.column], bounds[test.bounds])
        mask |= own
    mask &= (uint32(1) << lang.clamp(len(columns[0]) - thread * _ITEMS, 0, _ITEMS)) - 1
    masks[thread], count = mask, gp.coop.sum(warp, lang.popcount(mask))
    if warp.rank() == 0:
        counts[thread // WARP_SIZE] = count


@func
def _mask_of(test: Any, tile: Any, bounds: Any) -> Any:
    values, valid = tile

    mask, words = uint32(0), values if isinstance(values, tuple) else (values,)
    for n in lang.unroll(_ITEMS):
        value, number = _number([word[n] for word in words]), 0
        if not test.is_one_interval:
            number = _last_from(bounds, value, len(words))
        low, high = [_number(list(bounds[number, end].load(0, len(words)))) for end in (0, 1)]
        holds = (low <= value) & (value <= high) | test.keeps_nan & (value != value)
        if test.dropped_zero:
            holds &= (value != 0) | (gp.math.copysign(1, value) != test.dropped_zero)
        mask |= uint32(lang.select(valid[n], holds, test.keeps_nulls)) << n
    return mask


def _number(words: list[Any]) -> Any:
    """What compares as the value does."""
    from gpucoop.builder.columns import Words  # It imports the compiler.

    return words[0] if len(words) == 1 else Words([*map(uint64, words[:-1]), int64(words[-1])])


@func
def _last_from(bounds: Any, value: Any, words: int) -> Any:
    """The last interval that starts at or before the value, or else the first."""
    low, high = 0, len(bounds) - 1
    while low < high:
        middle = (low + high + 1) // 2
        starts_before = _number(list(bounds[middle, 0].load(0, words))) <= value
        low, high = (middle, high) if starts_before else (low, middle - 1)
    return low


@Routine
def _list(masks: Any, offsets: Any, count: int) -> Any:
    launch_over(masks.shape[0], list_rows, masks, offsets, numbers := host.empty(count, int64))
    return numbers


@func
def list_rows(thread: Any, masks: Any, offsets: Any, numbers: Any) -> None:
    mask = uint32(masks[thread])
    place = offsets[thread // WARP_SIZE] + gp.coop.exclusive_sum(
        lang.this_warp(), lang.popcount(mask)
    )
    for n in lang.unroll(_ITEMS):
        if mask >> n & 1:
            numbers[place] = thread * _ITEMS + n
            place += 1
