"""`gp.algorithms.searchsorted`: a binary search in each thread."""

from typing import Any

import gpucoop as gp
from gpucoop import coop, host
from gpucoop.algorithms.arguments import shape_of, source_of
from gpucoop.algorithms.calls import Algorithm
from gpucoop.algorithms.results import results
from gpucoop.algorithms.sorting import INDICES
from gpucoop.algorithms.sources import Item, Source
from gpucoop.algorithms.tiles import THREADS
from gpucoop.errors import InvalidTypeError, require_choice
from gpucoop.ops.arguments import require, same_shape


@Algorithm
def searchsorted(
    sorted: Any,
    x: Any,
    side: gp.Const = "left",
    *,
    map: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """For each item, the int64 index at which it would go into an ascending row.

    Args:
        sorted: one row for all items, or a row for each row of `x`.
        side: whether an item goes to the "left" of those equal to it, or to their "right".
        map: a function that each item of `x` goes through first.
    """
    require_choice("side", side, ("left", "right"))
    host.choose_provider("algorithms.searchsorted", provider, {"binary_search": None})
    keys, items, shape = source_of(sorted, "sorted"), source_of(x, "x", map), shape_of(x)
    if len(keys.form.dtypes) != len(items.form.dtypes):
        raise InvalidTypeError(f"an item has the {len(keys.form.dtypes)} fields of a sorted key")
    if leading := shape_of(sorted)[:-1]:
        rule = "sorted is 1-d, or has the leading axes of x, ", shape[:-1], "; got ", leading
        require(same_shape(leading, shape[:-1]), *rule)
    with results(out, INDICES, shape, sorted, x) as (result, (places,)):
        search[gp.ceil_divide(places.size, THREADS), THREADS](keys, items, places, side)
    return result


@gp.kernel
def search(keys: Source, items: Source, out: gp.Array, side: gp.Const) -> None:
    if coop.this_grid().rank() >= out.size:
        return
    row, place = divmod(coop.this_grid().rank(), items.length)
    item, low, high = items.item(row, place), 0, keys.length
    while low < high:
        middle = (low + high) // 2
        key = keys.item(min(row, keys.rows - 1), middle)
        is_later = _is_less(key, item) if side == "left" else not _is_less(item, key)
        low, high = (middle + 1, high) if is_later else (low, middle)
    out[row, place] = low


@gp.func
def _is_less(first: Item, second: Item) -> Any:
    """The order of a sort, for numbers that may differ in type."""
    a, b = first[0], second[0]
    if a < b or (a == a and b != b):
        return True
    return len(first) > 1 and (a == b or (a != a and b != b)) and _is_less(first[1:], second[1:])
