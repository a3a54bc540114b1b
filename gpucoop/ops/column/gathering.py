"""Picks rows of a decoded column by their numbers, whatever their type."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

import gpucoop as gp
from gpucoop.builder.dtypes import int64, uint32, uint64
from gpucoop.builder.lazy import func, host, lang
from gpucoop.columns.threads import launch_over
from gpucoop.columns.uploads import require_room, uploaded
from gpucoop.encodings.sources import Plain
from gpucoop.formats.alike import Numbers
from gpucoop.formats.types import ColumnType
from gpucoop.jit.arguments import Const
from gpucoop.jit.routine import Routine
from gpucoop.ops.column.decoded import Decoded
from gpucoop.rounding import ceil_divide
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView, layout_of
from gpucoop.target import WIDEST_ACCESS_BYTES


class Totals:
    """How many bytes or elements a column decodes to. Only its first decode waits for that."""

    def __init__(self) -> None:
        self._own: int | None = None
        self.of_fields: dict[str, Totals] = defaultdict(Totals)

    def end_of(self, offsets: ArrayView, call: Call) -> int:
        if self._own is None:
            (last,) = call.read(offsets.sliced(0, offsets.shape[0] - 1, 1))
            require_room(call.device, int(last) % 2**64, "its strings or lists")
            self._own = int(last)
        return self._own


class Picks(NamedTuple):
    """Number `n` stands for the `repeat` rows from `n * repeat` on; a null one for empty rows."""

    numbers: ArrayView
    valid: ArrayView | None = None
    repeat: int = 1


def taken(call: Call, source: Decoded, picks: Picks, totals: Totals, valid: Any = None) -> Decoded:
    """The picked rows, with this validity if one is given."""
    type_, length = source.type, picks.numbers.shape[0] * picks.repeat
    require_room(
        call.device, length * type_.words * getattr(type_.dtype, "itemsize", 0), "its values"
    )
    if valid is None and source.validity is not None:
        valid = _pick.run(call, source.validity, *picks)
    if type_.is_flat:
        words = _reshaped(source.values, len(source) * type_.words)
        values = _pick.run(call, words, *picks._replace(repeat=picks.repeat * type_.words))
        return Decoded(_reshaped(values, length, *source.values.shape[1:]), valid, type_)
    if type_.kind == "struct":
        parts = source.fields.items()
        fields = {name: taken(call, each, picks, totals.of_fields[name]) for name, each in parts}
        return Decoded(None, valid, type_, None, fields, length)
    if type_.size is not None:
        picks = picks._replace(repeat=picks.repeat * type_.size)
        return fixed_lists(type_, length, taken(call, source.elements, picks, totals), valid)
    starts, sizes = _pick_ranges.run(call, source.offsets, *picks)
    offsets = offsets_of.run(call, sizes)
    if type_.is_text:
        data = _spread.run(call, offsets, starts, source.values, totals.end_of(offsets, call))
        return Decoded(data, valid, type_, offsets, {}, length)
    return lists(type_, offsets, ranges_of(call, source.elements, starts, offsets, totals), valid)


def ranges_of(
    call: Call, elements: Decoded, starts: ArrayView, offsets: ArrayView, totals: Totals
) -> Decoded:
    """The elements from each start on, as many as the offsets say."""
    numbers = numbers_in_ranges(call, starts, offsets, totals.end_of(offsets, call))
    return taken(call, elements, Picks(numbers), totals.of_fields[""])


def numbers_in_ranges(call: Call, starts: ArrayView, offsets: ArrayView, total: int) -> ArrayView:
    """It counts up from each start, as far as the offsets say. `total` is the last of those."""
    require_room(call.device, 8 * total, "its lists")
    numbers: ArrayView = _spread.run(call, offsets, starts, None, total)
    return numbers


def read_at(call: Call, source: ArrayView, places: Numbers) -> Numbers:
    """Some items of an array, on the host. It waits for the device."""
    return call.read(_pick.run(call, source, *Picks(uploaded(places.view(np.uint64), call))))


def lists(type_: ColumnType, offsets: ArrayView, elements: Decoded, valid: Any) -> Decoded:
    return Decoded(
        None, valid, type_, offsets, {type_.fields[0][0]: elements}, offsets.shape[0] - 1
    )


def fixed_lists(type_: ColumnType, length: int, elements: Decoded, valid: Any) -> Decoded:
    values = type_.dtype and _reshaped(
        elements.values, length, type_.size, *elements.values.shape[1:]
    )
    return Decoded(values, valid, type_, None, {type_.fields[0][0]: elements}, length)


def _reshaped(array: ArrayView, *shape: Any) -> ArrayView:
    return array if array.shape == shape else array.at(array.pointer, layout_of(array.dtype, shape))


@Routine
def offsets_of(sizes: Any) -> Any:
    """The sum of the sizes before each. The last of them is only there to get the total."""
    return gp.algorithms.scan(sizes, exclusive=True, dtype=int64)


@Routine
def _pick(source: Any, numbers: Any, valid: Any, repeat: Const) -> Any:
    out = host.empty(numbers.shape[0] * repeat, source.dtype)
    launch_over(out.shape[0], pick_items, source, Picks(numbers, valid, repeat), out)
    return out


@func
def pick_items(row: Any, source: Any, picks: Any, out: Any) -> None:
    number, is_there = _picked(picks, row, source.shape[0])
    out[row] = source[number] if is_there else out.dtype(0)


@func
def _picked(picks: Any, row: Any, count: Any) -> tuple[Any, Any]:
    """The row of the source, and whether that is one of so many."""
    pick, place = divmod(row, max(picks.repeat, 1))
    number = picks.numbers[pick] * picks.repeat + uint64(place)
    return int64(number), number < uint64(count) and (picks.valid is None or picks.valid[pick])


@Routine
def _pick_ranges(offsets: Any, numbers: Any, valid: Any, repeat: Const) -> Any:
    length = numbers.shape[0] * repeat
    starts, sizes = host.empty(length, uint64), host.empty(length + 1, uint32)
    launch_over(length, pick_ranges, offsets, Picks(numbers, valid, repeat), starts, sizes)
    return starts, sizes


@func
def pick_ranges(row: Any, offsets: Any, picks: Any, starts: Any, sizes: Any) -> None:
    number, is_there = _picked(picks, row, offsets.shape[0] - 1)
    start, stop = (offsets[number], offsets[number + 1]) if is_there else (int64(0), int64(0))
    starts[row], sizes[row] = start, stop - start


@Routine
def _spread(offsets: Any, starts: Any, source: Any, total: int) -> Any:
    """Each row's items of the source from its start on; or without one, the numbers of those."""
    out = host.empty(total, uint64 if source is None else source.dtype)
    items = WIDEST_ACCESS_BYTES // out.dtype.itemsize
    launch_over(ceil_divide(total, items), spread_ranges, offsets, starts, source, out, items)
    return out


