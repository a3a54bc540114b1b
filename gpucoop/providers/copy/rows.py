"""What the copy kernels share: rows of flat memory, read and written in aligned pieces.

A kernel sees each array as the memory that it spans. An index into that tells how an address is
aligned, so the kernels need no more than one variant for all that is not aligned throughout.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gpucoop.builder import dtypes, host
from gpucoop.builder.arrays import Array
from gpucoop.builder.control import unroll
from gpucoop.builder.coordinates import block_idx
from gpucoop.builder.dtypes import DType
from gpucoop.builder.math import maximum, minimum
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.values import Integer, Value, cast
from gpucoop.builder.vectors import reinterpret
from gpucoop.providers.copy.base import Copy
from gpucoop.strided.layout import Axis
from gpucoop.target import WIDEST_ACCESS_BYTES

THREADS = 256
WORD_BYTES = 4


def per_word(dtype: DType) -> int:
    return max(WORD_BYTES // dtype.itemsize, 1)


def is_constant(number: Integer, constant: int) -> bool:
    return isinstance(number, int) and number == constant


class Row(NamedTuple):
    memory: Array | Value
    """An array of bits, or one value that stands for every element."""
    start: Integer
    length: Integer
    is_aligned: bool
    """Whether each vector that is asked for is aligned, and if written, all in or all out."""
    step: Integer = 1

    def read(self, position: Integer, count: int) -> list[Value]:
        """Elements from `position` on. Those outside the row are junk, which spares branches."""
        if isinstance(self.memory, Value):
            return [self.memory] * count
        if is_constant(self.step, -1):
            mirror = Row(self.memory, self.start - self.length + 1, self.length, False)
            return mirror.read(self.length - count - position, count)[::-1]
        if is_constant(self.step, 1) and self.is_aligned:
            size = min(count & -count, WIDEST_ACCESS_BYTES // self.memory.dtype.itemsize)
            return [x for i in range(0, count, size) for x in self._piece(position + i, size)]
        size = per_word(self.memory.dtype)
        if is_constant(self.step, 1) and size > 1 and count % size == 0:
            return self._read_shifted(position, count, size)
        places = (self._clamped(position + i) for i in range(count))
        return [self.memory[self.start + place * self.step] for place in places]

    def _clamped(self, position: Integer) -> Value:
        return minimum(position if self.is_aligned else maximum(position, 0), self.length - 1)

    def _piece(self, position: Integer, size: int) -> list[Value]:
        """The aligned vector that holds an element."""
        assert isinstance(self.memory, Array)
        return list(self.memory.load(self.start + self._clamped(position) & -size, size))

    def _read_shifted(self, position: Integer, count: int, size: int) -> list[Value]:
        """Narrow elements at any address, cut out of the words around them."""
        pieces = (self._piece(position + i, size) for i in range(0, count + 1, size))
        words = [dtypes.uint64(reinterpret(piece, dtypes.uint32)[0]) for piece in pieces]
        shift = dtypes.uint32(self.start + position & size - 1) * self.memory.dtype.bits
        pairs = (high << 32 | low for low, high in pairwise(words))
        return reinterpret([dtypes.uint32(pair >> shift) for pair in pairs], self.memory.dtype)

    @func
    def write(self, position: Integer, items: Sequence[Value]) -> None:
        """Write an aligned vector, or as much of it as lies in the row."""
        assert isinstance(self.memory, Array)
        index, count = self.start + position * self.step, len(items)
        if (self.is_aligned or position >= 0) and position + count <= self.length:
            self.memory.store(index & -count, items)
        elif count > 1 and not self.is_aligned:
            for i in unroll(count):
                if 0 <= position + i < self.length:
                    self.memory[index + i] = items[i]


class Side(NamedTuple):
    memory: Array | Value
    first: Value
    dtype: DType
    is_aligned: bool

    def row(self, offset: Integer, length: Integer, step: Integer = 1) -> Row:
        memory = self.memory if isinstance(self.memory, Array) else _as_bits(self.memory)
        return Row(memory, self.first + offset, length, self.is_aligned, step)


class Sides(NamedTuple):
    """The two ends of a copy, as a kernel takes them."""

    destination: Side
    source: Side

    @classmethod
    def of(cls, copy: Copy) -> "Sides":
        def side(array: Array | Value) -> Side:
            memory, first = host.span(array) if isinstance(array, Array) else (array, 0)
            return Side(memory, cast(first, index_dtype(copy)), array.dtype, copy.traits.aligned)

        return cls(side(copy.destination), side(copy.source))

    @property
    def block(self) -> Value:
        return cast(block_idx.x, self.destination.first.dtype)

    def converted(self, items: Sequence[Value]) -> list[Value]:
        """The source's bits as the destination's."""
        wanted, given = self.destination.dtype, self.source.dtype
        if wanted.ir_type == given.ir_type:
            return list(items)
        numbers = (each != 0 if given is dtypes.bool else each.view(given) for each in items)
        return [_as_bits(cast(number, wanted)) for number in numbers]


def _as_bits(number: Value) -> Value:
    bits = dtypes.integer(8 * number.dtype.itemsize, signed=False)
    return cast(number, bits) if number.dtype is dtypes.bool else number.view(bits)


def index_dtype(copy: Copy) -> DType:
    return dtypes.int32 if copy.traits.small else dtypes.int64


def kernel_axes(copy: Copy) -> list[Axis[Integer]]:
    """The axes in the kernel's index type. Strides of 0, 1 and -1 stay constants."""
    dtype = index_dtype(copy)

    def stride(number: Integer) -> Integer:
        return number if isinstance(number, int) and abs(number) <= 1 else cast(number, dtype)

    return [
        Axis(cast(extent, dtype), stride(written), stride(read))
        for extent, written, read in copy.axes()
    ]


def split(number: Integer, divisor: Integer) -> tuple[Value, Value]:
    """`divmod` of numbers that are not negative, which spares the corrections for signs."""
    assert isinstance(number, Value)
    unsigned = dtypes.integer(number.dtype.bits, signed=False)
    quotient = cast(cast(number, unsigned) // cast(divisor, unsigned), number.dtype)
    return quotient, number - quotient * divisor


def locate(axes: Sequence[Axis[Integer]], number: Integer) -> Axis[Integer]:
    """How far on each side the element lies that has this number along the axes, inner first."""
    written: Integer = 0
    read: Integer = 0
    for position, axis in enumerate(axes):
        number, index = split(number, axis.extent) if position + 1 < len(axes) else (0, number)
        written, read = written + index * axis.destination, read + index * axis.source
    return Axis(1, written, read)


def length_of(axes: Sequence[Axis[Integer]]) -> Integer:
    length: Integer = 1
    for axis in axes:
        length = length * axis.extent
    return length
