"""The rules of the tensor memory accelerator (TMA) for the arrays that it loads tiles from."""

from collections.abc import Sequence

from gpucoop.target import WIDEST_ACCESS_BYTES

TENSOR_MAP_BYTES = 128
MAX_TENSOR_RANK = 5
_LONGEST_SIDE = 256
MAX_TENSOR_EXTENT = 2**31 - _LONGEST_SIDE


def box_problem(box: Sequence[int], itemsize: int) -> str | None:
    if not 1 <= len(box) <= MAX_TENSOR_RANK or not all(1 <= side <= _LONGEST_SIDE for side in box):
        return (
            f"a tile has 1 to {MAX_TENSOR_RANK} axes of 1 to {_LONGEST_SIDE} elements; "
            f"got {tuple(box)}"
        )
    if (row := box[-1] * itemsize) % WIDEST_ACCESS_BYTES:
        return f"a tile's rows are multiples of {WIDEST_ACCESS_BYTES} bytes; got {row}"
    return None


def array_problem(
    pointer: int, shape: Sequence[int], strides: Sequence[int], itemsize: int
) -> str | None:
    rule = "an array that tiles are loaded from"
    if strides[-1] != 1 and shape[-1] > 1:
        return f"{rule} is contiguous along its last axis; got the strides {tuple(strides)}"
    if pointer % WIDEST_ACCESS_BYTES:
        return f"{rule} starts at a multiple of {WIDEST_ACCESS_BYTES} bytes; got {pointer:#x}"
    if max(shape) > MAX_TENSOR_EXTENT:
        return f"{rule} has extents of at most {MAX_TENSOR_EXTENT}; got {tuple(shape)}"
    for axis, (extent, stride) in enumerate(zip(shape[:-1], strides, strict=False)):
        if extent > 1 and stride * itemsize not in range(0, 2**40, WIDEST_ACCESS_BYTES):
            return (
                f"{rule} has strides that are multiples of {WIDEST_ACCESS_BYTES} bytes, and not "
                f"negative; got {stride * itemsize} on axis {axis}"
            )
    return None
