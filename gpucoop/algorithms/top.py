"""`gp.algorithms.topk`: one provider or another finds the best k, and a sort orders them."""

from typing import Any

import gpucoop as gp
from gpucoop import coop, host
from gpucoop.algorithms.arguments import pair_of, shape_of, source_of
from gpucoop.algorithms.calls import Algorithm
from gpucoop.algorithms.radix_select import select_best
from gpucoop.algorithms.records import Records
from gpucoop.algorithms.results import results
from gpucoop.algorithms.sorting import INDICES, sort_records
from gpucoop.algorithms.sources import Integer
from gpucoop.algorithms.tiles import THREADS, index_dtype
from gpucoop.algorithms.tournament import Tree, best_by_tournament
from gpucoop.errors import require_flag
from gpucoop.ops.arguments import checked_integer, require

_LONGEST_TO_SORT = 2048


@Algorithm
def topk(
    x: Any,
    k: int,
    largest: gp.Const = True,
    *,
    map: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """The first `k` items of each row's stable sort, and their int64 indices.

    So ties go to the lowest index, and NaN comes last. A column's nulls come after that, with the
    index -1.

    Args:
        out: a pair, for the values and for the indices.
    """
    source, k = source_of(x, "x", map, takes_columns=True), checked_integer(k, "k", 0)
    require(k <= source.length, "k is at most the length of a row, ", source.length, "; got ", k)
    require_flag(largest, "largest")
    null_key = not largest if source.has_nulls else None
    records = Records(source, indices=index_dtype(source.length), null_key=null_key)
    shape, (out_values, out_indices) = (*shape_of(x)[:-1], k), pair_of(out)
    with (
        results(out_values, source.form, shape, x) as (values, rows),
        results(out_indices, INDICES, shape, x) as (indices, (numbers,)),
    ):
        flags = (gp.empty_like(numbers, gp.bool),) * records.has_nulls
        sort_records(_candidates(records, k, largest, provider), largest, (*flags, *rows, numbers))
        if flags:
            mark_nulls[gp.ceil_divide(k, THREADS), THREADS](flags[0][0], numbers[0], null_key)
    return values, indices


def _candidates(records: Records, k: Integer, largest: bool, provider: Any) -> Records:
    """The best k of each row, in their order there; or all items, for the sort to choose from."""
    is_short = not provider and host.guard(records.keys.length <= _LONGEST_TO_SORT)
    short, tree = "the rows are short" if is_short else None, Tree.of(records, k)
    too_large = None if tree else "the children of k nodes may not fit in a tile"
    refusals = {"tournament": short or too_large, "radix_select": short, "sort": None}
    name = host.choose_provider("algorithms.topk", provider, refusals)
    if name == "sort":
        return records
    if name == "tournament" and tree:
        return Records.of(best_by_tournament(records, k, tree, largest), records.width)
    return Records.of(select_best(records, k, largest), records.width)


@gp.kernel
def mark_nulls(flags: gp.Array, indices: gp.Array, null_key: gp.Const) -> None:
    place = coop.this_grid().rank()
    if place < len(flags) and flags[place] == null_key:
        indices[place] = -1
