"""Host code, for programs and for the providers of host ops."""

from gpucoop.builder.assumptions import guard, known, require, size_class
from gpucoop.builder.host.batches import as_rows, broadcast, flattened, merged, merged_or_copied
from gpucoop.builder.host.choices import choose_provider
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
    packed_copy,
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
    "as_rows",
    "broadcast",
    "choose_provider",
    "clear",
    "empty",
    "empty_like",
    "flattened",
    "guard",
    "known",
    "launch",
    "memcpy",
    "merged",
    "merged_or_copied",
    "op",
    "overlap",
    "pack",
    "packed_copy",
    "processors",
    "require",
    "size_class",
    "span",
    "strides_of",
    "view",
    "zeros",
]  # fmt: skip
