"""The providers of `codec.decode` and `codec.reduce`, the preferred first."""

from gpucoop.providers.decode.consumers import Consumer
from gpucoop.providers.decode.fused import Fused
from gpucoop.providers.decode.staged import Staged
from gpucoop.providers.provider import Provider

PROVIDERS: tuple[type[Provider[Consumer]], ...] = (Fused, Staged)


def by_preference(op: Consumer) -> list[Provider[Consumer]]:
    return [provider() for provider in PROVIDERS]
