"""The providers of `codec.decode`, the preferred first."""

from gpucoop.dialects.codec.decoding import DecodeOp
from gpucoop.providers.decode.fused import Fused
from gpucoop.providers.decode.staged import Staged
from gpucoop.providers.provider import Provider

PROVIDERS: tuple[type[Provider[DecodeOp]], ...] = (Fused, Staged)


def by_preference(op: DecodeOp) -> list[Provider[DecodeOp]]:
    return [provider() for provider in PROVIDERS]
