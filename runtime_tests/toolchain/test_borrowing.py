import numpy as np
import pytest

import gpucoop as gp
from gpucoop.runtime import interop


class Busy:
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        raise BufferError("it is in use")


def test_an_array_that_refuses_the_stream_of_a_launch_gives_its_reason():
    pytest.importorskip("cuda.core")
    view = interop.view_of(np.zeros(1))._replace(owner=Busy())
    with pytest.raises(gp.Error, match="this Busy cannot be shared: it is in use"):
        interop.borrow(view, 0)
