"""Has the driver describe an array to TMA."""

import ctypes
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from gpucoop.runtime.driver import call, cuda
from gpucoop.target import WIDEST_ACCESS_BYTES
from gpucoop.tma import TENSOR_MAP_BYTES


@lru_cache(maxsize=1024)
def encode_tensor_map(own_context: AbstractContextManager[None], *array: Any) -> bytes:
    with own_context:
        return _encode(*array)


def _encode(
    pointer: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    itemsize: int,
    box: tuple[int, ...],
    swizzle: int,
) -> bytes:
    # The stride of an axis of one element means nothing, and must still keep to the rules.
    outer = zip(shape[:-1], strides, strict=False)
    byte_strides = [stride * itemsize if n > 1 else WIDEST_ACCESS_BYTES for n, stride in outer]
    pattern = f"{swizzle}B" if swizzle else "NONE"
    encoded = call(
        cuda.cuTensorMapEncodeTiled,
        getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}"),
        len(shape),
        pointer,
        [cuda.cuuint64_t(each) for each in reversed(shape)],
        [cuda.cuuint64_t(each) for each in reversed(byte_strides or [WIDEST_ACCESS_BYTES])],
        [cuda.cuuint32_t(each) for each in reversed(box)],
        [cuda.cuuint32_t(1) for _ in box],
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cuda.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{pattern}"),
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
