"""An array as the runtime sees it: an address, a layout, and the coarse facts that follow."""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpucoop.builder.dtypes import DType, as_dtype, numpy_dtype
from gpucoop.errors import InvalidValueError
from gpucoop.strided import rules
from gpucoop.strided.layout import packed_strides
from gpucoop.strided.rules import Footprint, may_overlap
from gpucoop.target import WIDEST_ACCESS_BYTES
from gpucoop.tma import MAX_TENSOR_EXTENT

HOST = -1
"""The device number of an array in host memory."""


class ArrayKind(NamedTuple):
    """All of an array that compiled code is specialized for. Extents are not part of it."""

    dtype: DType
    strides: tuple[int | None, ...]
    """The strides in elements; None for each that stays a run-time value."""
    alignment: int = 1
    """The address, and every run-time stride, is a multiple of this many bytes."""
    is_small: bool = False
    is_disjoint: bool = False
    is_on_host: bool = False
    """Whether the program wants it in host memory. If not, a call on a GPU uploads it."""


class Layout:
    """The element type, shape and strides of an array. Only one with a `kind` suits a program.

    `low` and `high` bound its bytes, counted from the first element.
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
    def has_whole_strides(self) -> bool:
        axes = zip(self.shape, self.byte_strides, strict=True)
        return not any(stride % self.element.itemsize and extent > 1 for extent, stride in axes)

    @cached_property
    def is_small(self) -> bool:
        return all(0 <= number <= MAX_TENSOR_EXTENT for number in (*self.shape, *self.strides))

    @cached_property
    def unaligned_kind(self) -> ArrayKind:
        dtype, unit = as_dtype(self.element), _unit_axis(self.shape, self.strides)
        if not self.has_whole_strides:
            raise InvalidValueError(
                f"strides must be multiples of the {dtype.itemsize}-byte element; "
                f"got {self.byte_strides}"
            )
        strides = tuple(1 if axis == unit else None for axis in range(len(self.shape)))
        return ArrayKind(dtype, strides, 1, self.is_small)

    @cached_property
    def aligned_kind(self) -> ArrayKind:
        """The kind at an address that is a multiple of 16."""
        kind = self.unaligned_kind
        is_aligned = self.alignment(kind.strides) == WIDEST_ACCESS_BYTES
        return kind._replace(alignment=WIDEST_ACCESS_BYTES) if is_aligned else kind

    def alignment(self, known_strides: Sequence[int | None]) -> int:
        """The bytes, up to 16, that divide every stride but the known ones."""
        pairs = zip(self.strides, known_strides, strict=True)
        steps = (stride * self.element.itemsize for stride, known in pairs if known is None)
        return math.gcd(WIDEST_ACCESS_BYTES, *steps)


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


@dataclass(slots=True, eq=False)
class ArrayView:
    pointer: int
    layout: Layout
    device: int
    owner: Any = None
    """The object that keeps the memory alive."""
    library: "Library | None" = None
    """The owner's library, if the owner is an array of one that we know."""
    is_read_only: bool = False
    stream: int | None = None
    """The stream that a foreign array names as its own."""
    is_whole: bool = True
    """Whether this is all of the owner, laid out as that is."""
    shape: tuple[int, ...] = field(init=False)
    strides: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.shape, self.strides = self.layout.shape, self.layout.strides

    def __index__(self) -> int:
        """Among a kernel's parameters, a view is packed as its address."""
        return self.pointer

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout.element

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
        same = self.device, self.owner, self.library, self.is_read_only, self.stream
        return ArrayView(pointer, layout, *same, is_whole=False)

    def sliced(self, axis: int, start: int, count: int) -> "ArrayView":
        """The view of at most `count` positions of an axis."""
        shape, strides = list(self.shape), self.layout.byte_strides
        shape[axis] = min(count, shape[axis] - start)
        layout = layout_from_bytes(self.dtype, tuple(shape), strides)
        return self.at(self.pointer + start * strides[axis], layout)

    @property
    def footprint(self) -> Footprint:
        layout = self.layout
        return Footprint(self.pointer, self.shape, layout.byte_strides, layout.element.itemsize)

    def meets(self, other: "ArrayView") -> bool:
        """Whether the two may share a byte."""
        (low, high), (start, end) = self.span, other.span
        return low < end and start < high and may_overlap(self.footprint, other.footprint)

    def as_numpy(self) -> np.ndarray[Any, Any]:
        """The same host memory, which the result keeps alive."""
        (low, high), element = self.span, self.layout.element
        if low == high:
            return np.empty(self.shape, element)
        memory: Any = _Memory.from_address(low)
        memory.owner = self.owner
        whole = np.lib.stride_tricks.as_strided(np.frombuffer(memory, np.uint8), [high - low])
        array = np.ndarray(self.shape, element, whole, self.pointer - low, self.layout.byte_strides)
        array.flags.writeable = not self.is_read_only
        return array


