"""The providers of `coop.scan`, the preferred first."""

from gpucoop.dialects.coop.folds import ScanOp
from gpucoop.providers.scan.base import ScanProvider
from gpucoop.providers.scan.raking import Raking
from gpucoop.providers.scan.warp_scans import WarpScans


def by_preference(op: ScanOp) -> list[ScanProvider]:
    return [WarpScans(), Raking()]
