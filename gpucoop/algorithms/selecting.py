"""`gp.algorithms.select`: a tile packs what it keeps, and looks back for where that goes."""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.arguments import criterion_of, shape_of, source_of
from gpucoop.algorithms.calls import CountingAlgorithm
from gpucoop.algorithms.compaction import Compaction, for_compaction, mask_of
from gpucoop.algorithms.folds import SUM
from gpucoop.algorithms.lookback import OCCUPANCY, Totals, look_back, own_tile
from gpucoop.algorithms.results import results
from gpucoop.algorithms.sources import Item, Source
from gpucoop.algorithms.tiles import Tiling, index_dtype


@CountingAlgorithm
def select(
    x: Any,
    keep: Any,
    *,
    map: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """The items of each row that are kept, in order. A column's nulls never are.

    For one row it waits, and gives just those. For several, in a program, or with `out`, it gives
    arrays like `x` whose rows start with them, and then their counts.

    Args:
        keep: a mask of bools that has the shape of `x`, or a function of a mapped item.
    """
    source, shape = source_of(x, "x", map, takes_columns=True), shape_of(x)
    test = criterion_of(keep, shape)
    tiling = for_compaction(
        Tiling.chosen("select", provider, "look_back", source, source.form.dtypes)
    )
    counter = index_dtype(source.length)
    counts = gp.empty(shape[:-1], gp.int64)
    with results(out, source.form, shape, x, keep) as (result, rows):
        launch = select_tiles[tiling.launch_shape(source.rows * tiling.count(source.length))]
        totals = Totals.of(source, tiling, (counter,))
        launch(source, test, totals, rows, counts.reshape(-1), tiling, counter)
    return result, counts


@gp.kernel(occupancy=OCCUPANCY)
def select_tiles(
    source: Source,
    keep: Any,
    totals: Totals | None,
    out: tuple[gp.Array, ...],
    counts: gp.Array,
    tiling: gp.Const,
    counter: gp.Const,
) -> None:
    group = tiling.group()
    row, tile = own_tile(tiling, totals, source, keep if isinstance(keep, Source) else None)
    if row >= source.rows:
        return
    items, mask = _tested(source, keep, tiling, row, tile * tiling.size)
    own, kept = gp.int32(gp.math.popcount(mask)), coop.ThreadData(1)
    # Later tiles wait for this count, and this algorithm has it soonest.
    rank = coop.exclusive_sum(group, own, aggregate_output=kept, algorithm="warp_scans")
    before, tiles = counter(0), tiling.count(source.length)
    if totals is not None:
        (earlier,) = look_back(SUM, totals.nodes[row], tile, tiles, (counter(kept[0]),))
        before = earlier if tile else before
    Compaction.of(group, mask, tiling.items, before + rank).write(out, row, items)
    if tile == tiles - 1 and group.rank() == 0:
        counts[row] = before + kept[0]


@gp.func
def _tested(
    source: Source, keep: Any, tiling: Tiling, row: Any, start: Any
) -> tuple[list[Item], Any]:
    """The caller's items, and the mask of those that are kept."""
    items, present = source.load(tiling.group(), row, start, tiling.items)
    if not isinstance(keep, Source):
        pairs = zip(present, map(source.form.pack, items), strict=True)
        return items, mask_of([is_there and gp.bool(keep(item)) for is_there, item in pairs])
    flags, has_flag = keep.load(tiling.group(), row, start, tiling.items)
    mask = mask_of([flag for (flag,) in flags])
    if source.has_nulls or not isinstance(keep.arrays[0], gp.Array):
        mask &= mask_of(present) & mask_of(has_flag)
    return items, mask
