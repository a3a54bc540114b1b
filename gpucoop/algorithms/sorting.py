"""`gp.algorithms.sort` and `argsort`. One group merges a short row; `onesweep.py` has the rest."""

from typing import Any

import gpucoop as gp
from gpucoop import coop, host
from gpucoop.algorithms.arguments import pair_of, require_like, shape_of, source_of
from gpucoop.algorithms.calls import Algorithm
from gpucoop.algorithms.onesweep import radix_sort
from gpucoop.algorithms.records import Records
from gpucoop.algorithms.results import results
from gpucoop.algorithms.segments import Segments
from gpucoop.algorithms.sources import Form, Source, fields_of
from gpucoop.algorithms.tiles import THREADS, Tiling, index_dtype
from gpucoop.errors import require_flag

INDICES = Form(None, (gp.int64,))


@Algorithm
def sort(
    keys: Any,
    values: Any = None,
    descending: gp.Const = False,
    *,
    map: gp.Const = None,
    offsets: Any = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """The keys of each row or segment in order, or those and their values.

    Equal keys keep their order, and NaN comes last in either direction.

    Args:
        keys: an array, or a tuple of them, of which the first that differs decides.
        values: an array or a tuple of them, of the keys' shape.
        map: a function that each key goes through first.
        offsets: a 1-d array of where each segment starts, and of where the last one ends.
        out: what to write to, in the form of the result. It may be the arguments themselves.
    """
    source, shape = source_of(keys, "keys", map), shape_of(keys)
    segments = Segments.of(offsets, source.length)
    read, is_bad = (keys, values, offsets), segments and segments.is_bad
    if values is None:
        with results(out, source.form, shape, read, is_bad=is_bad) as (result, rows):
            sort_records(Records(source), descending, rows, segments, provider)
        return result
    carried, (out_keys, out_values) = source_of(values, "values"), pair_of(out)
    require_like("values", values, shape)
    with (
        results(out_keys, source.form, shape, read, is_bad=is_bad) as (ordered, rows),
        results(out_values, carried.form, shape, read, is_bad=is_bad) as (moved, others),
    ):
        sort_records(Records(source, carried), descending, rows + others, segments, provider)
    return ordered, moved


@Algorithm
def argsort(
    keys: Any,
    descending: gp.Const = False,
    *,
    map: gp.Const = None,
    offsets: Any = None,
    out: Any = None,
    stream: Any = None,
    provider: gp.Const = None,
) -> Any:
    """For each place of the sorted row, the int64 index in that row of its key. See `sort`."""
    source = source_of(keys, "keys", map)
    segments = Segments.of(offsets, source.length)
    is_bad = segments and segments.is_bad
    records = Records(source, indices=index_dtype(source.length))
    with results(out, INDICES, shape_of(keys), keys, offsets, is_bad=is_bad) as (result, rows):
        sort_records(
            records, descending, (None,) * records.width + rows, segments, provider, "argsort"
        )
    return result


def sort_records(
    records: Records,
    descending: bool,
    out: tuple[Any, ...],
    segments: Segments | None = None,
    provider: Any = None,
    call: str = "sort",
) -> None:
    """Write each field to its array of `out`, as far as that is long. None drops the field."""
    require_flag(descending, "descending")
    if segments is not None:
        records, out = records._replace(segments=_numbers_of(segments, descending)), (None, *out)
    tiling = Tiling.chosen(call, provider, "onesweep", records.keys, records.dtypes)
    if tiling.holds_a_row:
        sort_rows[tiling.launch_shape(records.keys.rows)](records, out, tiling, descending)
    else:
        radix_sort(records, out, descending)


@gp.kernel
def sort_rows(
    records: Records, out: tuple[Any, ...], tiling: gp.Const, descending: gp.Const
) -> None:
    group, row, width = tiling.group(), tiling.number(), records.width
    if row >= records.keys.rows:
        return
    fields = fields_of(records.load(group, row, 0, tiling.items)[0])
    options = {"descending": descending, "valid_items": records.keys.length}
    if len(fields) == width:
        fields = coop.merge_sort_keys(group, fields, **options)
    else:
        fields = sum(coop.merge_sort_pairs(group, fields[:width], fields[width:], **options), ())
    for array, field in zip(out, fields, strict=True):
        if array is not None:
            coop.store(group, array[row], field, start=0)


def _numbers_of(segments: Segments, descending: bool) -> Source:
    """A key for each item that keeps the segments in their order, of as few bytes as will do."""
    bound = host.size_class(segments.count, [2**8, 2**16, 2**32])
    dtype = {2**8: gp.uint8, 2**16: gp.uint16, 2**32: gp.uint32}.get(bound or 0, gp.uint64)
    numbers = gp.empty((1, segments.heads.shape[0] - 1), dtype)
    number_segments[gp.ceil_divide(numbers.size, THREADS), THREADS](segments, numbers, descending)
    return Source.of([numbers])


@gp.kernel
def number_segments(segments: Segments, numbers: gp.Array, descending: gp.Const) -> None:
    place = coop.this_grid().rank()
    if place < numbers.size:
        numbers[0, place] = ~segments.holding(place) if descending else segments.holding(place)
