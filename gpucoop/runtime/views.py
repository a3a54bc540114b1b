"""An array as the runtime sees it: an address, a layout, and the coarse facts that follow."""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import DType, as_dtype
from gpucoop.dialects import types
from gpucoop.dialects.facts import Facts
from gpucoop.errors import InvalidValueError
from gpucoop.target import WIDEST_ACCESS_BYTES

HOST = -1
"""The device number of an array in host memory."""


class ArrayKind(NamedTuple):
    """All that a compiled kernel may depend on. Extents are not part of it."""

    dtype: DType
    rank: int
    unit_axis: int | None
    is_aligned: bool
    is_small: bool

    def ir_type(self) -> types.ArrayType:
        strides = [1 if axis == self.unit_axis else None for axis in range(self.rank)]
        layout = None if strides in ([], [1]) else strides
        return types.array_type(self.dtype.ir_type, [None] * self.rank, layout)

    def facts(self, *, disjoint: bool) -> Facts:
        return Facts(WIDEST_ACCESS_BYTES if self.is_aligned else 1, self.is_small, disjoint)


class Layout:
    """Strides count elements. `low` and `high` bound the bytes, counted from the first element."""

    __slots__ = ("aligned_kind", "dtype", "high", "low", "shape", "strides", "unaligned_kind")

    def __init__(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.dtype, self.shape, self.strides = dtype, shape, strides
        size = dtype.itemsize
        reaches = [
            (extent - 1) * stride * size for extent, stride in zip(shape, strides, strict=True)
        ]
        self.low = 0 if 0 in shape else sum(min(reach, 0) for reach in reaches)
        self.high = 0 if 0 in shape else sum(max(reach, 0) for reach in reaches) + size
        unit_axis = _unit_axis(shape, strides)
        rows_are_aligned = all(
            axis == unit_axis or stride * size % WIDEST_ACCESS_BYTES == 0
            for axis, stride in enumerate(strides)
        )
        is_small = all(0 <= number < 2**31 for number in (*shape, *strides))
        self.unaligned_kind = ArrayKind(dtype, len(shape), unit_axis, False, is_small)
        self.aligned_kind = self.unaligned_kind._replace(is_aligned=rows_are_aligned)


def _unit_axis(shape: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    if shape and (shape[-1] <= 1 or 0 in shape):
        return len(shape) - 1
    return next((axis for axis in reversed(range(len(shape))) if strides[axis] == 1), None)


@lru_cache(maxsize=4096)
def layout_of(dtype: Any, shape: Sequence[int], strides: Sequence[int] | None = None) -> Layout:
    """Takes any library's dtype. Without strides, the array is packed in C order."""
    if strides is None:
        strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return Layout(as_dtype(dtype), tuple(shape), tuple(strides))


@lru_cache(maxsize=4096)
def layout_from_bytes(dtype: Any, shape: tuple[int, ...], byte_strides: tuple[int, ...]) -> Layout:
    size = as_dtype(dtype).itemsize
    if any(
        stride % size and extent > 1 for extent, stride in zip(shape, byte_strides, strict=True)
    ):
        raise InvalidValueError(
            f"strides must be multiples of the {size}-byte element; got {byte_strides}"
        )
    return layout_of(dtype, shape, tuple(stride // size for stride in byte_strides))


class Probe(NamedTuple):
    """How to read a library's arrays quickly. The texts are expressions of an array `{0}`."""

    pointer: str
    layout: str
    """Everything but the pointer that the array's view depends on."""
    current_stream: Callable[[int], int]
    """The stream that the library now uses on a device."""


class ArrayView(NamedTuple):
    """A host function that only launches reads just the first three fields."""

    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: Layout
    device: int
    owner: Any
    is_read_only: bool
    probe: Probe | None

    @classmethod
    def of(
        cls,
        pointer: int,
        layout: Layout,
        device: int,
        owner: Any = None,
        is_read_only: bool = False,
        probe: Probe | None = None,
    ) -> "ArrayView":
        return cls(
            pointer, layout.shape, layout.strides, layout, device, owner, is_read_only, probe
        )

    @property
    def kind(self) -> ArrayKind:
        if not self.pointer % WIDEST_ACCESS_BYTES:
            return self.layout.aligned_kind
        if self.pointer % (size := self.layout.dtype.itemsize):
            raise InvalidValueError(
                f"an array's address must be a multiple of its {size}-byte element; "
                f"got {self.pointer:#x}"
            )
        return self.layout.unaligned_kind

    @property
    def span(self) -> tuple[int, int]:
        return self.pointer + self.layout.low, self.pointer + self.layout.high

    def subview(self, slices: Sequence[tuple[int, int, int, bool]]) -> "ArrayView":
        """Takes an offset, a size and a step for each axis, and whether the axis stays."""
        pointer, shape, strides = self.pointer, [], []
        for axis, (offset, size, step, is_kept) in enumerate(slices):
            extent, last = self.shape[axis], offset + (size - 1) * step
            if size < 0 or (size and not (0 <= offset < extent and 0 <= last < extent)):
                raise InvalidValueError(
                    f"{size} elements from {offset} on do not fit axis {axis} with size {extent}"
                )
            pointer += offset * self.strides[axis] * self.layout.dtype.itemsize
            shape += [size] * is_kept
            strides += [self.strides[axis] * step] * is_kept
        layout = layout_of(self.layout.dtype, tuple(shape), tuple(strides))
        return ArrayView.of(pointer, layout, self.device, self.owner)

    def as_numpy(self) -> np.ndarray[Any, Any]:
        """The same host memory. The result does not keep it alive."""
        (low, high), dtype = self.span, self.layout.dtype.dtype
        if low == high:
            return np.empty(self.shape, dtype)
        memory = memoryview((ctypes.c_char * (high - low)).from_address(low))
        byte_strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, memory, self.pointer - low, byte_strides)


def are_disjoint(views: Sequence[ArrayView]) -> bool:
    end = 0
    for low, high in sorted([view.span for view in views]):
        if low < end:
            return False
        end = high
    return True