@func
def spread_ranges(
    vector: Any, offsets: Any, starts: Any, source: Any, out: Any, items: int
) -> None:
    """A thread fills a vector of the result, so long and short rows load the device alike."""
    first, found = vector * items, []
    row = Plain(int64, offsets[: starts.shape[0]]).search(None, first + 1)[0] - 1
    end, shift = offsets[row + 1], int64(starts[row]) - offsets[row]
    for position in [lang.minimum(first + n, out.shape[0] - 1) for n in lang.unroll(items)]:
        if position >= end:
            row = _row_with(offsets, row, position)
            end, shift = offsets[row + 1], int64(starts[row]) - offsets[row]
        number = position + shift
        found.append(
            number if source is None else source[lang.clamp(number, 0, source.shape[0] - 1)]
        )
    if first + items <= out.shape[0]:
        out.store(first, [out.dtype(each) for each in found])
    else:
        for n, item in enumerate(found):
            if first + n < out.shape[0]:
                out[first + n] = item


@func
def _row_with(offsets: Any, row: Any, position: Any) -> Any:
    """It is mostly the next row, but any number of empty ones may come first, so steps double."""
    step, last = int64(1), offsets.shape[0] - 2
    while row < last and offsets[row + 1] <= position:
        further = lang.minimum(row + step, last)
        row, step = (further, 2 * step) if offsets[further] <= position else (row, step // 2)
    return row
