"""`gp.algorithms.select`: a tile packs what it keeps, and looks back for where that goes."""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.calls import (
    CountingAlgorithm,
    function_of,
    require_like,
    results,
    shape_of,
    source_of,
)
from gpucoop.algorithms.folds import SUM
from gpucoop.algorithms.lookback import Totals, look_back, own_tile
from gpucoop.algorithms.sources import Source, fields_of
from gpucoop.algorithms.tiles import Tiling, index_dtype
from gpucoop.builder.columns import ColumnArgument
from gpucoop.errors import InvalidTypeError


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
    if isinstance(keep, gp.Array | ColumnArgument):
        if keep.dtype is not gp.bool:
            raise InvalidTypeError(f"a mask is of bools; got {keep.dtype}")
        require_like("the mask", keep, shape)
        test: Any = source_of(keep, "keep", takes_columns=True)
    else:
        test = function_of(keep, "keep, unless it is a mask,")
    tiling = Tiling.chosen("select", provider, "look_back", source.length, source.form.dtypes)
    counter = index_dtype(source.length)
    counts = gp.empty(shape[:-1], gp.int64)
    with results(out, source.form, shape, x, keep) as (result, rows):
        launch = select_tiles[tiling.launch_shape(source.rows * tiling.count(source.length))]
        totals = Totals.of(source, tiling, (counter,))
        launch(source, test, totals, rows, counts.reshape(-1), tiling, counter)
    return result, counts


@gp.kernel
def select_tiles(
    source: Source,
    keep: Any,
    totals: Totals | None,
    out: tuple[gp.Array, ...],
    counts: gp.Array,
    tiling: gp.Const,
    counter: gp.Const,
) -> None:
    group, (row, tile) = tiling.group(), own_tile(source, tiling, totals)
    if row >= source.rows:
        return
    start, tiles = tile * tiling.size, tiling.count(source.length)
    items, flags = source.load(group, row, start, tiling.items)
    if isinstance(keep, Source):
        masks = zip(flags, *keep.load(group, row, start, tiling.items), strict=True)
        flags = [is_there & mask[0] & has_mask for is_there, mask, has_mask in masks]
    else:
        pairs = zip(flags, items, strict=True)
        flags = [is_there and gp.bool(keep(source.form.pack(item))) for is_there, item in pairs]
    kept, before = coop.ThreadData(1), 0
    ranks = coop.exclusive_sum(group, coop.ThreadData.of(flags), aggregate_output=kept)
    if totals is not None:
        (earlier,) = look_back(SUM, totals.nodes[row], tile, tiles, (counter(kept[0]),))
        before = int(earlier) if tile else 0
    for array, field in zip(out, fields_of(items), strict=True):
        packed = coop.exchange(group, field, "scatter_to_striped", ranks=ranks, valid_flags=flags)
        coop.store(
            group, array[row], packed, start=before, valid_items=kept[0], algorithm="striped"
        )
    if tile == tiles - 1 and group.rank() == 0:
        counts[row] = before + kept[0]
