"""Ways to implement the high-level ops: a folder for each family, a file for each way."""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from xdsl.ir import Operation

from gpucoop.dialects.attributes import value_of
from gpucoop.errors import InvalidValueError
from gpucoop.providers.provider import Provider

# By the name of an op, or of a dialect. A family is imported when its op is first met.
_FAMILIES = {
    "codec.decode": "decode",
    "codec.decode_text": "decode",
    "codec.extreme": "decode",
    "codec.index": "decode",
    "codec.load": "codec",
    "codec.reduce": "decode",
    "coop.ballot": "votes",
    "coop.exchange": "exchange",
    "coop.histogram": "histogram",
    "coop.load": "accesses",
    "coop.match": "votes",
    "coop.merge_sort": "sorts",
    "coop.neighbors": "neighbors",
    "coop.radix_rank": "sorts",
    "coop.radix_sort": "sorts",
    "coop.reduce": "reduce",
    "coop.reduce_batched": "batched",
    "coop.run_length_decode": "run_lengths",
    "coop.scan": "scan",
    "coop.shuffle": "shuffle",
    "coop.store": "accesses",
    "coop.topk": "sorts",
    "copy.strided": "copy",
    "kmeans": "kmeans",
    "norm.rms": "norm",
    "tile.knn": "knn",
    "tile.matmul": "tiles",
    "tile.nearest": "nearest",
    "tile.pairwise": "matrices",
    "tile.row_argmin": "matrices",
}


def has_providers(op: Operation) -> bool:
    return op.name in _FAMILIES or op.dialect_name() in _FAMILIES


def providers_for(op: Operation) -> Sequence[Provider[Any]]:
    """Every provider of the op's family, the one preferred for this op first."""
    providers: Sequence[Provider[Any]] = _family(op.name).by_preference(op)
    return providers


def specialize(op: Operation) -> None:
    """While a program is traced, let the op's family write on it the size classes that it needs."""
    names, forced = [each.name for each in providers_for(op)], op.attributes.get("provider")
    if forced is not None and value_of(forced) not in names:
        raise InvalidValueError(
            f"the provider is one of {', '.join(names)}; got {value_of(forced)!r}"
        )
    if classify := getattr(_family(op.name), "specialize", None):
        classify(op)


def _family(op_name: str) -> ModuleType:
    name = _FAMILIES.get(op_name) or _FAMILIES[op_name.partition(".")[0]]
    return importlib.import_module(f"{__name__}.{name}")
