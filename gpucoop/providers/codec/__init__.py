"""The providers of `codec.load`, the preferred first."""

from gpucoop.dialects.codec.decoding import LoadOp
from gpucoop.providers.codec.loads import ByRows, Cooperative, LoadProvider


def by_preference(op: LoadOp) -> list[LoadProvider]:
    return [Cooperative(), ByRows()]
