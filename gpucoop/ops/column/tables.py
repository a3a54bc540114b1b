"""The operands of a `codec.dispatch` for some spans, on a device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder import dtypes
from gpucoop.builder.codec import trees
from gpucoop.builder.codec.trees import Column, length_of
from gpucoop.builder.dtypes import DType
from gpucoop.dialects.codec.chunks import STOP, TREE
from gpucoop.jit.library import Runner
from gpucoop.ops.column.batches import Arrays, Numbers, matrix_of, starts_of
from gpucoop.ops.column.launches import batches_of, launch_of, worth_staging
from gpucoop.ops.column.placement import uploaded
from gpucoop.ops.column.plans import require_room, with_tables_uploaded
from gpucoop.ops.column.sources import Span, interned
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView

_ENTRIES_FOR_A_CHUNK = 8
"""Of the directory, at most. Then most entries lie within one chunk, and need no search."""


class Tables(NamedTuple):
    records: ArrayView
    directory: ArrayView
    shift: int


def tables_for(
    spans: Sequence[Span], dtype: DType, runner: Runner, memory: list[Any]
) -> tuple[tuple[Column, ...], Tables]:
    """The trees are in an order that does not depend on the chunks', so that slices share kernels.

    The memory of decoded dictionaries is added to the list.
    """
    by_form: dict[Column, list[Numbers]] = defaultdict(list)
    for batch, rows in batches_of(spans, runner.device) if spans else [_empty(dtype)]:
        batch = _with_plain_dictionaries(batch, runner, memory)
        form, records = matrix_of(batch, rows, rows + length_of(batch), 0)
        by_form[interned(form)].append(records)
    forms = tuple(sorted(by_form, key=repr))
    table = _in_one_table([np.concatenate(by_form[form]) for form in forms])
    directory, shift = _directory(table[:, STOP])
    on_device, entries = (uploaded(view_of(each), runner) for each in (table, directory))
    return forms, Tables(on_device, entries, shift)


def _empty(dtype: DType) -> tuple[Column, Numbers]:
    zero = np.zeros(1, np.int64)
    return trees.Constant(dtype, zero, zero), zero


def _in_one_table(records: list[Numbers]) -> Numbers:
    """It has an even width, so that every record is aligned for wide loads."""
    width = max(each.shape[1] for each in records)
    table = np.concatenate(
        [np.pad(each, [(0, 0), (0, width + width % 2 - each.shape[1])]) for each in records]
    )
    table[:, TREE] = np.repeat(np.arange(len(records)), list(map(len, records)))
    return table[np.argsort(table[:, STOP])]


def _directory(stops: Numbers) -> tuple[Any, int]:
    length = int(stops[-1])
    shift = (length // (_ENTRIES_FOR_A_CHUNK * len(stops))).bit_length()
    rows = np.arange((length >> shift) + 2) << shift
    return np.minimum(np.searchsorted(stops, rows, "right"), len(stops) - 1).astype(np.int32), shift


def _with_plain_dictionaries(batch: Column, runner: Runner, memory: list[Any]) -> Column:
    """No block of a user's kernel stays with one chunk, so dictionaries are decoded beforehand."""
    inputs = batch.inputs().items()
    changes: dict[str, Any] = {
        name: _with_plain_dictionaries(child, runner, memory) for name, child in inputs
    }
    is_costly = isinstance(batch, trees.Dictionary) and trees.is_encoded(batch.values)
    if is_costly and (parts := worth_staging(batch.values, int(length_of(batch).sum()))):  # type: ignore[attr-defined]
        changes["values"] = _decoded(*parts, runner, memory)
    return replace(batch, **changes)


def _decoded(parts: Column, which: Numbers, runner: Runner, memory: list[Any]) -> Column:
    lengths = length_of(parts)
    starts, total = starts_of(lengths), int(lengths.sum())
    kinds = [parts.dtype, dtypes.bool][: 1 + trees.has_nulls(parts)]
    require_room(runner.device, total * parts.dtype.itemsize, "its dictionaries")
    memory += (results := [runner.allocate((total,), each) for each in kinds])
    launch = launch_of(trees.sliced(parts, 0, lengths), starts, total, len(kinds) > 1, None)
    runner.run(launch.kind, [*results, *with_tables_uploaded(launch, runner).arguments])
    pairs = zip(results, kinds, strict=True)
    values, *flags = (Arrays(np.array(view.pointer), np.array(total), kind) for view, kind in pairs)
    valid = flags[0] if flags else None
    return trees.sliced(trees.plain_column(values, valid), starts[which], lengths[which])
