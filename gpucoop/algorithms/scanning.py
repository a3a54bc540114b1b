"""`gp.algorithms.scan`: one read and one write."""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.arguments import operator_of, require_identity, shape_of, source_of
from gpucoop.algorithms.calls import Algorithm
from gpucoop.algorithms.folds import Operator, Segmented
from gpucoop.algorithms.lookback import OCCUPANCY, Totals, own_tile, scan_row
from gpucoop.algorithms.results import results
from gpucoop.algorithms.segments import Segments
from gpucoop.algorithms.sources import Source, choose, fields_of
from gpucoop.algorithms.tiles import Tiling
from gpucoop.errors import require_flag


@Algorithm
def scan(
    x: Any,
    op: gp.Const = "sum",
    exclusive: gp.Const = False,
    *,
    identity: Any = None,
    map: gp.Const = None,
    offsets: Any = None,
    dtype: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """For each item, the fold of its row or segment up to it, or before it if `exclusive`.

    The other arguments are as for `reduce`.
    """
    source, fold, form = operator_of(
        source_of(x, "x", map, takes_columns=True), op, identity, dtype
    )
    if require_flag(exclusive, "exclusive"):
        require_identity(fold, "an exclusive scan")
    segments = Segments.of(offsets, source.length)
    dtypes = (gp.int64,) * (segments is not None) + fold.form.dtypes
    tiling = Tiling.chosen("scan", provider, "look_back", source, dtypes)
    is_bad = segments and segments.is_bad
    with results(out, form, shape_of(x), x, offsets, is_bad=is_bad) as (result, rows):
        launch = scan_tiles[tiling.launch_shape(source.rows * tiling.count(source.length))]
        launch(source, fold, segments, Totals.of(source, tiling, dtypes), rows, tiling, exclusive)
    return result


@gp.kernel(occupancy=OCCUPANCY)
def scan_tiles(
    source: Source,
    fold: Operator,
    segments: Segments | None,
    totals: Totals | None,
    out: tuple[gp.Array, ...],
    tiling: gp.Const,
    exclusive: gp.Const,
) -> None:
    group, (row, tile) = tiling.group(), own_tile(tiling, totals, source)
    if row >= source.rows or not source.length:
        return
    start, place = tile * tiling.size, (row, tile)
    items = source.load(group, row, start, tiling.items, padding=fold.padding())[0]
    if segments is None:
        folds = scan_row(fold, tiling, totals, place, source.length, items, exclusive)
    else:
        heads = segments.heads_of(tiling, start)
        items = [(gp.int64(head), *item) for head, item in zip(heads, items, strict=True)]
        folds = scan_row(Segmented(fold), tiling, totals, place, source.length, items, exclusive)
        folds = [each[1:] for each in folds]
        if exclusive and fold.identity is not None:
            folds = [choose(head, fold.identity, x) for head, x in zip(heads, folds, strict=True)]
    for array, field in zip(out, fields_of(folds), strict=True):
        coop.store(group, array[row], field, start=start)
