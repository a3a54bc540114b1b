"""An array as the runtime sees it: an address, a layout, and the coarse facts that follow."""

import ctypes
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import DType, as_dtype, numpy_dtype
from gpucoop.dialects import types
from gpucoop.dialects.facts import Facts
from gpucoop.errors import InvalidValueError
from gpucoop.strided import rules
from gpucoop.strided.layout import packed_strides
from gpucoop.strided.rules import Footprint, may_overlap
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
    """`low` and `high` bound the bytes, counted from the first element.

    It describes arrays of any element. Only those with a `kind` can be passed to a program.
    """

    def __init__(
        self, element: np.dtype[Any], shape: tuple[int, ...], byte_strides: tuple[int, ...]
    ) -> None:
        self.element, self.shape, self.byte_strides = element, shape, byte_strides
        self.strides = tuple(stride // (element.itemsize or 1) for stride in byte_strides)
        self.low, self.high = Footprint(0, shape, byte_strides, element.itemsize).bounds

    @cached_property
    def self_overlap_problem(self) -> str | None:
        """Why the array cannot be written to. Strides are given in elements where they can be."""
        size = self.element.itemsize
        if size and any(stride % size for stride in self.byte_strides):
            return rules.self_overlap_problem(self.shape, self.byte_strides, size)
        return rules.self_overlap_problem(self.shape, self.strides) if size else None

    @cached_property
    def unaligned_kind(self) -> ArrayKind:
        dtype, shape = as_dtype(self.element), self.shape
        axes = zip(shape, self.byte_strides, strict=True)
        if any(stride % dtype.itemsize and extent > 1 for extent, stride in axes):
            raise InvalidValueError(
                f"strides must be multiples of the {dtype.itemsize}-byte element; "
                f"got {self.byte_strides}"
            )
        is_small = all(0 <= number < 2**31 for number in (*shape, *self.strides))
        return ArrayKind(dtype, len(shape), _unit_axis(shape, self.strides), False, is_small)

    @cached_property
    def aligned_kind(self) -> ArrayKind:
        """The kind at an address that is a multiple of 16."""
        kind = self.unaligned_kind
        rows_are_aligned = all(
            axis == kind.unit_axis or stride * kind.dtype.itemsize % WIDEST_ACCESS_BYTES == 0
            for axis, stride in enumerate(self.strides)
        )
        return kind._replace(is_aligned=rows_are_aligned)


def _unit_axis(shape: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    if shape and (shape[-1] <= 1 or 0 in shape):
        return len(shape) - 1
    return next((axis for axis in reversed(range(len(shape))) if strides[axis] == 1), None)


@lru_cache(maxsize=4096)
def layout_of(dtype: Any, shape: Sequence[int], strides: Sequence[int] | None = None) -> Layout:
    """Takes any library's dtype. Without strides, the array is packed in C order."""
    element = _element_of(dtype)
    if strides is None:
        strides = packed_strides(shape)
    return Layout(element, tuple(shape), tuple(stride * element.itemsize for stride in strides))


layout_from_bytes = lru_cache(maxsize=4096)(Layout)


def _element_of(dtype: Any) -> np.dtype[Any]:
    if type(dtype).__module__ != "torch":
        element: np.dtype[Any] = np.dtype(dtype)
        return element
    name = str(dtype).removeprefix("torch.")
    try:
        return numpy_dtype(name)
    except TypeError:  # What NumPy has no name for is so many bytes, under torch's name.
        return np.dtype([(name, f"V{dtype.itemsize}")])


class Probe(NamedTuple):
    """How to read a library's arrays quickly. The texts are expressions of an array `{0}`."""

    pointer: str
    layout: str
    """Everything but the pointer that the array's view depends on."""
    current_stream: Callable[[int], int]
    """The stream that the library now uses on a device."""
    allocate: Callable[[int, int], tuple[int, Any]]
    """Takes a device and a size. Gives the address of new memory, and the object that holds it."""
    knows_graphs: bool
    """Whether what it allocates during a capture stays reserved for the graph."""
    identify: Callable[[Any], tuple[int, Hashable]]
    """An array's pointer, and all else that a library call on it depends on."""
    stream_object: Callable[[int], Any] = lambda device: None
    """What keeps the current stream of a device from being destroyed, if anything does."""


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
        kind = self.layout.unaligned_kind
        if self.pointer % (size := kind.dtype.itemsize):
            raise InvalidValueError(
                f"an array's address must be a multiple of its {size}-byte element; "
                f"got {self.pointer:#x}"
            )
        return kind

    @property
    def span(self) -> tuple[int, int]:
        return self.pointer + self.layout.low, self.pointer + self.layout.high

    def at(self, pointer: int, layout: Layout) -> "ArrayView":
        """Another view of the same memory."""
        return ArrayView(pointer, layout.shape, layout.strides, layout, *self[4:])

    @property
    def footprint(self) -> Footprint:
        layout = self.layout
        return Footprint(self.pointer, self.shape, layout.byte_strides, layout.element.itemsize)

    def meets(self, other: "ArrayView") -> bool:
        """Whether the two may share a byte."""
        (low, high), (start, end) = self.span, other.span
        return low < end and start < high and may_overlap(self.footprint, other.footprint)

    def as_numpy(self) -> np.ndarray[Any, Any]:
        """The same host memory. The result does not keep it alive."""
        (low, high), element = self.span, self.layout.element
        if low == high:
            return np.empty(self.shape, element)
        memory = memoryview((ctypes.c_char * (high - low)).from_address(low))
        return np.ndarray(self.shape, element, memory, self.pointer - low, self.layout.byte_strides)


def are_disjoint(views: Sequence[ArrayView]) -> bool:
    end = 0
    for low, high in sorted([view.span for view in views]):
        if low < end:
            return False
        end = high
    return True
