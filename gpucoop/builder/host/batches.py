"""Turns an array's leading axes into the one batch axis that library ops take, and back."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

from xdsl.dialects.builtin import NoneAttr

from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.assumptions import guard, has_example
from gpucoop.builder.control import cond
from gpucoop.builder.dtypes import int64
from gpucoop.builder.host.memory import packed_copy, require_arrays, strides_of, view
from gpucoop.builder.values import Condition, Integer
from gpucoop.target import WIDEST_ACCESS_BYTES

_UNUSED_STRIDE = WIDEST_ACCESS_BYTES
"""The stride of a batch axis of extent 1. It spoils no fact about the array."""


def merged(array: Array, inner_rank: int) -> Array | None:
    """The array with one axis before its last `inner_rank`; None if its strides may not allow it.

    All extents are run-time values, so that one kernel serves arrays of every rank.
    """
    lines_up, view = _merging(array, inner_rank)
    return view() if guard(lines_up) else None


def merged_or_copied(array: Array, inner_rank: int) -> Array:
    """The `merged` array, or else such a copy of it. Without an example, each run decides."""
    lines_up, view = _merging(array, inner_rank)

    def copy() -> Array:
        return flattened(packed_copy(array), inner_rank)

    if has_example(lines_up):
        return view() if guard(lines_up) else copy()
    chosen: Array = cond(lines_up, view, copy)
    return chosen


def as_rows(array: Array, copy: bool = True) -> Any:
    """A 2-d array with a row for each index of the leading axes. One of no axes has a row of one.

    It is a view if the strides are sure to allow that; or else a copy, or None if that is off.
    """
    require_arrays("as_rows", array)
    array = array if array.ndim else view(array, [1], [1])
    if isinstance(array.type.layout, NoneAttr):
        return flattened(array, 1)
    return merged_or_copied(array, 1) if copy else merged(array, 1)


def _merging(array: Array, inner_rank: int) -> tuple[Condition, Callable[[], Array]]:
    """Whether the leading axes can be taken as one, and what makes that view."""
    split = array.ndim - inner_rank
    shape, strides = array.shape, strides_of(array)
    count: Integer = 1
    step: Integer = _UNUSED_STRIDE
    lines_up: Condition = True
    for extent, stride in reversed(list(zip(shape[:split], strides, strict=False))):
        if (is_first := count == 1) is not True:
            lines_up &= is_first | (extent == 1) | (stride == step * count)
        step, count = select(is_first & (extent != 1), stride, step), count * extent
    is_packed = isinstance(array.type.layout, NoneAttr)
    return is_packed or lines_up, partial(_batched, array, count, step, split)


def flattened(packed: Array, inner_rank: int) -> Array:
    """An array that has just been allocated, with one axis before its last `inner_rank`."""
    split = packed.ndim - inner_rank
    count, size = prod(packed.shape[:split]), prod(packed.shape[split:])
    return _batched(packed, count, select(count == 1, _UNUSED_STRIDE, size), split)


def _batched(array: Array, count: Integer, step: Integer, split: int) -> Array:
    shape, strides = array.shape, strides_of(array)
    inner = [each if _is_one(each) else int64(each) for each in strides[split:]]
    return view(array, list(map(int64, (count, *shape[split:]))), [int64(step), *inner])


def _is_one(stride: Integer) -> bool:
    return isinstance(stride, int) and stride == 1


def broadcast(array: Array, leading: Sequence[Integer], inner_rank: int) -> Array:
    """The array with these extents before its last `inner_rank`. Each of its own is that, or 1."""
    split = array.ndim - inner_rank
    shape, strides = array.shape, strides_of(array)
    own = [select(n == 1, 0, stride) for n, stride in zip(shape[:split], strides, strict=False)]
    added = [0] * (len(leading) - split)
    return view(array, [*leading, *shape[split:]], [*added, *own, *strides[split:]])
