"""Puts built chunks on a device, once. They stay there for as long as a column refers to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gpucoop.columns.batches import form_of, matrix_of
from gpucoop.columns.built import Chunk, Record, interned
from gpucoop.columns.indexes import LONGEST_ALWAYS_INDEXED, with_indexes
from gpucoop.columns.uploads import preparing, uploaded
from gpucoop.formats.alike import Numbers
from gpucoop.formats.stored import Buffer
from gpucoop.jit.routine import Routine
from gpucoop.locks import fork_safe_lock, holding_off_forks
from gpucoop.runtime.calls import Call
from gpucoop.runtime.device import Device
from gpucoop.runtime.views import ArrayView, layout_of
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES

_UPLOAD_BYTES = 64 * 2**20

_lock = fork_safe_lock()


def place(chunks: Iterable[Chunk], device: Device) -> None:
    """Gives each chunk a record for the device. If any is new, it waits for the device."""
    with holding_off_forks(), _lock:
        by_template: dict[tuple[int, bool], list[Chunk]] = defaultdict(list)
        for chunk in dict.fromkeys(chunks):
            if device not in chunk.records:
                by_template[id(chunk.template), chunk.length > LONGEST_ALWAYS_INDEXED].append(chunk)
        if by_template:
            device.synchronize()  # Any stream may be writing the arrays that are on the device.
        for alike in by_template.values():
            _place_alike(alike, device)


def _place_alike(chunks: Sequence[Chunk], device: Device) -> None:
    leaves = (leaf for chunk in chunks for leaf in chunk.leaves)
    buffers = list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Buffer)))
    views = [each.data for each in buffers if isinstance(each.data, ArrayView)]
    memory: list[Any] = [buffers]
    with preparing(device, views) as call:
        _copy([each for each in buffers if device not in each.copies], call)
        form = form_of(chunks[0].template, _entries(chunks, device))
        template, matrix = matrix_of(with_indexes(form, call, memory))
    template = interned(template)
    for chunk, entries in zip(chunks, matrix, strict=True):
        chunk.records[device] = Record(template, entries, memory)


def _entries(chunks: Sequence[Chunk], device: Device) -> Numbers:
    columns: list[Sequence[int]] = []
    for leaves in zip(*(chunk.leaves for chunk in chunks), strict=True):
        if isinstance(leaves[0], Buffer):
            columns.append([each.copies[device][0] for each in leaves])
            columns.append([each.shape[0] for each in leaves])
        else:
            columns.append([int(number) % 2**64 for number in leaves])
    return np.array(columns, np.uint64).T.view(np.int64)


def _copy(buffers: Sequence[Buffer], call: Call) -> None:
    """Small buffers travel together, and share an allocation."""
    bundle: list[Buffer] = []
    size = 0
    for buffer in buffers:
        if isinstance(buffer.data, ArrayView):
            _adopt(buffer, buffer.data, call)
        elif buffer.data.nbytes >= _UPLOAD_BYTES:
            _keep(buffer, uploaded(buffer.data, call), call)
        else:
            bundle.append(buffer)
            if (size := size + buffer.data.nbytes) >= _UPLOAD_BYTES:
                _upload_bundle(bundle, call)
                bundle, size = [], 0
    if bundle:
        _upload_bundle(bundle, call)


def _keep(buffer: Buffer, view: ArrayView, call: Call) -> None:
    buffer.copies[call.device] = view.pointer, view.owner


def _adopt(buffer: Buffer, view: ArrayView, call: Call) -> None:
    """An array that is on the device is used where it lies, if wide loads can read it."""
    is_usable = view.pointer % WIDEST_ACCESS_BYTES == 0 and view.strides == (1,)
    if not is_usable:
        view, given = call.allocate(view.shape, view.dtype), view
        _gather.run(call, _as_bytes(view), _as_bytes(given))
    _keep(buffer, view, call)


@Routine
def _gather(destination: Any, source: Any) -> None:
    destination.assign(source)


def _as_bytes(row: ArrayView) -> ArrayView:
    """The array with each element as a last axis of bytes, so that it needs no alignment."""
    shape, strides = (*row.shape, row.dtype.itemsize), (*row.layout.byte_strides, 1)
    return row.at(row.pointer, layout_of(np.uint8, shape, strides))


def _upload_bundle(buffers: Sequence[Buffer], call: Call) -> None:
    # Packed words are read a cache line at a time, so buffers that fill one start at one.
    offsets, size = [], 0
    arrays: list[Any] = [each.data for each in buffers]
    for array in arrays:
        alignment = LINE_BYTES if array.nbytes >= LINE_BYTES else WIDEST_ACCESS_BYTES
        offsets.append(size + -size % alignment)
        size = offsets[-1] + array.nbytes
    packed = np.zeros(size, np.uint8)
    for array, offset in zip(arrays, offsets, strict=True):
        packed[offset : offset + array.nbytes].view(array.dtype)[:] = array
    copy = uploaded(packed, call)
    for buffer, offset in zip(buffers, offsets, strict=True):
        buffer.copies[call.device] = copy.pointer + offset, copy.owner
