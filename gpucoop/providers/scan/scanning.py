"""One `coop.scan` as its providers see it: always forwards, and with a payload for "nothing"."""

import operator

from gpucoop.builder import control, dtypes, instructions
from gpucoop.builder.coop.geometry import first_lane, lane_mask
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.values import Number, Value, cast
from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.providers.algebra import Algebra, Payload, choose


class Scan:
    """The operations on a scan's payloads.

    A callback has no identity, so its payloads get one more field: whether they hold anything. A
    reverse scan counts its positions from the other end, and swaps the operands back.
    """

    def __init__(self, op: ScanOp) -> None:
        self.algebra = algebra = Algebra(op)
        self.group, self.size = algebra.group, algebra.size
        self.is_reverse = op.reverse is not None
        self.wants_total = any(each.first_use for each in op.folds[len(op.values) :])
        self._is_flagged = algebra.operator is None
        self._is_full = self._is_flagged and op.valid_items is None
        self.fields = [*algebra.fields, *[dtypes.bool] * self._is_flagged]

    def something(self, payload: Payload) -> Payload:
        return (*payload, dtypes.bool(True)) if self._is_flagged else payload

    def received(self, payload: Payload) -> Payload:
        """Another member's fold. In a full tile it is something, so that no one tests its flag."""
        return self.something(payload[: len(self.algebra.fields)]) if self._is_full else payload

    def nothing(self) -> Payload:
        if self._is_flagged:
            return tuple(cast(0, dtype) for dtype in self.fields)
        return tuple(map(self.algebra.identity, self.fields))

    def only_if(self, condition: Number, payload: Payload) -> Payload:
        if self._is_flagged:  # The other fields are then never looked at.
            return (*payload[:-1], payload[-1] & condition)
        return choose(condition, payload, self.nothing())

    def combine(self, earlier: Payload, later: Payload) -> Payload:
        left, right = (later, earlier) if self.is_reverse else (earlier, later)
        if not self._is_flagged:
            return self.algebra.combine(left, right)
        combined: Payload = control.cond(
            left[-1] & right[-1],
            lambda: self.something(self.algebra.combine(left[:-1], right[:-1])),
            lambda: choose(left[-1], left, right),
        )
        return combined

    def position(self, rank: Number, count: Number) -> Value:
        """The place of a rank among `count`, in the order of the scan. It is its own inverse."""
        return dtypes.int32(count - 1 - rank if self.is_reverse else rank)  # type: ignore[no-any-return, operator]

    def over_lanes(self, lanes: Group, own: Payload) -> tuple[Payload, Payload]:
        """Scans a group within a warp, and gives the exclusive and the inclusive fold."""
        count, mask = lanes.count(), lane_mask(lanes)
        position, mode = self.position(lanes.rank(), count), "down" if self.is_reverse else "up"

        def back(payload: Payload, distance: int) -> Payload:
            sent = payload[:-1] if self._is_full else payload
            found = tuple(instructions.shuffle(mode, mask, field, distance) for field in sent)
            return self.only_if(position >= distance, self.received(found))

        through = own
        for power in range((count - 1).bit_length()):
            through = self.combine(back(through, 1 << power), through)
        if self.algebra.operator == "sum" and not any(each.is_float for each in self.fields):
            return tuple(map(operator.sub, through, own)), through
        return back(through, 1), through

    def of_last_lane(self, lanes: Group, payload: Payload) -> Payload:
        lane = first_lane(lanes) + self.position(lanes.count() - 1, lanes.count())
        return tuple(instructions.shuffle("idx", lane_mask(lanes), each, lane) for each in payload)
