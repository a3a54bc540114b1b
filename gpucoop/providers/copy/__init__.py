"""The providers of `copy.strided`, the preferred first. docs/performance.md has measurements."""

from gpucoop.dialects.copy import StridedOp
from gpucoop.providers.copy.base import CopyProvider
from gpucoop.providers.copy.buffered import Buffered
from gpucoop.providers.copy.elementwise import General, Vectorized
from gpucoop.providers.copy.memcpy import Memcpy, Memcpy2d, Memcpy3d
from gpucoop.providers.copy.staged import Staged
from gpucoop.providers.copy.transpose import Transpose
from gpucoop.providers.copy.transpose_short import TransposeShort

_MEMCPYS = (Memcpy, Memcpy2d, Memcpy3d)
_KERNELS = (TransposeShort, Transpose, Vectorized, General)


def by_preference(op: StridedOp) -> list[CopyProvider]:
    kinds: tuple[type[CopyProvider], ...] = (*_MEMCPYS, *_KERNELS, Staged, Buffered)
    return [kind() for kind in kinds]
