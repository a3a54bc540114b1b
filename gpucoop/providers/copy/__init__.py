"""The providers of `copy.strided`, the preferred first. docs/performance.md has measurements."""

from gpucoop.dialects.copy import StridedOp
from gpucoop.providers.copy.base import CopyProvider
from gpucoop.providers.copy.buffered import Buffered
from gpucoop.providers.copy.elementwise import General, Vectorized
from gpucoop.providers.copy.memcpy import Memcpy, Memcpy2d, Memcpy3d
from gpucoop.providers.copy.staged import Staged
from gpucoop.providers.copy.transpose import Transpose
from gpucoop.providers.copy.transpose_short import TransposeShort

PROVIDERS: tuple[type[CopyProvider], ...] = (
    *(Memcpy, Memcpy2d, Memcpy3d),
    *(TransposeShort, Transpose, Vectorized, General),
    *(Staged, Buffered),
)


def by_preference(op: StridedOp) -> list[CopyProvider]:
    return [provider() for provider in PROVIDERS]
