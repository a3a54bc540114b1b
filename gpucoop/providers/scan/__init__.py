"""The providers of `coop.scan`, the preferred first."""

from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.providers.scan.base import ScanProvider
from gpucoop.providers.scan.raking import Raking
from gpucoop.providers.scan.warp_scans import WarpScans
from gpucoop.target import WARP_SIZE

_FEWEST_WARPS_TO_RAKE = 4


def by_preference(op: ScanOp) -> list[ScanProvider]:
    """Ranks the providers. Raking waits a seventh longer, and takes half the time on a full GPU."""
    is_large = op.group_type.size >= _FEWEST_WARPS_TO_RAKE * WARP_SIZE
    return [Raking(), WarpScans()] if is_large else [WarpScans(), Raking()]
