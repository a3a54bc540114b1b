"""Loads chunks: while threads read later windows, an earlier one is uploaded and parsed."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from operator import call as invoke
from typing import Any, NamedTuple

import numpy as np

from gpucoop.columns import windows
from gpucoop.columns.batches import Batch, by_template, form_of, matrix_of, selected
from gpucoop.columns.built import Built
from gpucoop.columns.indexes import LONGEST_ALWAYS_INDEXED, with_indexes
from gpucoop.columns.moving import moved
from gpucoop.columns.placement import place
from gpucoop.columns.segments import Flat, Loaded
from gpucoop.columns.sources import Read
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.formats.alike import Numbers, Octets, with_equal
from gpucoop.formats.arrays import read_arrays
from gpucoop.formats.blobs import Buffers
from gpucoop.formats.forms import Form
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayView

_FEWEST_PINNED_BYTES = 2**18
_ROW, _SEGMENT = 0, 1
"""What a record starts with while it is loaded."""


def load(reads: Iterable[Read], kept: set[Any], device: Device | None) -> None:
    next(loading([(list(reads), kept)], device))


def loading(
    requests: Sequence[tuple[list[Read], set[Any]]], device: Device | None
) -> Iterator[None]:
    """Yields each time that the next reads have been loaded, and the set with them keeps them."""
    seen: dict[Flat, Numbers] = {}
    missing = [list(_missing(reads, device, kept, seen)) for reads, kept in requests]
    loader = _Loader(list(chain(*missing)), device)
    for (given, kept), reads in zip(requests, missing, strict=True):
        if device and (built := [read for read in given if isinstance(read.source, Built)]):
            place([each.chunks[n] for each, own in built for n in own.tolist()], device)
        for source, numbers in reads:
            source.add(loader.next_read(len(numbers)), numbers, device, kept)
        yield


def _missing(
    reads: list[Read], device: Device | None, kept: set[Any], seen: dict[Flat, Numbers]
) -> Iterator[Read]:
    """The segments that are not there, and that no earlier read has."""
    for source, numbers in reads:
        if isinstance(source, Flat):
            numbers = source.keep_loaded(numbers, device, kept)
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


class _Loader:
    def __init__(self, reads: Sequence[Read], device: Device | None) -> None:
        self._device = device
        self._call: Call | None = None
        """The latest that was opened. Windows outlast it, since reads share them."""

        self._windows = windows.windows_for(reads, self._allocate)
        self._arrived: deque[_Arrived] = deque()

    def next_read(self, count: int) -> Loaded:
        """Load the next read, which has so many segments."""
        loaded, found = Loaded(), list[tuple[Form, Numbers]]()
        with preparing(self._device) if self._device else nullcontext() as call:
            self._call = call

            while count:
                # To let go of a window waits for the stream, so that comes before the next upload.
                self._receive()
                count -= len(self._arrived[0].piece.numbers)
                found += self._placed(self._arrived.popleft(), loaded)
            for batch, numbers in _batches(found):
                if call:
                    batch = Batch(with_indexes(batch.form, call, loaded.memory), batch.rows)
                loaded.batches.append((batch, numbers))
        return loaded

    def _allocate(self, size: int) -> Octets:
        if self._call is None or size < _FEWEST_PINNED_BYTES:
            return np.empty(size, np.uint8)
        return self._call.allocate((size,), np.uint8, on_host=True).as_numpy()

    def _receive(self) -> None:
        if not self._arrived:
            (window := next(self._windows)).wait()
            copy = uploaded(window.data, self._call) if self._call else None
            self._arrived.extend(_Arrived(piece, window.data, copy) for piece in window.pieces)

    def _placed(self, arrived: _Arrived, loaded: Loaded) -> Iterable[tuple[Form, Numbers]]:
        groups, made = _parsed(arrived, loaded)
        if self._call is None or arrived.copy is None:
            loaded.memory += [arrived.data, *made]
            return groups.items()
        regions = [(each.ctypes.data, uploaded(each, self._call)) for each in made if each.size]
        regions.append((arrived.data.ctypes.data, arrived.copy))
        placed, memory = moved(groups, regions, self._call)
        loaded.memory.append(memory)
        return placed


def _parsed(arrived: _Arrived, loaded: Loaded) -> tuple[dict[Form, Numbers], list[Any]]:
    """The records of each template, and the arrays that they point to besides the window."""
    source, numbers, starts = arrived.piece
    arrays = Buffers.within(arrived.data, starts, source.segments.sizes[numbers])
    groups = list(
        read_arrays(arrays, source.segments.encodings, source.type, source.lengths[numbers])
    )
    if jobs := [job for each in groups for job in each.blobs.expansions]:
        list(windows.threads().map(invoke, jobs))
    loaded.expanded.update(*(each.blobs.expanded for each in groups))
    matrices = (
        matrix_of(form, source.rows[numbers[own]] + start, numbers[own])
        for own, _, chunks in groups
        for form, start in chunks
    )
    return by_template(matrices), [array for each in groups for array in each.blobs.made]


def _batches(found: Iterable[tuple[Form, Numbers]]) -> Iterator[tuple[Batch, Numbers]]:
    """With each, the segment of each chunk. Very long chunks may get no index, so they go apart."""
    for template, records in by_template(found).items():
        whole = Batch(form_of(template, records), records[:, _ROW])
        for own in (parts := with_equal(whole.lengths > LONGEST_ALWAYS_INDEXED)):
            form = whole.form if len(parts) == 1 else selected(whole.form, own)
            yield Batch(form, whole.rows[own]), records[own, _SEGMENT]
