"""Merges an array's leading axes into the one that a library op takes, and cuts it in pieces."""

from functools import lru_cache
from math import prod
from typing import Any

from gpucoop.jit.library import Runner
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.views import ArrayView, Layout, layout_from_bytes, layout_of
from gpucoop.strided.layout import Axis, normalize, packed_strides
from gpucoop.target import WIDEST_ACCESS_BYTES

_UNUSED_STRIDE = WIDEST_ACCESS_BYTES
"""For a lone batch. It spoils no fact about the array."""


def merged(view: ArrayView, inner_rank: int) -> ArrayView | None:
    """The array with one axis before its last `inner_rank`, if a kernel can take it so."""
    layout = _merged_layout(view.layout, inner_rank)
    is_aligned = view.pointer % view.layout.element.itemsize == 0
    return view.at(view.pointer, layout) if layout and is_aligned else None


def as_batch(runner: Runner, view: ArrayView, inner_rank: int) -> ArrayView:
    """An input as `merged` gives it, and else a packed copy of it."""
    if (usable := merged(view, inner_rank)) is None:
        copy_views(runner, packed := runner.allocate(view.shape, view.layout.element), view)
        return as_batch(runner, packed, inner_rank)
    return usable


def sliced(view: ArrayView, axis: int, start: int, count: int) -> ArrayView:
    """At most `count` positions of an axis."""
    shape, strides = list(view.shape), view.layout.byte_strides
    shape[axis] = min(count, shape[axis] - start)
    layout = layout_from_bytes(view.layout.element, tuple(shape), strides)
    return view.at(view.pointer + start * strides[axis], layout)


@lru_cache(maxsize=4096)
def _merged_layout(layout: Layout, inner_rank: int) -> Layout | None:
    if any(stride % layout.element.itemsize for stride in layout.byte_strides):
        return None
    split = len(layout.shape) - inner_rank
    leading, shape, strides = layout.shape[:split], layout.shape[split:], layout.strides[split:]
    if (count := prod(leading)) <= 1:
        step = _UNUSED_STRIDE
    else:
        # Paired with the batches' own numbers, the axes merge only if they keep their order.
        normal: Any = normalize(map(Axis, leading, packed_strides(leading), layout.strides))
        if len(normal.axes) > 1 or normal.reversed_axes:
            return None
        step = normal.axes[0][2]
    return layout_of(layout.element, (count, *shape), (step, *strides))
