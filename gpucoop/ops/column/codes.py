"""Strings as numbers: each one's place among some sorted strings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import int32, int64, uint8, uint32, uint64
from gpucoop.builder.lazy import func, host, lang
from gpucoop.columns.batches import Batch
from gpucoop.columns.ranges import Ranges
from gpucoop.columns.rows import Rows, Whole, in_batches
from gpucoop.columns.sharing import Values, numbers_and_values
from gpucoop.columns.sources import Placement, Read, Source
from gpucoop.columns.threads import launch_over
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.encodings.base import Column, Slice
from gpucoop.encodings.lookups import Dictionary, Take
from gpucoop.encodings.sources import Plain, Sequence
from gpucoop.encodings.text import VarBin
from gpucoop.errors import InvalidValueError
from gpucoop.formats import forms
from gpucoop.formats.stored import Arrays, Buffer
from gpucoop.formats.types import ColumnType, SortedStrings
from gpucoop.jit.arguments import Const
from gpucoop.jit.routine import Routine
from gpucoop.ops.column import gathering
from gpucoop.ops.column.decoded import Decoded, strings_in
from gpucoop.ops.column.plans import Job
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device

MOST_STRINGS = 2**24
"""The most distinct strings of a column that can have codes."""
_FEW = 2**14
"""So many values go to the host as they are. Of more, the device first drops the repeats."""
_FNV_START, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


def codes_of(rows: Rows, device: Device) -> Rows:
    """Each string's number among all that the whole column stores."""
    strings = strings_of(rows.whole.origin or rows.whole, device)
    return _coded(rows, ColumnType(dtypes.int32, "codes", strings=strings), strings, False)


def ranks_of(rows: Rows, strings: SortedStrings) -> Rows:
    """Twice the number of the given strings below each, plus one if it is among them."""
    return _coded(rows, ColumnType(dtypes.int32), strings, True)


def _coded(rows: Rows, type_: ColumnType, strings: SortedStrings, has_gaps: bool) -> Rows:
    source = _Coded(rows.whole.source(), rows.type, strings, has_gaps)
    coded = Rows.of(type_, source, rows.whole.length, rows.whole.borrowed)
    return rows._replace(whole=coded.whole)


def values_of(codes: ColumnType, type_: ColumnType) -> Rows:
    """The strings that some codes stand for, as a column of a type."""
    strings: Any = codes.strings

    offsets = Plain(uint64, Buffer(strings.offsets, uint64))
    text = VarBin(uint32, offsets, Buffer(np.frombuffer(strings.data, np.uint8), uint8))
    return Rows.built(type_, [forms.Strings(forms.all_present(len(strings.items)), text)])


class _Coded(Source):
    is_computed = True

    def __init__(
        self, source: Source, type_: ColumnType, strings: SortedStrings, has_gaps: bool
    ) -> None:
        self._source, self._type, self._strings, self._has_gaps = source, type_, strings, has_gaps

    def reads(self, ranges: Ranges) -> Iterator[Read]:
        return self._source.reads(ranges)

    def batches(self, ranges: Ranges, placement: Placement) -> Iterable[Batch]:
        assert placement.device
        numbers, shared = numbers_and_values(list(self._source.batches(ranges, placement)))
        with preparing(placement.device) as call:
            values = _decoded(shared, self._type, call)
            arrays = self._strings.offsets, np.frombuffer(self._strings.data, np.uint8)
            known = tuple(uploaded(each, call) for each in arrays)
            codes = _rank.run(call, (values.offsets, values.values), known, self._has_gaps)
            placement.memory.append(codes)
        table = Plain(uint32, Arrays(codes.pointer, codes.shape[0], uint32))
        return [
            Batch(_looked_up(tree, Slice(uint32, table, firsts, np.maximum(counts, 1))), rows)
            for (tree, rows), firsts, counts in zip(
                numbers, shared.firsts, shared.counts, strict=True
            )
        ]


def _decoded(values: Values, type_: ColumnType, call: Call) -> Decoded:
    return Job(type_, values.batches, values.length, call, None).plan().run(call)


def _looked_up(numbers: Column, codes: Column) -> Column:
    """A dictionary looks its own codes up in the table, where it can, and spares a step."""
    numbers = numbers.sliced(0, numbers.num_rows)
    if not isinstance(numbers, Dictionary):
        return Take(codes.dtype, numbers, codes)
    is_plain = isinstance(numbers.values, Sequence)
    values = codes if is_plain else Take(codes.dtype, numbers.values, codes)
    return replace(numbers, dtype=codes.dtype, values=values)


