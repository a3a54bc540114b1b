"""Ways to implement the high-level ops: a folder for each family, a file for each way."""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from xdsl.ir import Operation

from gpucoop.providers.provider import Provider

# A family is imported when its op is first met.
_FAMILIES = {
    "codec.decode": "decode",
    "codec.load": "codec",
    "codec.reduce": "decode",
    "coop.exchange": "exchange",
    "coop.load": "accesses",
    "coop.reduce": "reduce",
    "coop.scan": "scan",
    "coop.shuffle": "shuffle",
    "coop.store": "accesses",
    "copy.strided": "copy",
    "norm.rms": "norm",
    "tile.matmul": "tiles",
    "tile.nearest": "nearest",
    "tile.pairwise": "matrices",
    "tile.row_argmin": "matrices",
}


def has_providers(op: Operation) -> bool:
    return op.name in _FAMILIES


def providers_for(op: Operation) -> Sequence[Provider[Any]]:
    """Every provider of the op's family, the one preferred for this op first."""
    providers: Sequence[Provider[Any]] = _family(op.name).by_preference(op)
    return providers


def provider_names(op_name: str) -> list[str]:
    """For a host op, whose family lists its providers."""
    return [provider.name for provider in _family(op_name).PROVIDERS]


def _family(op_name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_FAMILIES[op_name]}")
