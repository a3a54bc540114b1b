"""Expands runs in a warp's share: a lane for each run, and then every row looks back.

A run leaves its value in the slot of its first place, and sets that place's bit among the marks.
Each row then takes the slot of the last mark at or before it.
"""

from gpucoop.builder import atomic, instructions, math
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.codec import trees
from gpucoop.builder.dtypes import int32, int64, uint32
from gpucoop.builder.math import clamp
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Number, Value
from gpucoop.providers.codec.patches import candidates
from gpucoop.providers.codec.rows import Row, row_at
from gpucoop.providers.codec.shares import Share, SharedRows
from gpucoop.providers.geometry import lane_mask
from gpucoop.providers.scratch import scratch_array
from gpucoop.target import WARP_SIZE

_ITEMS_FOR_A_RUN = 16
"""For every so many of its items a lane fetches one more run at a time, to wait less often."""


def expanded(column: trees.RunEnd, share: Share) -> list[Row]:
    slots = SharedRows(share, column.dtype, has_nulls=trees.has_nulls(column), extra=WARP_SIZE)
    marks, lane = scratch_array(share.team, WARP_SIZE, uint32), share.team.rank()
    marks[lane] = 0
    share.team.sync()
    _mark(column, share, slots, marks)
    share.team.sync()
    own = marks[lane]
    before = _last_mark_before(own, share)
    rows = []
    for start in share.starts():
        word, slot = (_of_lane(share, each, start // WARP_SIZE) for each in (own, before))
        bit = start % WARP_SIZE
        slot = _last_mark(word << WARP_SIZE - 1 - bit, start, slot)
        for item in range(share.vector):
            slot = select(word >> bit & 1 << item != 0, start + item, slot) if item else slot
            rows.append(slots[slot])
    return rows


def _of_lane(share: Share, value: Value, lane: Number) -> Value:
    return instructions.shuffle("idx", lane_mask(share.team), value, lane)


@func
def _mark(column: trees.RunEnd, share: Share, slots: SharedRows, marks: Array) -> None:
    low, count = candidates(column.ends, column.index, share)
    last, lane = trees.length_of(column.ends) - 1, share.team.rank()
    count = int32(math.minimum(int64(count), last - low))
    at_once = range(0, WARP_SIZE * (share.items // _ITEMS_FOR_A_RUN + 1), WARP_SIZE)
    carried, number = int32(0), int32(0)
    while number <= count:  # There is one more run than ends: that which leaves the share.
        runs = [low + math.minimum(number + lane + each, count) for each in at_once]
        for end, row in [(row_at(column.ends, n).value, row_at(column.values, n)) for n in runs]:
            stop = int32(clamp(int64(end) - share.first, 0, share.end))
            turned = _of_lane(share, stop, (lane - 1) % WARP_SIZE)
            start, carried = select(lane == 0, carried, turned), turned
            # An empty run goes to the lane's extra slot: under the branch, the value would be
            # asked for only once the end has arrived.
            slots[select(start < stop, start, share.size + lane)] = row
            if start < stop:
                atomic.or_(marks, start // WARP_SIZE, uint32(1) << start % WARP_SIZE)
        number += at_once.stop


def _last_mark(marks: Value, top: Value, otherwise: Number) -> Value:
    """The highest bit of the marks stands for the place `top`."""
    return select(marks != 0, top - int32(math.clz(marks)), otherwise)


def _last_mark_before(marks: Value, share: Share) -> Value:
    """The place of the last mark in the words of the lanes below."""
    lane = share.team.rank()
    last = _of_lane(
        share, _last_mark(marks, lane * WARP_SIZE + WARP_SIZE - 1, 0), math.maximum(lane - 1, 0)
    )
    for power in range((share.items - 2).bit_length()):
        last = math.maximum(last, _of_lane(share, last, math.maximum(lane - (1 << power), 0)))
    return last
