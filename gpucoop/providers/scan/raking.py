"""All values go to shared memory. One warp folds a run in each lane, scans those, and goes back."""

from functools import reduce
from itertools import accumulate

from gpucoop.builder.coop.groups import PHYSICAL_WARP
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.providers.algebra import Payload
from gpucoop.providers.scan.base import ScanProvider
from gpucoop.providers.scan.scanning import Scan
from gpucoop.providers.scratch import Slots, scratch
from gpucoop.target import WARP_SIZE, Target


class Raking(ScanProvider):
    name = "raking"

    def refusal(self, op: ScanOp, target: Target) -> str | None:
        size = op.group_type.size
        return None if size > WARP_SIZE and not size % WARP_SIZE else "it needs several whole warps"

    def slot_count(self, scan: Scan) -> int:
        return WARP_SIZE * _pitch(scan) + 1

    @func
    def scan(self, scan: Scan, own: Payload) -> tuple[Payload, Payload]:
        group, run = scan.group, scan.size // WARP_SIZE
        slots, last = scratch(group, self.slot_count(scan), scan.fields), self.slot_count(scan) - 1
        position = scan.position(group.rank(), scan.size)
        slot = position // run * _pitch(scan) + position % run
        slots[slot] = own
        group.sync()
        if group.rank() < WARP_SIZE:
            total = _rake(scan, slots, scan.position(group.rank(), WARP_SIZE) * _pitch(scan), run)
            if group.rank() == 0:
                slots[last] = total
        group.sync()
        return slots[slot], slots[last]


def _pitch(scan: Scan) -> int:
    """An odd distance between the lanes' runs keeps them in different banks."""
    return scan.size // WARP_SIZE | 1


def _rake(scan: Scan, slots: Slots, start: Value, run: int) -> Payload:
    values = [slots[start + step] for step in range(run)]
    before, total = scan.over_lanes(PHYSICAL_WARP, reduce(scan.combine, values))
    for step, fold in enumerate(accumulate(values[:-1], scan.combine, initial=before)):
        slots[start + step] = fold
    return total
