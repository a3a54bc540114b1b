"""A copy between the host and the device, a bounded chunk at a time.

The processor only packs bits. Casts, broadcasts and changes of order are the device's work.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from gpucoop.builder import host
from gpucoop.builder.arrays import Array
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects import types
from gpucoop.providers.copy.base import Copy, CopyProvider
from gpucoop.providers.copy.normal_form import emit_copy
from gpucoop.rounding import ceil_divide
from gpucoop.target import STAGING_BYTES

Chunk = tuple[slice, ...]


class Staged(CopyProvider):
    name = "staged"
    host_sides = (1,)

    def copy(self, copy: Copy) -> None:
        uploads = not types.is_on_host(copy.destination.type)
        on_host: Any = copy.source if uploads else copy.destination
        # Along an axis that the source repeats, one slice is sent for all.
        moves = [not uploads or axis.source != 0 for axis in copy.known_axes]
        shape = [n if moving else 1 for n, moving in zip(on_host.shape, moves, strict=True)]
        steps = _chunk_shape(shape, STAGING_BYTES // on_host.dtype.itemsize)
        capacity = [math.prod(steps)]
        on_device = host.allocate(capacity, on_host.dtype)
        pinned = None if copy.traits.packed else host.allocate(capacity, on_host.dtype, types.HOST)

        def copy_chunk(chunk: Chunk) -> None:
            whole = tuple(part if m else slice(None) for part, m in zip(chunk, moves, strict=True))
            sent = tuple(part if m else 0 for part, m in zip(chunk, moves, strict=True))
            if uploads:
                _upload(copy.destination[whole], _part(on_host, sent), on_device, pinned, moves)
            else:
                source = copy.source if isinstance(copy.source, Value) else copy.source[whole]
                _download(on_host[whole], source, on_device, pinned)

        _each_chunk(shape, steps, copy_chunk)


def _part(array: Array, key: tuple[slice | int, ...]) -> Array:
    """Indexes an array, and gives a view even where the key leaves no axis."""
    part: Array = (
        array[key] if any(isinstance(each, slice) for each in key) else host.view(array, [])
    )
    return part


@func
def _chunk_shape(shape: Sequence[Integer], capacity: Integer) -> list[Integer]:
    """A chunk's shape: whole inner axes and part of the next, so that packed data stays packed."""
    steps: list[Integer] = []
    for extent in reversed(shape):
        steps.insert(0, min(extent, capacity))
        capacity //= steps[0]
    return steps


@func
def _each_chunk(
    shape: Sequence[Integer], steps: Sequence[Integer], visit: Callable[[Chunk], None]
) -> None:
    counts = [ceil_divide(extent, step) for extent, step in zip(shape, steps, strict=True)]
    for number in range(math.prod(counts)):
        chunk: Chunk = ()
        for count, step in zip(counts[::-1], steps[::-1], strict=True):
            number, index = divmod(number, count)
            chunk = (slice(index * step, (index + 1) * step), *chunk)
        visit(chunk)


def _upload(
    destination: Array, source: Array, on_device: Array, pinned: Array | None, moves: list[bool]
) -> None:
    if pinned is not None:
        host.pack(host.view(pinned, source.shape), source)
    host.memcpy(*(host.view(each, [source.size]) for each in (on_device, _either(pinned, source))))
    shape = [n if moving else 1 for n, moving in zip(destination.shape, moves, strict=True)]
    emit_copy(destination, host.view(on_device, shape))


def _download(
    destination: Array, source: Array | Value, on_device: Array, pinned: Array | None
) -> None:
    emit_copy(host.view(on_device, destination.shape), source)
    sides = _either(pinned, destination), on_device
    host.memcpy(*(host.view(each, [destination.size]) for each in sides))
    if pinned is not None:
        host.pack(destination, host.view(pinned, destination.shape))


def _either(pinned: Array | None, packed: Array) -> Array:
    return packed if pinned is None else pinned
