"""A group's own copy of a tile into shared memory, for any strides and any alignment."""

import math as host_math
import operator
from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue

from gpucoop.builder import control, dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.arrays import Array
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.instructions import word
from gpucoop.builder.math import clamp
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit
from gpucoop.builder.values import Integer, Value, cast, to_index
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.arrays import alignment_of_rows

_FEWEST_ASYNCHRONOUS_BYTES = 4
_IN_FLIGHT = 4


def piece_bytes(array: Array) -> int:
    """The bytes that one access takes. One that is not asynchronous takes a single element."""
    alignment, itemsize = alignment_of_rows(array.ssa), array.dtype.itemsize
    return max(alignment, itemsize) if alignment >= _FEWEST_ASYNCHRONOUS_BYTES else itemsize


def is_asynchronous(array: Array) -> bool:
    return piece_bytes(array) >= _FEWEST_ASYNCHRONOUS_BYTES


@func
def copy_tile(group: Group, array: Array, origin: Sequence[Integer], stage: Array) -> None:
    """Copies a tile, with zeros outside the array. If `is_asynchronous`, it only starts."""
    unit, (rows, columns) = piece_bytes(array) // array.dtype.itemsize, stage.type.get_shape()
    # Neighbouring threads take neighbours in the array, and each keeps to one place across.
    is_transposed = types.strides_of(array.type)[-2:] == (1, None)
    lines, across = (columns, rows) if is_transposed else (rows, columns // unit)
    width = host_math.gcd(across, group.count())
    height, inside = group.count() // width, _Inside(array, origin, (rows, columns))
    line, place = (each.view(dtypes.int32) for each in divmod(word(group.rank()), width))
    in_flight = host_math.gcd(lines // height, _IN_FLIGHT) if lines % height == 0 else 1
    for offset in range(0, across, width):
        for first in range(line, lines, in_flight * height):
            pairs = [(first + n * height, place + offset) for n in control.unroll(in_flight)]
            places = [(b, a) if is_transposed else (a, b * unit) for a, b in pairs]
            _copy_pieces(
                array, origin, stage, places, [inside.count(i, j, unit) for i, j in places]
            )


@func
def copy_elements(group: Group, array: Array, origin: Sequence[Integer], stage: Array) -> None:
    """The same for any origin, slowly."""
    rows, columns = stage.type.get_shape()
    inside = _Inside(array, origin, (rows, columns))
    for place in range(group.rank(), rows * columns, group.count()):
        row, column = divmod(place, columns)
        source = (*origin[:-2], origin[-2] + row, origin[-1] + column)
        stage[row, column] = array[source] if inside.count(row, column, 1) else array.dtype(0)


@func
def _copy_pieces(
    array: Array,
    origin: Sequence[Integer],
    stage: Array,
    places: Sequence[tuple[Integer, Integer]],
    counts: list[Value],
) -> None:
    sources = [(*origin[:-2], origin[-2] + row, origin[-1] + column) for row, column in places]
    pieces = list(zip(sources, counts, places, strict=True))
    if is_asynchronous(array):
        for source, count, place in pieces:
            _start_copy(array, source, count, stage, place)
    else:
        items = [array[source] if count > 0 else array.dtype(0) for source, count, _ in pieces]
        for place, item in zip(places, items, strict=True):
            stage[place] = item


class _Inside:
    """The rows and the columns of a tile that lie in its array, in 32 bits."""

    def __init__(self, array: Array, origin: Sequence[Integer], shape: tuple[int, int]) -> None:
        def clamped(bound: Integer, most: int) -> Value:
            return cast(clamp(bound, 0, most), dtypes.int32)

        axes = list(zip(origin, array.shape, strict=True))
        has_matrix = reduce(operator.and_, ((at >= 0) & (at < n) for at, n in axes[:-2]), True)
        (self._top, self._left), (bottom, self._right) = (
            [
                clamped(extent * is_end - at, most)
                for (at, extent), most in zip(axes[-2:], shape, strict=True)
            ]
            for is_end in (0, 1)
        )
        self._bottom = select(has_matrix, bottom, 0)

    def count(self, row: Integer, column: Integer, unit: int) -> Value:
        """How many elements of a piece lie in the array. The origin is a multiple of the unit."""
        has_start = (row >= self._top) & (row < self._bottom) & (column >= self._left)
        return select(has_start, clamp(self._right - column, 0, unit), 0)


def _start_copy(
    array: Array, source: Sequence[Integer], count: Value, stage: Array, place: Sequence[Integer]
) -> None:
    present = cast(count * array.dtype.itemsize, dtypes.int32).ssa
    read, written = list(map(to_index, source)), list(map(to_index, place))
    size = {"size": IntegerAttr(piece_bytes(array), 64)}
    operands: list[SSAValue | list[SSAValue]] = [array.ssa, read, present, stage.ssa, written]
    emit(nvvm.CopyAsyncOp.build(operands=operands, properties=size))
