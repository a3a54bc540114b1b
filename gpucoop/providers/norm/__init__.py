"""The providers of `norm.rms`, the preferred first. docs/performance.md has measurements."""

from gpucoop.builder import host
from gpucoop.builder.arrays import array_of
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.norm import RmsOp
from gpucoop.providers.norm.base import Norm, NormProvider
from gpucoop.providers.norm.plain import Plain
from gpucoop.providers.norm.tma import Tma
from gpucoop.target import WIDEST_ACCESS_BYTES

PROVIDERS: tuple[type[NormProvider], ...] = (Plain, Tma)
_LENGTH_CLASSES = sorted([*(2**n for n in range(20)), *(3 * 2**n for n in range(6, 19))])


def by_preference(op: RmsOp) -> list[NormProvider]:
    return [provider() for provider in PROVIDERS]


def specialize(op: RmsOp) -> None:
    x = array_of(op.input)
    length = x.shape[1]
    op.attributes |= to_attributes(
        {
            "longest": host.size_class(length, _LENGTH_CLASSES),
            "whole_vectors": host.guard(length * x.dtype.itemsize % WIDEST_ACCESS_BYTES == 0),
        }
    )
    if not (norm := Norm(op)).is_aligned:
        op.attributes |= to_attributes({"rows_alike": host.guard(norm.start_alike())})
