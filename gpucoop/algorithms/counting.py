"""`gp.algorithms.histogram`: blocks count in shared memory, and add that to the result."""

from typing import Any

import gpucoop as gp
from gpucoop import atomic, coop, host
from gpucoop.algorithms.arguments import shape_of, source_of, typed_ends
from gpucoop.algorithms.calls import Algorithm
from gpucoop.algorithms.results import results
from gpucoop.algorithms.sources import Form, Integer, Source
from gpucoop.algorithms.tiles import THREADS, Tiling
from gpucoop.errors import InvalidTypeError
from gpucoop.ops.arguments import checked_integer, require

_SHARED_BINS = [256, 1024, 4096, 8192]
_MOST_BINS = 2**31 - 2


@Algorithm
def histogram(
    x: Any,
    bins: int,
    range: Any = None,
    *,
    map: gp.Const = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """How many items of each row fall into each bin, as int64. Other items are not counted.

    Args:
        bins: how many bins there are.
        range: where the first of these equal bins starts and the last one ends, which is included
            as in NumPy. Without it, items are integers that number their bins.
    """
    source = source_of(x, "x", map, takes_columns=True)
    bins = checked_integer(bins, "bins", 1, _MOST_BINS)
    if len(source.form.dtypes) > 1:
        raise InvalidTypeError("a histogram counts numbers; give a map= that makes one of a tuple")
    edges = _edges(source.form.dtypes[0], bins, range)
    tiling, shared = _plan(source, bins, provider)
    pieces = tiling.pieces(source)
    with results(out, Form(None, (gp.int64,)), (*shape_of(x)[:-1], bins), x) as (result, (counts,)):
        counts[:] = 0
        count_items[tiling.launch_shape(source.rows * pieces)](
            source, edges, counts, pieces, tiling, shared
        )
    return result


def _plan(source: Source, bins: Integer, provider: Any) -> tuple[Tiling, int | None]:
    """The tiling, and how many counters a block has in shared memory."""
    tiling = Tiling.of(source.length, source.form.dtypes)
    shared = host.size_class(bins, _SHARED_BINS)
    why = None if shared else f"there may be more than {_SHARED_BINS[-1]} bins"
    if tiling.holds_a_row and provider is None:
        why = "the rows are short"
    name = host.choose_provider("algorithms.histogram", provider, {"shared": why, "global": None})
    return (Tiling.largest(source.form.dtypes), shared) if name == "shared" else (tiling, None)


def _edges(dtype: Any, bins: Integer, ends: Any) -> gp.Array | None:
    if ends is None:
        if dtype.is_float:
            raise InvalidTypeError(f"without range=, items are the numbers of bins; got {dtype}")
        return None
    typed = typed_ends(ends)
    low, high = map(_float_for(typed), ends)
    edge = _float_for([dtype, *typed])
    is_right = (edge(low) < edge(high)) & gp.math.isfinite(edge(high) - edge(low))
    require(is_right, f"range is finite and ascends, as {edge}; got ", (low, high))
    edges = gp.empty(bins + 1, edge)
    space_evenly[gp.ceil_divide(bins + 1, THREADS), THREADS](edges, low, high)
    return edges


def _float_for(dtypes: list[gp.DType]) -> gp.DType:
    """The float that NumPy promotes these types to, but at least float32."""
    are_narrow = all(each.bits < 32 or each is gp.float32 for each in dtypes)
    return gp.float32 if are_narrow and any(each.is_float for each in dtypes) else gp.float64


@gp.kernel
def space_evenly(edges: gp.Array, low: gp.Value, high: gp.Value) -> None:
    """The edges of `numpy.linspace`, bit for bit. So the product is rounded before the sum."""
    place, bins = coop.this_grid().rank(), len(edges) - 1
    if place <= bins:
        real, bits = low.dtype, gp.uint64 if low.dtype is gp.float64 else gp.uint32
        distance = (real(place) * ((high - low) / real(bins))).view(bits).view(real)
        edges[place] = high if place == bins else distance + low


@gp.kernel
def count_items(
    source: Source,
    edges: gp.Array | None,
    counts: gp.Array,
    pieces: int,
    tiling: gp.Const,
    shared: gp.Const,
) -> None:
    group, bins = tiling.group(), gp.int32(counts.shape[1])
    row, piece = divmod(tiling.number(), pieces)
    if row >= source.rows:
        return
    local = counts[row] if shared is None else gp.shared_array(shared, gp.int32)
    if shared is not None:
        for number in range(group.rank(), bins, group.count()):
            local[number] = 0
        group.sync()
    for start in range(piece * tiling.size, source.length, pieces * tiling.size):
        tile = source.load(group, row, start, tiling.items, source.is_best_striped)
        for (item,), is_there in zip(*tile, strict=True):
            number = _bin_of(item, edges)
            if is_there and 0 <= number < bins:
                atomic.add(local, number, 1)
    if shared is not None:
        group.sync()
        for number in range(group.rank(), bins, group.count()):
            if local[number]:
                atomic.add(counts, (row, number), local[number])


@gp.func
def _bin_of(item: gp.Value, edges: gp.Array | None) -> Any:
    """The bin of an item, or -1. The edges settle what rounding has left in doubt."""
    if edges is None:
        return gp.int32(item) if item.dtype is gp.bool else item
    last, value = gp.int32(len(edges) - 2), edges.dtype(item)
    low, high = edges[0], edges[last + 1]
    if not low <= value <= high:
        return gp.int32(-1)
    number = min(max(gp.int32((value - low) * (edges.dtype(last + 1) / (high - low))), 0), last)
    while value < edges[number]:
        number -= 1
    while number < last and value >= edges[number + 1]:
        number += 1
    return number
