"""`gp.algorithms.reduce`: groups fold pieces of a row, and then one group folds their totals."""

from typing import Any

import gpucoop as gp
from gpucoop import coop
from gpucoop.algorithms.arguments import operator_of, require_identity, shape_of, source_of
from gpucoop.algorithms.calls import Algorithm
from gpucoop.algorithms.folds import Operator, Segmented, valid_items
from gpucoop.algorithms.lookback import Totals, own_tile, scan_row
from gpucoop.algorithms.results import results
from gpucoop.algorithms.segments import Segments
from gpucoop.algorithms.sources import Source, fields_of, write
from gpucoop.algorithms.tiles import Tiling
from gpucoop.ops.arguments import require

_MOST_PIECES = 4096
"""Of one row. It is no multiple of the processors, so that every GPU gives the same bits."""


@Algorithm
def reduce(
    x: Any,
    op: gp.Const = "sum",
    *,
    identity: Any = None,
    map: gp.Const = None,
    offsets: Any = None,
    dtype: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """The fold of each row, or of each of its segments, with the same bits on every run.

    Args:
        x: an array, a column, or a tuple of them.
        op: an operator that `coop.reduce` takes, or an associative function of two items.
        identity: the item that such a function ignores. Only some calls need it.
        map: a function that each item goes through first.
        offsets: a 1-d array of where each segment starts, and of where the last one ends.
        dtype: the type that items are folded in. A sum of integers has 64 bits by default.
        out: the array, or the tuple of them, to write to.
        provider: forces one way to do it; `gp.explain` names them.
    """
    source, fold, form = operator_of(
        source_of(x, "x", map, takes_columns=True), op, identity, dtype
    )
    shape = shape_of(x)[:-1]
    if (segments := Segments.of(offsets, source.length)) is None:
        has_result = fold.identity is not None or (source.length > 0) | (source.rows == 0)
        require(has_result, "for empty rows, give identity=: a value that the function ignores")
        with results(out, form, shape, x) as (result, arrays):
            _reduce_rows(source, fold, arrays, provider)
        return result
    require_identity(fold, "segments, which may be empty")
    shape = *shape, segments.count
    with results(out, form, shape, x, offsets, is_bad=segments.is_bad) as (result, arrays):
        _reduce_segments(source, fold, segments, arrays, provider)
    return result


def _reduce_rows(source: Source, fold: Operator, out: tuple[gp.Array, ...], provider: Any) -> None:
    tiling = Tiling.chosen("reduce", provider, "pieces", source, fold.form.dtypes)
    if not tiling.holds_a_row:
        tiles = tiling.count(source.length)
        share = gp.ceil_divide(tiles, _MOST_PIECES)
        pieces = gp.ceil_divide(tiles, share)
        totals = tuple(gp.empty((source.rows, pieces), dtype) for dtype in fold.form.dtypes)
        fold_pieces[tiling.launch_shape(source.rows * pieces)](
            source, fold, totals, pieces, share, tiling
        )
        source, tiling = Source.of(totals), Tiling.of(pieces, fold.form.dtypes)
    fold_pieces[tiling.launch_shape(source.rows)](
        source, fold, out, 1, tiling.count(source.length), tiling
    )


@gp.kernel
def fold_pieces(
    source: Source,
    fold: Operator,
    out: tuple[gp.Array, ...],
    pieces: int,
    share: int,
    tiling: gp.Const,
) -> None:
    """Each group folds `share` tiles, and the totals fill `out` in order."""
    group, number = tiling.group(), tiling.number()
    row, piece = (number, 0) if tiling.holds_a_row else divmod(number, pieces)
    if row >= source.rows:
        return
    is_striped = fold.name is not None and source.is_best_striped  # Those operators commute.
    first, total = piece * share * tiling.size, fold.form.zeros()
    for start in range(first, min(first + share * tiling.size, max(source.length, 1)), tiling.size):
        items = source.load(group, row, start, tiling.items, is_striped, padding=fold.padding())[0]
        valid = valid_items(fold, group, tiling.items, source.length - start)
        options: dict[str, Any] = {"valid_items": valid, "dtype": fold.form.dtypes}
        own = coop.reduce(group, fields_of(items), fold.binary_op, broadcast=False, **options)
        total = fold.combine(total, own) if start > first and group.rank() == 0 else own
    if group.rank() == 0:
        write(out, divmod(number, out[0].shape[1]), total)


def _reduce_segments(
    source: Source, fold: Operator, segments: Segments, out: tuple[gp.Array, ...], provider: Any
) -> None:
    dtypes = (gp.int64, *fold.form.dtypes)
    tiling = Tiling.chosen("reduce", provider, "look_back", source, dtypes)
    for array, number in zip(out, fold.identity or (), strict=True):
        array[:] = number
    launch = fold_segments[tiling.launch_shape(source.rows * tiling.count(source.length))]
    launch(source, fold, segments, Totals.of(source, tiling, dtypes), out, tiling)


@gp.kernel
def fold_segments(
    source: Source,
    fold: Operator,
    segments: Segments,
    totals: Totals | None,
    out: tuple[gp.Array, ...],
    tiling: gp.Const,
) -> None:
    """A segmented scan, of which only the last item of each segment is written."""
    group, (row, tile) = tiling.group(), own_tile(tiling, totals, source)
    if row >= source.rows or segments.is_bad[0]:
        return
    start = tile * tiling.size
    items = source.load(group, row, start, tiling.items, padding=fold.padding())[0]
    heads = segments.heads_of(tiling, start)
    items = [(gp.int64(head), *item) for head, item in zip(heads, items, strict=True)]
    folds = scan_row(Segmented(fold), tiling, totals, (row, tile), source.length, items)
    for place, total in zip(tiling.places(start), folds, strict=True):
        if place < source.length and segments.heads[place + 1]:
            write(out, (row, segments.holding(place)), total[1:])
