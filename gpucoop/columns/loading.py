"""Loads chunks: while threads read later windows, an earlier one is uploaded and parsed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import call as invoke
from typing import Any, NamedTuple

import numpy as np

from gpucoop.columns import windows
from gpucoop.columns.batches import Batch, by_template, form_of, matrix_of
from gpucoop.columns.built import Built
from gpucoop.columns.indexes import LONGEST_ALWAYS_INDEXED, with_indexes
from gpucoop.columns.moving import moved
from gpucoop.columns.placement import place
from gpucoop.columns.segments import Flat, Loaded
from gpucoop.columns.sources import Placement, Read
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.formats import forms
from gpucoop.formats.alike import Numbers, Octets, with_equal
from gpucoop.formats.arrays import read_arrays
from gpucoop.formats.blobs import Buffers
from gpucoop.formats.forms import Form
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayView

_FEWEST_PINNED_BYTES = 2**18
_ROW, _SEGMENT = 0, 1
"""What a record starts with while it is loaded."""


def load(reads: Iterable[Read], placement: Placement) -> None:
    for _ in loading([reads], placement):
        pass


def loading(requests: Sequence[Iterable[Read]], placement: Placement) -> Iterator[None]:
    """Yields each time that the next request has been loaded."""
    listed, seen = [list(each) for each in requests], dict[Flat, Numbers]()
    missing = [list(_missing(each, placement, seen)) for each in listed]
    pieces = _pieces(list(chain(*missing)), placement.device)
    for given, reads in zip(listed, missing, strict=True):
        if placement.device:
            built = [read for read in given if isinstance(read.source, Built)]
            place((each.chunks[n] for each, own in built for n in own.tolist()), placement.device)
        for source, numbers in reads:
            source.missing(numbers, placement, _loaded(len(numbers), pieces, placement.device))
        yield


def _missing(reads: list[Read], placement: Placement, seen: dict[Flat, Numbers]) -> Iterator[Read]:
    """The segments that are not there, and that no earlier read has."""
    for source, numbers in reads:
        if isinstance(source, Flat):
            numbers = source.missing(numbers, placement)
            if source in seen:
                numbers = np.setdiff1d(numbers, seen[source])
            if len(numbers):
                seen[source] = np.append(seen.get(source, numbers[:0]), numbers)
                yield Read(source, numbers)


class _Arrived(NamedTuple):
    piece: windows.Piece
    data: Octets
    copy: ArrayView | None
    """That of the whole window, which may still be on its way to the device."""


def _pieces(reads: Sequence[Read], device: Device | None) -> Iterator[_Arrived]:
    for window in windows.windows_for(reads, partial(_memory_for_a_window, device)):
        window.wait()
        copy = None
        if device:
            with device.call([], None, keeping=()) as call:
                copy = uploaded(window.data, call)
        yield from (_Arrived(piece, window.data, copy) for piece in window.pieces)


def _memory_for_a_window(device: Device | None, size: int) -> Octets:
    if device is None or size < _FEWEST_PINNED_BYTES:
        return np.empty(size, np.uint8)
    with device.call([], None, keeping=()) as call:
        return call.allocate((size,), np.uint8, on_host=True).as_numpy()


def _loaded(count: int, pieces: Iterator[_Arrived], device: Device | None) -> Loaded:
    """Takes the pieces of the next read, which has so many segments."""
    loaded, found = Loaded(), list[tuple[Form, Numbers]]()
    while count:
        count -= len((arrived := next(pieces)).piece.numbers)
        groups, made = _parsed(arrived, loaded)
        if device is None or arrived.copy is None:
            found += groups.items()
            loaded.memory += [arrived.data, *made]
            continue
        with device.call([], None, keeping=()) as call:
            regions = [(each.ctypes.data, uploaded(each, call)) for each in made if each.size]
            placed, memory = moved(
                groups, [(arrived.data.ctypes.data, arrived.copy), *regions], call
            )
        found += placed
        loaded.memory.append(memory)
    _finish(loaded, by_template(found), device)
    return loaded


def _parsed(arrived: _Arrived, loaded: Loaded) -> tuple[dict[Form, Numbers], list[Any]]:
    """The records of each template, and the arrays that they point to besides the window."""
    _, source, numbers, starts = arrived.piece
    arrays = Buffers(arrived.data, starts, source.segments.sizes[numbers])
    groups = list(
        read_arrays(arrays, source.segments.encodings, source.type, source.lengths[numbers])
    )
    list(windows.threads().map(invoke, [job for each in groups for job in each.blobs.expansions]))
    loaded.expanded.update(*(each.blobs.expanded for each in groups))
    matrices = (
        matrix_of(form, source.rows[numbers[own]] + start, numbers[own])
        for own, _, chunks in groups
        for form, start in chunks
    )
    return by_template(matrices), [array for each in groups for array in each.blobs.made]


def _finish(loaded: Loaded, groups: dict[Form, Numbers], device: Device | None) -> None:
    for template, records in groups.items():
        is_long = forms.length_of(form_of(template, records)) > LONGEST_ALWAYS_INDEXED
        for own in (records[each] for each in with_equal(is_long)):
            loaded.batches.append((Batch(form_of(template, own), own[:, _ROW]), own[:, _SEGMENT]))
    if device:
        with preparing(device, loaded.memory) as call:
            loaded.batches = [
                (Batch(with_indexes(form, call, loaded.memory), rows), numbers)
                for (form, rows), numbers in loaded.batches
            ]
