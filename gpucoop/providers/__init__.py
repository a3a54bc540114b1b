"""Ways to implement the high-level ops: a folder for each family, a file for each way."""

import importlib
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation

from gpucoop.providers.provider import Provider

# A family is imported when its op is first met.
_FAMILIES = {"coop.reduce": "reduce", "copy.strided": "copy"}


def has_providers(op: Operation) -> bool:
    return op.name in _FAMILIES


def providers_for(op: Operation) -> Sequence[Provider[Any]]:
    """Every provider of the op's family, the one preferred for this op first."""
    family = importlib.import_module(f"{__name__}.{_FAMILIES[op.name]}")
    providers: Sequence[Provider[Any]] = family.by_preference(op)
    return providers
