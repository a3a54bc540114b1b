"""Moves the centroid of each empty cluster to a row that lies far from its own centroid.

The host does not know whether a cluster is empty, so both kernels are always launched, and end at
once if none is. Rows compete for buckets by their distance. Equal rows hash to one bucket, so the
winners are distinct, however often the farthest row is repeated.
"""

from typing import NamedTuple

from gpucoop.builder import atomic, host, math
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop import reduce
from gpucoop.builder.coop.groups import this_block, this_warp
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import float64, int64, uint64
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.providers.kmeans.hashing import hashed
from gpucoop.providers.kmeans.points import THREADS, Points
from gpucoop.rounding import ceil_divide

_LANES = 8
"""The threads that share a row."""
_BLOCKS_PER_PROCESSOR = 4


class RefillState(NamedTuple):
    """The arrays that the refill of one step works in. They start as zeros."""

    counts: Array
    """How many clusters are empty: (batch,)."""
    buckets: Array
    """Keys of the leading bits of a row's squared distance, and then the row: (batch, buckets)."""

    @classmethod
    def allocate(cls, batches: Integer, k: Integer) -> "RefillState":
        host.clear(both := host.allocate((batches, 1 + _buckets_for(k)), int64))
        return cls(both[:, 0], both[:, 1:])


def _buckets_for(empty: Integer) -> Integer:
    """The number of buckets, which is such that few of the farthest rows meet in one."""
    return 8 * empty + 32


def refill(
    points: Points, labels: Array, centroids: Array, moves: Array, state: RefillState
) -> None:
    """Refills the clusters whose move is NaN. The move becomes infinity if a row is found."""
    batches, rows = labels.shape
    most = ceil_divide(host.processors() * _BLOCKS_PER_PROCESSOR, batches)
    blocks = math.minimum(ceil_divide(rows * _LANES, THREADS), most)
    host.launch(offer_rows, batches * blocks, THREADS, points, labels, centroids, state, blocks)
    host.launch(take_farthest, batches, THREADS, points, centroids, moves, state)


@func
def offer_rows(
    points: Points, labels: Array, centroids: Array, state: RefillState, blocks: Value
) -> None:
    batch, rows = block_idx.x // blocks, labels.shape[1]
    if state.counts[batch] == 0:
        return
    buckets = state.buckets[batch, : _buckets_for(state.counts[batch])]
    thread, mask = block_idx.x % blocks * THREADS + this_block().rank(), _row_mask(points)
    for row in range(thread // _LANES, rows, blocks * (THREADS // _LANES)):
        if labels[batch, row] >= 0 and points.seed_weight(batch, row) > 0:
            distance, digest = _compared(points, batch, row, centroids[batch, labels[batch, row]])
            bucket = int64(digest % uint64(len(buckets)))
            key = distance.view(int64) & ~mask | mask - row
            if thread % _LANES == 0 and distance > 0 and key > atomic.load(buckets, bucket):
                atomic.max(buckets, bucket, key)


@func
def _compared(points: Points, batch: Integer, row: Integer, centroid: Array) -> tuple[Value, Value]:
    """A row's squared distance to its centroid, and a hash of the row.

    The mean of equal rows can miss them by its rounding, which must not count as a distance.
    """
    is_rescaled = points.scales is not None and centroid.dtype is not float64
    noise = float64(2.0**-20 if is_rescaled else 2.0**-42)
    lanes, distance, digest = this_warp().group_by(_LANES), float64(0), uint64(0)
    for feature in range(lanes.rank(), len(centroid), _LANES):
        value = float64(centroid.dtype(points.x[batch, row, feature] * points.scale(batch, row)))
        difference = value - float64(centroid[feature])
        distance += difference * difference if abs(difference) > noise * abs(value) else float64(0)
        digest += hashed(value.view(uint64), feature)
    return reduce.sum(lanes, distance), reduce.sum(lanes, digest)


@func
def take_farthest(points: Points, centroids: Array, moves: Array, state: RefillState) -> None:
    block, batch, mask = this_block(), block_idx.x, _row_mask(points)
    if state.counts[batch] == 0:
        return
    buckets = state.buckets[batch, : _buckets_for(state.counts[batch])]
    own, taken = buckets[block.rank() :: THREADS], int64(int64.highest)
    for label in range(centroids.shape[1]):
        if taken > 0 and math.isnan(moves[batch, label]):
            taken = _greatest_below(own, taken)
            if taken > 0:
                points.copy_row(block, batch, mask - (taken & mask), centroids[batch, label])
                block.sync()  # Every thread has seen the NaN.
                moves[batch, label] = math.inf


@func
def _greatest_below(own: Array, bound: Value) -> Value:
    """The greatest key below a bound, among all the block's threads; 0 if there is none."""
    greatest = int64(0)
    for key in own:
        greatest = max(greatest, key) if key < bound else greatest
    of_block: Value = reduce.reduce(this_block(), greatest, "max")
    return of_block


def _row_mask(points: Points) -> Value:
    """A key's row bits. They hold this less the row: no key is 0, and the first row wins ties."""
    mask: Value = (int64(1) << 64 - math.clz(int64(points.x.shape[1]))) - 1
    return mask