class Allocation:
    """The owner of memory that is no array for the user. It lives as long as any view of it."""

    def __init__(self, memory: Any = None) -> None:
        self.memory = memory


class _Memory(ctypes.Structure):
    """The first byte of some memory. Unlike an array type, it needs no class for each size."""

    _fields_ = (("first", ctypes.c_char),)


class Library(ABC):
    """How to read and make the arrays of NumPy, torch or CuPy.

    The fast path pastes the texts into its source. They are expressions of an array `{0}`.
    """

    pointer: ClassVar[str]
    layout: ClassVar[str]
    """Everything but the pointer that the array's view depends on."""
    gradient: ClassVar[str] = "None"
    gradient_mode: ClassVar[str] = "None"
    """What `gradient_problem` depends on: of the array, and of the library's settings."""
    mode: ClassVar[str] = "None"
    """The settings that decide whether any call is allowed, and that `matcher` misses."""
    names: dict[str, Any] = {}  # noqa: RUF012
    """What those expressions name."""
    knows_graphs: ClassVar[bool] = False
    """Whether what it allocates during a capture stays reserved for the graph."""
    note_writes: Callable[[tuple[Any, ...]], object] | None = None
    """Tells the library that arrays change, so that autograd notices if it had saved one."""

    @abstractmethod
    def view(self, array: Any) -> ArrayView: ...

    @abstractmethod
    def allocator(self, layout: Layout, device: int) -> Callable[[], Any]:
        """A function that makes an uninitialized array, on the stream that is current then."""

    @abstractmethod
    def array_of(self, view: ArrayView) -> Any:
        """A view of one of its arrays, as an array that shares the memory."""

    def address(self, array: Any) -> int:
        """Where an array from `allocator` starts."""
        return self.view(array).pointer

    def gradient_problem(self, array: Any) -> str | None:
        """How a call without a gradient would lose one that the array carries."""
        return None

    def can_repeat(self, view: ArrayView) -> bool:
        """Whether the expressions tell this array from every one that would be refused."""
        return True

    def matcher(self, arrays: Sequence[Any]) -> Callable[..., bool] | None:
        """A test that as many other arrays have the same `layout` and `gradient`.

        It is quicker than those expressions, and may say no where it is unsure.
        """
        return None

    def current_stream(self, device: int) -> int:
        return 0

    def stream_object(self, device: int) -> Any:
        """What keeps the current stream from being destroyed, if anything does."""
        return None

    def on_stream(self, stream: int, device: int) -> AbstractContextManager[Any]:
        """Makes a stream the current one."""
        return nullcontext()

    def keep_for(self, array: Any, stream: Any) -> bool:
        """Have the memory outlast what is queued on a user's stream. False if it cannot."""
        return False


def overlapping_runs(views: Sequence[ArrayView]) -> list[tuple[int, int, list[ArrayView]]]:
    """The views in groups whose spans meet, each after the bounds of the whole group."""
    runs: list[tuple[int, int, list[ArrayView]]] = []
    for view in sorted(views, key=lambda view: view.span):
        low, high = view.span
        if runs and low < runs[-1][1]:
            start, end, members = runs.pop()
            runs.append((start, max(end, high), [*members, view]))
        else:
            runs.append((low, high, [view]))
    return runs
