"""Memory for copies to work in, with a twin on which NumPy does the same.

Comparing all bytes of the two shows both a wrong element and a write outside the destination.
"""

import warnings

import numpy as np
import pytest
from support import random_bits

import gpucoop as gp

GUARD_BYTES = 256


class OnHost(np.ndarray):
    """The `arena` fixture has the simulator take these for host arrays, and others for its own."""


class Arena:
    def __init__(self, size, place, device, seed):
        self.twin = random_bits(np.uint8, size + 3 * GUARD_BYTES, seed).copy()
        self._start = GUARD_BYTES + -self.twin.ctypes.data % GUARD_BYTES
        self._on_gpu = place == "device" and device == "cuda"
        self._kind = OnHost if place == "host" else np.ndarray
        self._memory = None

    def array(self, shape, dtype, offset=0):
        """A packed array of the twin. Slice it at will, and fill it before the first copy."""
        return np.ndarray(shape, dtype, self.twin, self._start + offset)

    def real(self, view):
        """The counterpart of a view of the twin, aligned as that is."""
        if self._memory is None:
            self._mirror()
        offset = view.ctypes.data - self.twin.ctypes.data
        if self._on_gpu:
            cupy = pytest.importorskip("cupy")
            return cupy.ndarray(view.shape, view.dtype, self._memory.data + offset, view.strides)
        return self._kind(view.shape, view.dtype, self._memory, offset, view.strides)

    def _mirror(self):
        library = pytest.importorskip("cupy") if self._on_gpu else np
        spare = library.empty(len(self.twin) + GUARD_BYTES, np.uint8)
        address = spare.data.ptr if self._on_gpu else spare.ctypes.data
        self._memory = spare[(self.twin.ctypes.data - address) % GUARD_BYTES :][: len(self.twin)]
        self._memory[...] = library.asarray(self.twin)

    def assert_unchanged_from_twin(self):
        memory = self._memory.get() if self._on_gpu else self._memory
        if not np.array_equal(memory, self.twin):
            wrong = np.flatnonzero(memory != self.twin) - self._start
            raise AssertionError(f"{len(wrong)} bytes differ, at the offsets {wrong}")


def copy_in_both(destination, source, **options):
    """Takes two pairs of an arena and a view. Gives the explanation of the copy."""
    (written, into), (read, out_of) = destination, source
    real = written.real(into), out_of if read is None else read.real(out_of)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        explanation = gp.explain(gp.copyto, *real, **options)
        gp.copyto(*real, **options)
        # NumPy has been wrong about some overlaps of 1-d views, so it gets a source of its own.
        np.copyto(
            into, out_of if read is None else out_of.copy(), options.get("casting", "same_kind")
        )
    for arena in filter(None, (written, read)):
        arena.assert_unchanged_from_twin()
    return explanation
