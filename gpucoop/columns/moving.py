"""Moves the buffers of chunks to where kernels can read them with wide loads.

A file aligns a buffer only to its items, so its bytes are uploaded as they lie and moved on the
device. On the way, 64-bit words of values that fit in 32 bits are dealt out as 32-bit ones, which
a kernel unpacks with half of the loads and registers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucoop.builder.dtypes import uint8, uint32, uint64
from gpucoop.builder.lazy import func, lang
from gpucoop.columns.threads import launch_over
from gpucoop.columns.uploads import uploaded
from gpucoop.encodings.base import Column
from gpucoop.encodings.fastlanes import Unpack
from gpucoop.encodings.mappings import Widen
from gpucoop.encodings.nodes import Field
from gpucoop.encodings.sources import Plain
from gpucoop.formats import forms
from gpucoop.formats.alike import Numbers, starts_of
from gpucoop.formats.forms import Form
from gpucoop.jit.routine import Routine
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES

_WIDTHS = 64
"""A power of two above the widths of narrowed words."""


def moved(
    groups: dict[Form, Numbers], regions: Sequence[tuple[int, ArrayView]], call: Call
) -> tuple[list[tuple[Form, Numbers]], ArrayView]:
    """The templates and records with their arrays in new memory; and that memory.

    A region is an address on the host, and the copy on the device of the bytes from there on.
    """
    results, addresses, keys, sizes = [], [], [], []
    for stored, records in groups.items():
        template, widths = _narrowed(stored, records)
        results.append((template, records))
        for field in _arrays_in(template):
            addresses.append(own := records[:, field.position])
            keys.append(own * _WIDTHS + widths.get(field.position, 0))
            sizes.append(records[:, field.position + 1] * field.dtype.itemsize)
    if not addresses:
        return results, call.allocate((0,), np.uint8)
    table, which = _moves(np.concatenate(keys), np.concatenate(sizes), regions)
    memory = call.allocate((int(table[-1, 0]),), np.uint8)
    _move.run(call, uploaded(table, call), memory)
    new = memory.pointer + table[which, 0]
    for column in addresses:
        column[:], new = new[: len(column)], new[len(column) :]
    return results, memory


def _arrays_in(template: Form) -> list[Field]:
    nodes = (node for tree in forms.trees_of(template) for node in tree.walk())
    return [field for node in nodes for name in node.arrays if (field := getattr(node, name))]


def _narrowed(template: Form, records: Numbers) -> tuple[Form, dict[int, Numbers]]:
    """Also gives the widths of the arrays that are to be narrowed, by their positions."""
    widths = {}

    def narrow(node: Column) -> Column:
        if not isinstance(node, Unpack) or node.dtype is not uint64:
            return node
        if (width := records[:, node.width.position]).max() > uint32.bits:
            return node
        widths[node.words.position] = width
        records[:, node.words.position + 1] *= 2
        part = Unpack(uint32, node.words._replace(dtype=uint32), node.width, node.length)
        return Widen(uint64, part, unsigned=True, patches=node.patches)

    return forms.map_trees(lambda tree: tree.rewritten(narrow), template), widths


def _moves(
    keys: Numbers, sizes: Numbers, regions: Sequence[tuple[int, ArrayView]]
) -> tuple[Numbers, Numbers]:
    """A row for each distinct array and one for the end, and the row of each array that is given.

    A row has the new place, the old address on the device, the size and the width.
    """
    keys, which = np.unique(keys, return_inverse=True)
    table = np.zeros((len(keys) + 1, 4), np.int64)
    np.maximum.at(table[:, 2], which, sizes)
    addresses, table[:-1, 3] = np.divmod(keys, _WIDTHS)
    starts, copies = np.array(sorted((start, copy.pointer) for start, copy in regions)).T
    table[:-1, 1] = addresses + (copies - starts)[starts.searchsorted(addresses, "right") - 1]
    # Packed words are read a cache line at a time.
    table[:, 0] = starts_of(table[:, 2] + -table[:, 2] % LINE_BYTES)
    return table, which


@Routine
def _move(table: Any, memory: Any) -> None:
    launch_over(memory.shape[0] // WIDEST_ACCESS_BYTES, move_buffers, table, memory)


@func
def move_buffers(vector: Any, table: Any, memory: Any) -> None:
    """A thread fills 16 bytes."""
    row = Plain(table.dtype, table[:, 0]).search(None, vector * WIDEST_ACCESS_BYTES + 1)[0] - 1
    start, address, size, width = table[row].load(0, 4)
    first, step, skew = vector * WIDEST_ACCESS_BYTES - start, 4, address % WIDEST_ACCESS_BYTES
    if first < size:
        if width:
            first, step = _before_narrowing(first, uint32(width)), 8
        source = lang.array_at(address - skew, skew + size, uint8)
        places = [first + n // 4 * step + n % 4 for n in lang.unroll(WIDEST_ACCESS_BYTES)]
        own = [source[skew + lang.minimum(place, size - 1)] for place in places]
        memory.store(vector * WIDEST_ACCESS_BYTES, own)


def _before_narrowing(place: Any, width: Any) -> Any:
    """A 64-bit lane's first 32 values are those of a 32-bit lane, and the rest of that 16 on."""
    line, lane = uint32(place // LINE_BYTES), uint32(place % LINE_BYTES) // 4
    half = lane // 16 * width + line % width
    wide_line = line - line % width + half // 2
    return lang.cast(wide_line, place.dtype) * LINE_BYTES + (lane % 16 * 8 + half % 2 * 4)
