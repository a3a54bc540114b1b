"""Captured NumPy arrays that a kernel indexes at run time."""

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array
from gpucoop.builder.tracer import current_tracer
from gpucoop.dialects import kernel, types
from gpucoop.errors import InvalidTypeError, InvalidValueError

MOST_TABLE_BYTES = 2**20
"""The largest table. It is part of the kernel's code, and each call compares it with its array."""


def table_of(array: object) -> Array:
    """A read-only copy of the array in global memory."""
    if np.ma.isMaskedArray(array):
        raise InvalidTypeError("a kernel would ignore this array's mask; index its .filled(value)")
    if not isinstance(array, np.ndarray):
        raise InvalidTypeError(
            f"to index a {type(array).__name__} at run time, pass it to the kernel as an argument"
        )
    if array.nbytes > MOST_TABLE_BYTES:
        raise InvalidValueError(
            f"the limit is {MOST_TABLE_BYTES} bytes for a captured array that is indexed at run "
            f"time; got {array.nbytes}, so pass it to the kernel as an argument"
        )
    dtype = dtypes.as_dtype(array.dtype.name)
    data = array.astype(dtype.dtype).tobytes()

    def make() -> Operation:
        type_ = types.array_type(dtype.ir_type, array.shape)
        return kernel.TableOp.create(
            result_types=[type_], properties={"data": StringAttr(data.hex())}
        )

    return Array(current_tracer().constant((dtype, array.shape, data), make, at_start=True), dtype)
