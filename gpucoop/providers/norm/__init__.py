"""The providers of `norm.rms`, the preferred first. docs/performance.md has measurements."""

from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.norm.base import NormProvider
from gpucoop.providers.norm.plain import Plain
from gpucoop.providers.norm.tma import Tma

PROVIDERS: tuple[type[NormProvider], ...] = (Plain, Tma)


def by_preference(op: RmsOp) -> list[NormProvider]:
    return [provider() for provider in PROVIDERS]