def strings_of(whole: Whole, device: Device) -> SortedStrings:
    """It reads only the dictionaries, where the column has those, and any else bit by bit."""
    if whole.strings is None:
        found: set[bytes] = set()
        for source, ranges in whole.source().values(Ranges.of(0, whole.length)):
            rows = Rows.of(whole.type(), source, 0)._replace(ranges=ranges)
            for part in in_batches([rows], rows.length):
                found.update(_distinct(rows.within(part).afresh(), device))
                _require_few(len(found))
        whole.strings = SortedStrings(found, whole.type().kind).interned()
    strings: SortedStrings = whole.strings
    return strings


def _require_few(count: int) -> None:
    if count > MOST_STRINGS:
        raise InvalidValueError(
            f"codes are for up to {MOST_STRINGS:,} distinct strings; got at least {count:,}. "
            "Decode the column, and work on its offsets and bytes"
        )


def _distinct(rows: Rows, device: Device) -> Iterable[bytes]:
    batches, _memory = rows.batches(device)
    _, shared = numbers_and_values(batches)
    with preparing(device) as call:
        values = _decoded(shared, rows.type, call)
        if len(values) > _FEW:
            numbers = _firsts.run(call, (values.offsets, values.values), values.validity)
            _require_few(numbers.shape[0])
            values = gathering.taken(call, values, gathering.Picks(numbers), gathering.Totals())
        strings = strings_in(call.read(values.offsets), call.read(values.values))
        return strings if values.validity is None else compress(strings, call.read(values.validity))


def _string(strings: tuple[Any, Any], number: Any) -> tuple[Any, Any, Any]:
    """The array that a string lies in, its start and its size."""
    offsets, data = strings
    return data, offsets[number], offsets[number + 1] - offsets[number]


@func
def _order(first: tuple[Any, Any, Any], second: tuple[Any, Any, Any]) -> Any:
    """Negative, zero or positive, as the first string is before, like or after the second."""
    (data, start, size), (other, other_start, other_size) = first, second
    for n in range(lang.minimum(size, other_size)):
        if data[start + n] != other[other_start + n]:
            return int64(data[start + n]) - int64(other[other_start + n])
    return size - other_size


@Routine
def _rank(strings: Any, known: Any, has_gaps: Const) -> Any:
    """The result has one entry more, so that a chunk of nulls alone can look something up."""
    codes = host.zeros(strings[0].shape[0], uint32)
    launch_over(codes.shape[0] - 1, rank_strings, strings, known, codes, has_gaps)
    return codes


@func
def rank_strings(row: Any, strings: Any, known: Any, codes: Any, has_gaps: bool) -> None:
    low, high, is_known = int32(0), int32(known[0].shape[0] - 1), dtypes.bool(False)
    while low < high:
        middle = (low + high) // 2
        order = _order(_string(known, middle), _string(strings, row))
        low, high = (middle + 1, high) if order < 0 else (low, middle)
        is_known |= order == 0
    codes[row] = 2 * low + int32(is_known) if has_gaps else low


@Routine
def _firsts(strings: Any, valid: Any) -> Any:
    """The number of one string of each kind, in any order."""
    length = strings[0].shape[0] - 1
    slots, count = host.zeros(2 * length, int64), host.zeros((), int64)
    launch_over(
        length, find_distinct, strings, valid, slots, numbers := host.empty(length, uint64), count
    )
    return numbers[: count[()]]


@func
def find_distinct(row: Any, strings: Any, valid: Any, slots: Any, numbers: Any, count: Any) -> None:
    """A slot of the hash table holds one more than the number of the string that has taken it."""
    if valid is not None and not valid[row]:
        return
    data, start, size = own = _string(strings, row)
    digest = uint64(_FNV_START)
    for n in range(size):
        digest = (digest ^ uint64(data[start + n])) * uint64(_FNV_PRIME)
    slot = int64(digest >> 1) % slots.shape[0]
    while True:
        holder = lang.atomic.compare_exchange(slots, slot, 0, row + 1)
        if holder == 0:
            numbers[lang.atomic.add(count, (), 1)] = row
        if holder == 0 or _order(own, _string(strings, holder - 1)) == 0:
            return
        slot = (slot + 1) % slots.shape[0]
