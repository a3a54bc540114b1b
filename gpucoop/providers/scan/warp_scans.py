"""Scan each warp by shuffles. After one barrier, every thread folds the totals before its own."""

from gpucoop.builder import control
from gpucoop.builder.coop.groups import PHYSICAL_WARP, Group
from gpucoop.builder.coop.scratch import scratch
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Value
from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.dialects.coop.group_types import LANES, GroupType
from gpucoop.providers.algebra import Payload, choose
from gpucoop.providers.scan.base import ScanProvider
from gpucoop.providers.scan.scanning import Scan
from gpucoop.target import WARP_SIZE, Target


class WarpScans(ScanProvider):
    name = "warp_scans"

    def why_unsupported(self, op: ScanOp, target: Target) -> str | None:
        return None

    def slot_count(self, scan: Scan) -> int:
        return 0 if scan.group.type.fits_in_warp else -(-scan.size // WARP_SIZE)

    @func
    def scan(self, scan: Scan, own: Payload) -> tuple[Payload, Payload]:
        if scan.group.type.fits_in_warp:
            before, through = scan.over_lanes(scan.group, own)
            return before, scan.of_last_lane(scan.group, through) if scan.wants_total else through
        rank, warps = scan.group.rank(), self.slot_count(scan)
        totals = scratch(scan.group, warps, scan.fields)
        warp = scan.position(rank // WARP_SIZE, warps)
        in_warp, through = _within_warps(scan, own)
        if _ends_a_warp(scan, rank):
            totals[warp] = through
        scan.group.sync()
        before, total = scan.nothing(), scan.received(totals[0])
        for later in control.unroll(1, warps):
            before = choose(warp == later, total, before)
            total = scan.combine(total, scan.received(totals[later]))
        return scan.combine(before, in_warp), total


def _ends_a_warp(scan: Scan, rank: Value) -> Value:
    if scan.is_reverse:
        return rank % WARP_SIZE == 0
    is_last_lane = rank % WARP_SIZE == WARP_SIZE - 1
    return is_last_lane | (rank == scan.size - 1) if scan.size % WARP_SIZE else is_last_lane


@func
def _within_warps(scan: Scan, own: Payload) -> tuple[Payload, Payload]:
    short = scan.size % WARP_SIZE
    if short == 0 or scan.group.rank() < scan.size - short:
        return scan.over_lanes(PHYSICAL_WARP, own)
    return scan.over_lanes(Group(GroupType(LANES, short)), own)
