"""NumPy's arrays, which are the simulator's device arrays too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpucoop.runtime.views import HOST, ArrayView, Layout, Library, layout_from_bytes


class NumPy(Library):
    pointer = "{0}.ctypes.data"
    layout = "{0}.dtype, {0}.shape, {0}.strides, {0}.flags.writeable"

    def view(self, array: Any) -> ArrayView:
        layout = layout_from_bytes(array.dtype, array.shape, array.strides)
        return ArrayView(array.ctypes.data, layout, HOST, array, self, not array.flags.writeable)

    def allocator(self, layout: Layout, device: int) -> Callable[[], Any]:
        return partial(np.empty, layout.shape, layout.element)

    def array_of(self, view: ArrayView) -> Any:
        return view.as_numpy()


NUMPY = NumPy()
