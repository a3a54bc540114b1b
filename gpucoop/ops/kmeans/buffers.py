"""Cuts views, and moves small arrays to and from the device."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucoop.builder import host
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.syntax.functions import func
from gpucoop.dialects.copy.layout import packed_strides
from gpucoop.jit.library import Runner
from gpucoop.ops.copy import copy_views
from gpucoop.ops.kmeans.programs import THREADS, parts, program
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView, layout_from_bytes, layout_of


def sliced(view: ArrayView, axis: int, start: int, count: int) -> ArrayView:
    """At most `count` positions of an axis."""
    shape, strides = list(view.shape), view.layout.byte_strides
    shape[axis] = min(count, shape[axis] - start)
    layout = layout_from_bytes(view.layout.element, tuple(shape), strides)
    return view.at(view.pointer + start * strides[axis], layout)


def unbatched(view: ArrayView, leading: Sequence[int]) -> ArrayView:
    """With these axes in place of the first."""
    strides = [view.strides[0] * each for each in packed_strides(leading)]
    layout = (*leading, *view.shape[1:]), (*strides, *view.strides[1:])
    return view.at(view.pointer, layout_of(view.layout.element, *layout))


def device_copy(runner: Runner, view: ArrayView) -> ArrayView:
    copy_views(runner, packed := runner.allocate(view.shape, view.layout.element), view)
    return packed


def download(runner: Runner, view: ArrayView) -> np.ndarray[Any, Any]:
    """This waits for the device."""
    copy_views(runner, view_of(array := np.empty(view.shape, view.layout.element)), view)
    return array


def zeros(runner: Runner, shape: tuple[int, ...], dtype: Any) -> ArrayView:
    """For a dtype of 32 or 64 bits."""
    view = runner.allocate(shape, dtype)
    words = math.prod(shape) * view.layout.element.itemsize // 4
    _clear(runner, view.at(view.pointer, layout_of(np.int32, (words,))))
    return view


@program
def _clear(words: Array) -> None:
    host.launch(clear, parts(words.size, THREADS), THREADS, words)


@func
def clear(words: Array) -> None:
    index = this_grid().rank()
    if index < words.size:
        words[index] = 0
