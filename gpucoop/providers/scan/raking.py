"""All values go to shared memory. One warp folds a run in each lane, scans those, and goes back."""

import math

from gpucoop.builder.coop.groups import PHYSICAL_WARP
from gpucoop.builder.coop.scratch import Slots, scratch
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value
from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.scan.base import ScanProvider
from gpucoop.providers.scan.scanning import Scan
from gpucoop.rounding import ceil_divide
from gpucoop.target import WARP_SIZE, Target

_LONGEST_VECTOR = 4


class Raking(ScanProvider):
    name = "raking"

    def why_unsupported(self, op: ScanOp, target: Target) -> str | None:
        size = op.group_type.size
        return None if size > WARP_SIZE and not size % WARP_SIZE else "it needs several whole warps"

    def slot_count(self, scan: Scan) -> int:
        return _Runs(scan).total + 1

    @func
    def scan(self, scan: Scan, own: Payload) -> tuple[Payload, Payload]:
        group, runs = scan.group, _Runs(scan)
        slots, rank = scratch(group, self.slot_count(scan), scan.fields), group.rank()
        slot = runs.slot(*divmod(scan.position(rank, scan.size), runs.length))
        slots[slot] = own
        group.sync()
        if rank < WARP_SIZE:
            lane = scan.position(rank, WARP_SIZE)
            through = _rake(scan, slots, runs, lane)
            if scan.wants_total and lane == WARP_SIZE - 1:
                slots[runs.total] = through
        group.sync()
        return slots[slot], slots[runs.total] if scan.wants_total else own


class _Runs:
    """The slots of the runs: the lanes' first vectors side by side, then their second, and so on.

    Each such plane is padded, so that the threads of a warp also meet in no bank.
    """

    def __init__(self, scan: Scan) -> None:
        self.length = scan.size // WARP_SIZE
        self.vector = math.gcd(self.length, _LONGEST_VECTOR)
        self._pitch: int = (WARP_SIZE + ceil_divide(WARP_SIZE, self.length)) * self.vector
        self.total: int = self.length // self.vector * self._pitch
        """The slot of the total, after the runs."""

    def slot(self, lane: Value, step: Integer) -> Integer:
        return step // self.vector * self._pitch + lane * self.vector + step % self.vector


def _rake(scan: Scan, slots: Slots, runs: _Runs, lane: Value) -> Payload:
    """Scans the lanes' runs in place, and gives the fold through this lane's run."""
    starts = [runs.slot(lane, step) for step in range(0, runs.length, runs.vector)]
    *within, whole = _prefixes(
        scan, [scan.received(each) for at in starts for each in slots.load(at, runs.vector)]
    )
    before, through = scan.over_lanes(PHYSICAL_WARP, whole)
    folds = [before, *(scan.combine(before, each) for each in within)]
    for number, start in enumerate(starts):
        slots.store(start, folds[number * runs.vector :][: runs.vector])
    return through


def _prefixes(scan: Scan, items: list[Payload]) -> list[Payload]:
    """The inclusive scan of a thread's items. It halves them, as the block waits for the last."""
    if len(items) == 1:
        return items
    first, second = (
        _prefixes(scan, half) for half in (items[: len(items) // 2], items[len(items) // 2 :])
    )
    return first + [scan.combine(first[-1], each) for each in second]
