"""The operands of a `codec.dispatch` for some chunks, on a device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.dtypes import DType
from gpucoop.columns.batches import Batch, by_template, matrix_of, merged
from gpucoop.columns.built import interned
from gpucoop.columns.launches import launch_of, worth_staging
from gpucoop.columns.uploads import require_room, uploaded
from gpucoop.encodings.base import Column, Slice
from gpucoop.encodings.fastlanes import BLOCK_ROWS
from gpucoop.encodings.lookups import Dictionary
from gpucoop.encodings.sources import Constant, plain_column
from gpucoop.formats.alike import Numbers, starts_of
from gpucoop.formats.stored import Arrays
from gpucoop.runtime.calls import Call
from gpucoop.runtime.views import ArrayView
from gpucoop.trees import MOST_ROWS, STOP, TREE

_ENTRIES_FOR_A_CHUNK = 8
"""The most directory entries for a chunk. With so many, most need no search."""
_MOST_EXACT_ENTRIES_FOR_A_CHUNK = 1024


class Tables(NamedTuple):
    records: ArrayView
    directory: ArrayView
    shift: int


class Trees(NamedTuple):
    """What a kernel is compiled for."""

    templates: tuple[Column, ...]
    """They are in an order that does not depend on the chunks', so that slices share kernels."""
    is_aligned: bool


def tables_for(
    batches: Sequence[Batch], dtype: DType, call: Call, memory: list[Any]
) -> tuple[Trees, Tables]:
    """The memory of decoded dictionaries is added to the list."""
    plain = [Batch(_with_plain_dictionaries(t, call, memory), rows) for t, rows in merged(batches)]
    shift = _aligning_shift(plain) if plain else None
    matrices = (
        matrix_of(tree if shift is None else _unsliced(tree), rows, rows + tree.num_rows, 0)
        for tree, rows in plain or [_empty(dtype)]
    )
    found = by_template(matrices)
    templates = tuple(sorted(map(interned, found), key=repr))
    table = _in_one_table([found[template] for template in templates])
    trees, (directory, shift) = (
        Trees(templates, shift is not None),
        _directory(table[:, STOP], shift),
    )
    return trees, Tables(uploaded(table, call), uploaded(directory, call), shift)


def _aligning_shift(batches: Sequence[Batch]) -> int | None:
    """Where chunks start at their first rows and at multiples of a block, tiles need no search.

    Vortex's writer cuts columns so. Gives a shift for a directory that is exact, if there is one.
    """
    nodes = (node for each in batches for node in each.form.aligned())
    if any(isinstance(node, Slice) and (node.patches or node.start.any()) for node in nodes):
        return None
    rows = np.concatenate([each.rows for each in batches])
    length = sum(int(each.lengths.sum()) for each in batches)
    bits = int(np.bitwise_or.reduce(rows)) | 2 * MOST_ROWS
    step = bits & -bits
    is_small = length // step <= _MOST_EXACT_ENTRIES_FOR_A_CHUNK * len(rows)
    return step.bit_length() - 1 if step >= BLOCK_ROWS and is_small else None


def _unsliced(tree: Column) -> Column:
    changes: dict[str, Any] = {name: _unsliced(each) for name, each in tree.inputs().items()}
    return changes["source"] if isinstance(tree, Slice) else tree.changed(changes)


def _empty(dtype: DType) -> Batch:
    zero = np.zeros(1, np.int64)
    return Batch(Constant(dtype, zero, zero), zero)


def _in_one_table(records: list[Numbers]) -> Numbers:
    """The records in the order of their rows, padded to an even width for wide loads."""
    width = max(each.shape[1] for each in records)
    table = np.concatenate(
        [np.pad(each, [(0, 0), (0, width + width % 2 - each.shape[1])]) for each in records]
    )
    table[:, TREE] = np.repeat(np.arange(len(records)), list(map(len, records)))
    return table[np.argsort(table[:, STOP])]


def _directory(stops: Numbers, shift: int | None) -> tuple[Any, int]:
    length = int(stops[-1])
    shift = shift or (length // (_ENTRIES_FOR_A_CHUNK * len(stops))).bit_length()
    rows = np.arange((length >> shift) + 2) << shift
    return np.minimum(np.searchsorted(stops, rows, "right"), len(stops) - 1).astype(np.int32), shift


def _with_plain_dictionaries(batch: Column, call: Call, memory: list[Any]) -> Column:
    """The batch with its dictionaries decoded, as a user's blocks do not stay in one chunk."""
    inputs = batch.inputs().items()
    changes: dict[str, Any] = {
        name: _with_plain_dictionaries(child, call, memory) for name, child in inputs
    }
    is_costly = isinstance(batch, Dictionary) and batch.values.is_encoded
    if is_costly and (parts := worth_staging(batch.values, int(batch.num_rows.sum()))):  # type: ignore[attr-defined]
        changes["values"] = _decoded(*parts, call, memory)
    return batch.changed(changes)


def _decoded(parts: Column, which: Numbers, call: Call, memory: list[Any]) -> Column:
    lengths = parts.num_rows
    starts, total = starts_of(lengths), int(lengths.sum())
    kinds = [parts.dtype, dtypes.bool][: 1 + parts.has_nulls]
    require_room(call.device, total * parts.dtype.itemsize, "its dictionaries")
    memory += (results := [call.allocate((total,), each) for each in kinds])
    launch = launch_of(Batch(parts.sliced(0, lengths), starts), total, call, None)
    launch.decode(call, results[0], results[1] if len(results) > 1 else None, None)
    pairs = zip(results, kinds, strict=True)
    values, *flags = (Arrays(view.pointer, total, kind) for view, kind in pairs)
    valid = flags[0] if flags else None
    return plain_column(values, valid).sliced(starts[which], lengths[which])
