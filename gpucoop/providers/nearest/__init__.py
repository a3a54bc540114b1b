"""The providers of `tile.nearest`, the preferred first. docs/nearest.md describes them."""

from gpucoop.dialects.tile.searches import NearestOp
from gpucoop.providers.nearest.base import NearestProvider
from gpucoop.providers.nearest.classes import specialize
from gpucoop.providers.nearest.direct import Direct
from gpucoop.providers.nearest.fused import Mma, Wgmma
from gpucoop.providers.nearest.unfused import Unfused

__all__ = ["by_preference", "specialize"]

PROVIDERS: tuple[type[NearestProvider], ...] = (Direct, Wgmma, Mma, Unfused)


def by_preference(op: NearestOp) -> list[NearestProvider]:
    return [provider() for provider in PROVIDERS]
