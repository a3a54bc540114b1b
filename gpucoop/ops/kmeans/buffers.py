"""Cuts views, and moves small arrays to and from the device."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucoop.builder import host
from gpucoop.builder.arithmetic import ceil_divide
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import this_grid
from gpucoop.builder.syntax.functions import func
from gpucoop.jit.library import Runner
from gpucoop.jit.programs import program
from gpucoop.ops.copy import copy_views
from gpucoop.runtime.interop import view_of
from gpucoop.runtime.views import ArrayView, layout_of
from gpucoop.strided.layout import packed_strides

THREADS = 256
"""The block size of every k-means kernel."""


def unbatched(view: ArrayView, leading: Sequence[int]) -> ArrayView:
    """With these axes in place of the first."""
    strides = [view.strides[0] * each for each in packed_strides(leading)]
    layout = (*leading, *view.shape[1:]), (*strides, *view.strides[1:])
    return view.at(view.pointer, layout_of(view.layout.element, *layout))


def repeated(view: ArrayView, batches: int) -> ArrayView:
    """A batch of one serves every problem."""
    if view.shape[0] == batches:
        return view
    layout = (batches, *view.shape[1:]), (0, *view.strides[1:])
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
    host.launch(clear, ceil_divide(words.size, THREADS), THREADS, words)


@func
def clear(words: Array) -> None:
    index = this_grid().rank()
    if index < words.size:
        words[index] = 0
