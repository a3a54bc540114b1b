"""Gives a user's arrays the one batch axis that library ops take, by a copy if need be."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gpucoop.builder.lazy import host

if TYPE_CHECKING:
    from gpucoop.builder.arrays import Array


ROW_STEP = 16
"""Parts of an array are all aligned alike if they have a multiple of this many rows."""


def as_input(array: "Array", inner_rank: int) -> "Array":
    return host.merged_or_copied(array, inner_rank)


@contextmanager
def as_output(array: "Array", inner_rank: int, *, in_place: bool = True) -> Iterator["Array"]:
    """What is written to the array that this gives is in the user's array afterwards."""
    if in_place and (usable := host.merged(array, inner_rank)) is not None:
        yield usable
    else:
        yield host.flattened(buffer := host.empty_like(array), inner_rank)
        array.assign(buffer)


def has_unit_stride(array: "Array") -> bool:
    """Whether its type says so of its last axis."""
    step = host.strides_of(array)[-1]
    return isinstance(step, int) and step == 1
