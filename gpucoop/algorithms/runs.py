"""`gp.algorithms.reduce_by_key` and `unique`: a segmented scan that also counts its segments."""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.calls import (
    CountingAlgorithm,
    constant_source,
    operator_of,
    pair_of,
    require_like,
    results,
    shape_of,
    source_of,
)
from gpucoop.algorithms.folds import Operator, Segmented
from gpucoop.algorithms.lookback import Totals, own_tile, scan_row
from gpucoop.algorithms.sorting import sort
from gpucoop.algorithms.sources import Item, Source, fields_of, write
from gpucoop.algorithms.tiles import Tiling, index_dtype
from gpucoop.builder.values import is_number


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
    if is_number(values):
        given = constant_source(values, map)
    else:
        given = source_of(values, "values", map)
        require_like("values", values, shape)
    given, fold, form = operator_of(given, op, None, dtype)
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
    dtypes = (index_dtype(keys.length), *(fold.form.dtypes if fold else ()))
    tiling = Tiling.chosen(call, provider, "look_back", keys.length, dtypes)
    counts = gp.zeros(keys.rows, gp.int64)
    launch = fold_runs[tiling.launch_shape(keys.rows * tiling.count(keys.length))]
    launch(keys, values, fold, Totals.of(keys, tiling, dtypes), *out, counts, tiling, dtypes[0])
    return counts


@gp.kernel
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
    group, (row, tile), length = tiling.group(), own_tile(keys, tiling, totals), keys.length
    if row >= keys.rows or not length:
        return
    start = tile * tiling.size
    own, _ = keys.load(group, row, start, tiling.items)
    heads, tails = coop.discontinuity(
        group,
        fields_of(own),
        mode="heads_and_tails",
        flag_op=_differ,
        tile_predecessor_item=keys.item(row, max(start - 1, 0)),
        tile_successor_item=keys.item(row, min(start + tiling.size, length - 1)),
    )
    places = tiling.places(start)
    items: list[Item] = [
        (counter(head or place == 0),) for head, place in zip(heads, places, strict=True)
    ]
    if values is not None and fold is not None:
        numbers = fold.without_nulls(*values.load(group, row, start, tiling.items, length=length))
        items = [(*item, *number) for item, number in zip(items, numbers, strict=True)]
    folds = scan_row(Segmented(fold), tiling, totals, (row, tile), length, items)
    for n in gp.unroll(tiling.items):
        run = folds[n][0] - 1
        if places[n] < length and items[n][0]:
            write(out_keys, (row, run), own[n])
        if (places[n] < length - 1 and tails[n]) or places[n] == length - 1:
            write(out_totals, (row, run), folds[n][1:])
        if places[n] == length - 1:
            counts[row] = run + 1


@gp.func
def _differ(first: Item, second: Item) -> Any:
    return any(coop.sort_key(a) != coop.sort_key(b) for a, b in zip(first, second, strict=True))
