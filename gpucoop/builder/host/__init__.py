"""Host code, for programs and for the providers of host ops."""

from gpucoop.builder.assumptions import assume, known, least_bound, require
from gpucoop.builder.host.batches import broadcast, flattened, merged, merged_or
from gpucoop.builder.host.choices import choose
from gpucoop.builder.host.launches import launch, processors
from gpucoop.builder.host.memory import (
    address,
    allocate,
    clear,
    empty,
    empty_like,
    memcpy,
    overlap,
    pack,
    span,
    strides_of,
    view,
    zeros,
)
from gpucoop.builder.host.named_ops import op
from gpucoop.builder.values import Integer

__all__ = [
    "Integer",
    "address",
    "allocate",
    "assume",
    "broadcast",
    "choose",
    "clear",
    "empty",
    "empty_like",
    "flattened",
    "known",
    "launch",
    "least_bound",
    "memcpy",
    "merged",
    "merged_or",
    "op",
    "overlap",
    "pack",
    "processors",
    "require",
    "span",
    "strides_of",
    "view",
    "zeros",
]  # fmt: skip
