"""Our reading and writing of capsules, held against NumPy's."""

import ml_dtypes
import numpy as np
import pytest

import gpucoop as gp
from gpucoop.runtime.interop import dlpack, protocols, view_of


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i8", "c8"])
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_is_read(dtype, version):
    array = np.zeros((4, 6), dtype)[1:, ::-2]
    array.flags.writeable = version is None
    view = dlpack.view_in(array.__dlpack__(**{"max_version": version} if version else {}), array)
    assert (view.pointer, view.dtype, view.shape) == (array.ctypes.data, array.dtype, array.shape)
    assert (view.layout.byte_strides, view.is_read_only) == (array.strides, version is not None)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.uint8])
@pytest.mark.parametrize("rows", [0, 3])
def test_a_capsule_is_written(dtype, rows):
    original = view_of(np.zeros((rows, 4), dtype)[:, 1:])
    original.device = 5
    view = dlpack.view_in(capsule := dlpack.capsule_of(original), capsule)
    assert (view.pointer, view.dtype, view.shape) == (original.pointer, dtype, (rows, 3))
    assert view.device == 5 and (view.strides == (4, 1) or not rows)


class Busy:
    def __dlpack_device__(self):
        return dlpack.CUDA, 0

    def __dlpack__(self, **options):
        raise BufferError("it is in use")


def test_an_array_that_refuses_gives_its_reason():
    view = view_of(np.zeros(1))
    view.owner = Busy()
    for use in lambda: view_of(Busy()), lambda: protocols.borrow(view, 0):
        with pytest.raises(gp.Error, match="this Busy cannot be shared: it is in use"):
            use()
