"""`gp.algorithms.reduce_by_key` and `unique`: a segmented scan that also counts its segments."""

from functools import reduce
from itertools import accumulate
from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.arguments import operator_of, pair_of, shape_of, source_of, values_of
from gpucoop.algorithms.calls import CountingAlgorithm
from gpucoop.algorithms.compaction import Compaction, flags_of, for_compaction, mask_of
from gpucoop.algorithms.folds import Operator, Segmented, scan_within
from gpucoop.algorithms.lookback import OCCUPANCY, Totals, look_back, own_tile
from gpucoop.algorithms.results import results
from gpucoop.algorithms.sorting import sort
from gpucoop.algorithms.sources import Item, Source, fields_of, write
from gpucoop.algorithms.tiles import Tiling, bytes_of, index_dtype


@CountingAlgorithm
def reduce_by_key(
    keys: Any,
    values: Any,
    op: gp.Const = "sum",
    *,
    map: gp.Const = None,
    dtype: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """The key of each run of equal keys, and the fold of its values. All NaNs are equal.

    The results are cut to the number of runs, or padded and followed by it, as those of `select`.

    Args:
        values: an array or a tuple of them, or a number for all items: 1 counts each run's keys.
        map: a function that each value goes through first.
        out: a pair, for the keys and for the totals.
    """
    source, shape = source_of(keys, "keys"), shape_of(keys)
    given, fold, form = operator_of(values_of(values, map, shape), op, None, dtype)
    read, (out_keys, out_totals) = (keys, values), pair_of(out)
    with (
        results(out_keys, source.form, shape, read) as (firsts, first_rows),
        results(out_totals, form, shape, read) as (totals, total_rows),
    ):
        counts = _fold_runs("reduce_by_key", provider, source, given, fold, first_rows, total_rows)
    return firsts, totals, counts.reshape(shape[:-1])


@CountingAlgorithm
def unique(
    x: Any, *, map: gp.Const = None, out: Any = None, stream: Any = None, provider: gp.Const = None
) -> Any:
    """The distinct items of each row in ascending order, given as by `select`. All NaNs are one."""
    source, shape = source_of(sort(x, map=map), "x"), shape_of(x)
    with results(out, source.form, shape) as (result, rows):
        counts = _fold_runs("unique", provider, source, None, None, rows, ())
    return result, counts.reshape(shape[:-1])


def _fold_runs(
    call: str,
    provider: Any,
    keys: Source,
    values: Source | None,
    fold: Operator | None,
    *out: tuple[gp.Array, ...],
) -> gp.Array:
    totals = fold.form.dtypes if fold else ()
    is_loaded = values is not None and isinstance(values.arrays[0], gp.Array)
    held = keys.form.dtypes + totals if is_loaded else max(keys.form.dtypes, totals, key=bytes_of)
    tiling = for_compaction(Tiling.chosen(call, provider, "look_back", keys, held))
    dtypes = index_dtype(keys.length + tiling.size), *totals
    counts = gp.zeros(keys.rows, gp.int64)
    launch = fold_runs[tiling.launch_shape(keys.rows * tiling.count(keys.length))]
    launch(keys, values, fold, Totals.of(keys, tiling, dtypes), *out, counts, tiling, dtypes[0])
    return counts


@gp.kernel(occupancy=OCCUPANCY)
def fold_runs(
    keys: Source,
    values: Source | None,
    fold: Operator | None,
    totals: Totals | None,
    out_keys: tuple[gp.Array, ...],
    out_totals: tuple[gp.Array, ...],
    counts: gp.Array,
    tiling: gp.Const,
    counter: gp.Const,
) -> None:
    """Each head gives the key of its run, and the total of the run before it."""
    group, length = tiling.group(), keys.length
    row, tile = own_tile(tiling, totals, keys, values)
    if row >= keys.rows or not length:
        return
    start, tiles, runs = tile * tiling.size, tiling.count(length), Segmented(fold)
    own, heads = _heads(keys, tiling, row, start)
    items: list[Item] = [(counter(head),) for head in flags_of(heads, tiling.items)]
    if values is not None and fold is not None:
        numbers, _ = values.load(group, row, start, tiling.items, length=length)
        items = [(*item, *number) for item, number in zip(items, numbers, strict=True)]
    own_total = counter(gp.math.popcount(heads)), *reduce(runs.combine, items)[1:]
    before, total = _fold_before(runs, tiling, own_total)
    if totals is not None:
        earlier = look_back(runs, totals.nodes[row], tile, tiles, total)
        if tile:
            before = runs.combine(earlier, before) if group.rank() else earlier
    compaction = Compaction.of(group, heads, tiling.items, before[0])
    compaction.write(out_keys, row, own)
    *folds, last = accumulate(items, runs.combine, initial=before)
    if fold is not None:
        compaction.write(out_totals, row, [each[1:] for each in folds], is_early=True)
    if tile == tiles - 1 and group.rank() == group.count() - 1:
        end = before[0] + own_total[0]
        counts[row] = end - (start + tiling.size - length)  # Each absent item was a head.
        if start + tiling.size == length:  # No head has followed the last run.
            write(out_totals, (row, end - 1), last[1:])


def _fold_before(runs: Segmented, tiling: Tiling, own: Item) -> tuple[Item, Item]:
    """The fold of the earlier threads, of which the first gets only the count, and that of all."""
    group, has_identity = tiling.group(), runs.inner is None or runs.identity is not None
    (before,), total = scan_within(runs, group, [own], tiling.size, is_exclusive=has_identity)
    if not has_identity:
        heads = before[0] - own[0]
        before = heads, *coop.shuffle(group, before[1:], distance=-1)
    return before, total


@gp.func
def _heads(keys: Source, tiling: Tiling, row: Any, start: Any) -> tuple[list[Item], gp.Value]:
    """The caller's keys, and the mask of those that start a run. Past the row's end, all do."""
    group, previous = tiling.group(), keys.item(row, max(start - 1, 0))
    own, _ = keys.load(group, row, start, tiling.items)
    heads = coop.discontinuity(
        group, fields_of(own), flag_op=_differ, tile_predecessor_item=previous
    )
    left = gp.uint32(max(tiling.valid(keys.length, start) - group.rank() * tiling.items, 0))
    absent = ((gp.uint32(1) << tiling.items) - 1) >> left << left
    return own, mask_of(list(heads)) | absent | gp.uint32(start == 0 and group.rank() == 0)


@gp.func
def _differ(first: Item, second: Item) -> Any:
    return any(coop.sort_key(a) != coop.sort_key(b) for a, b in zip(first, second, strict=True))
