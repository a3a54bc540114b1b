"""A counting sort of row numbers by label. Rows with the label -1 are left out."""

from gpucoop.builder import atomic, host
from gpucoop.builder.arrays import Array, shared_array
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import this_block
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import int32
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer
from gpucoop.providers.kmeans.points import THREADS
from gpucoop.rounding import ceil_divide

MOST_ROWS = 2**30
"""The most rows in one sort, whose row numbers have 32 bits. More are taken in pieces."""

_ITEMS = 16
_SHARED_BINS = 4096
"""The labels counted in shared memory. For more, the search dwarfs the cost of global atomics."""


@func
def count_labels(labels: Array, counts: Array) -> None:
    for start in range(0, labels.shape[1], MOST_ROWS):
        some = labels[:, start : start + MOST_ROWS]
        host.launch(claim_places, _blocks(some), THREADS, some, counts, None)


def sort_rows(labels: Array, k: Integer) -> tuple[Array, Array]:
    """The numbers of the rows in the order of their labels, and where each cluster ends in that."""
    order, ends = host.allocate(labels.shape, int32), host.allocate((labels.shape[0], k), int32)
    host.clear(ends)
    host.launch(claim_places, _blocks(labels), THREADS, labels, ends, None)
    host.launch(counts_to_starts, ends.shape[0], THREADS, ends)
    host.launch(claim_places, _blocks(labels), THREADS, labels, ends, order)
    return order, ends


def _blocks(labels: Array) -> Integer:
    per_batch: Integer = ceil_divide(labels.shape[1], THREADS * _ITEMS)
    return labels.shape[0] * per_batch


@func
def claim_places(labels: Array, cursors: Array, order: Array | None) -> None:
    """Advance each cluster's cursor by its rows, and write their numbers at the places passed."""
    block, bins = this_block(), shared_array(_SHARED_BINS, int32)
    rows, blocks = labels.shape[1], ceil_divide(labels.shape[1], THREADS * _ITEMS)
    batch, first = block_idx.x // blocks, block_idx.x % blocks * THREADS * _ITEMS + block.rank()
    own_bins = range(block.rank(), int32(min(cursors.shape[1], _SHARED_BINS)), THREADS)
    own_rows = [int32(first) + item * THREADS for item in unroll(_ITEMS)]
    own = [labels[batch, row] if row < rows else -1 for row in own_rows]
    for label in own_bins:
        bins[label] = 0
    block.sync()
    places = [_claim(cursors[batch], bins, label) for label in own]
    block.sync()
    for label in own_bins:
        if bins[label]:
            bins[label] = atomic.add(cursors, (batch, label), bins[label])
    if order is not None:
        block.sync()
        for row, label, place in zip(own_rows, own, places, strict=True):
            if label >= 0:
                order[batch, place + (bins[label] if label < _SHARED_BINS else 0)] = row


@func
def _claim(cursors: Array, bins: Array, label: Integer) -> Integer:
    if label >= _SHARED_BINS:
        return atomic.add(cursors, label, 1)
    return atomic.add(bins, label, 1) if label >= 0 else 0


@func
def counts_to_starts(cursors: Array) -> None:
    block, totals = this_block(), shared_array(THREADS, int32)
    per_thread = ceil_divide(cursors.shape[1], THREADS)
    own = cursors[block_idx.x, block.rank() * per_thread : (block.rank() + 1) * per_thread]
    total, start = int32(0), int32(0)
    for count in own:
        total += count
    totals[block.rank()] = total
    block.sync()
    if len(own):
        for earlier in range(block.rank()):
            start += totals[earlier]
    for label in range(len(own)):
        own[label], start = start, start + own[label]
