"""Loads and stores of tiles, in the widest accesses that are known, or found, to be safe."""

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from xdsl.ir import SSAValue

from gpucoop.builder import atomic, control, dtypes
from gpucoop.builder.arithmetic import select
from gpucoop.builder.coop.groups import Group
from gpucoop.builder.instructions import shuffle
from gpucoop.builder.values import Value, apply
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.arrays import alignment_of_rows
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.tile.accesses import AtomicAddOp, IndicesOp, LoadOp, StoreOp
from gpucoop.dialects.tile.layouts import QUAD, TileType, type_of_tile
from gpucoop.providers.tiles import fragments, matrices
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.providers.tiles.places import Fragment, Place
from gpucoop.target import WIDEST_ACCESS_BYTES, Target

_WORD_BYTES = 4
_MOST_KEPT_INDICES = 8
"""More are counted where they are needed. Moved out of a loop, each would hold a register."""


def load(op: LoadOp) -> list[SSAValue]:
    _remark_if_narrow(op, type_ := type_of_tile(op.result))
    return [fragments.pack(type_, load_registers(type_, Place.of(op, type_)))]


def load_registers(type_: TileType, place: Place) -> Rows:
    def read(place: Place, count: int) -> Rows:
        own = Fragment(type_, place, max(count, type_.run))
        starts = type_.column_offsets[::count]
        rows = [[x for j in starts for x in _read(own, i, j, count)] for i in type_.row_offsets]
        registers = fragments.as_registers(type_, rows)
        return list(map(_regrouped, registers)) if count > type_.run else registers

    if matrices.suits(type_, place):
        return matrices.load(type_, place)
    # Runs of several elements are vectors as they are, and L1 makes up for their half sectors.
    widest = _widest(type_, place) if type_.run == 1 else type_.run
    registers: Rows = _in_vectors(type_, place, widest, read)
    return registers


def _read(own: Fragment, row: int, column: int, count: int) -> list[Value]:
    def items() -> list[Value]:
        index = own.index(row, column)
        return list(own.array.load(index, count)) if count > 1 else [own.array[index]]

    return list(
        control.cond(own.is_inside(row, column), items, lambda: [own.array.dtype(0)] * count)
    )


def store(op: StoreOp, target: Target) -> list[SSAValue]:
    type_, registers = type_of_tile(op.tile), fragments.registers_of(op.tile)
    place = Place.of(op, type_)
    _remark_if_narrow(op, type_)
    if target.has_tma and matrices.suits(type_, place):
        matrices.store(type_, registers, place)
    else:
        store_registers(type_, registers, place)
    return []


def store_registers(type_: TileType, registers: Rows, place: Place) -> None:
    def write(place: Place, count: int) -> None:
        rows = list(map(_regrouped, registers)) if count > type_.run else registers
        own = Fragment(type_, place, max(count, type_.run))
        for i, j, items in _pieces(type_, fragments.as_elements(type_, rows), count):
            control.cond(own.is_inside(i, j), partial(_write, own, i, j, items))

    widest = _widest(type_, place)
    _once(type_, place, partial(_in_vectors, type_, place, widest, write))


def _write(own: Fragment, row: int, column: int, items: list[Value]) -> None:
    if len(items) > 1:
        own.array.store(own.index(row, column), items)
    else:
        own.array[own.index(row, column)] = items[0]


def atomic_add(op: AtomicAddOp) -> list[SSAValue]:
    def add_all() -> None:
        own = Fragment(type_, place, type_.run)
        for i, j, (item,) in _pieces(type_, fragments.elements_of(op.tile), 1):
            control.cond(own.is_inside(i, j), partial(add, own.index(i, j), item))

    def add(index: Any, item: Value) -> None:
        atomic.add(place.array, index, item)

    place = Place.of(op, type_ := type_of_tile(op.tile))
    _once(type_, place, add_all)
    return []


def _pieces(type_: TileType, rows: Rows, count: int) -> Iterator[tuple[int, int, list[Value]]]:
    """A thread's elements, so many at a time, after the row and the column of the first."""
    for i, row in zip(type_.row_offsets, rows, strict=True):
        for j, items in zip(type_.column_offsets[::count], in_runs(row, count), strict=True):
            yield i, j, items


def _once(type_: TileType, place: Place, write: Callable[[], None]) -> None:
    """Of the threads that hold the same element, the first writes it."""
    row, column = fragments.place_in_warp(type_)
    places = zip((place._replace(row=row).row_of_warp, column), type_.shape, strict=True)
    control.cond(reduce(operator.and_, (own == 0 for own, n in places if n == 1), True), write)


def _in_vectors(
    type_: TileType, place: Place, count: int, access: Callable[[Place, int], Any]
) -> Any:
    """Accesses so many elements at a time, if each vector is aligned, and inside or outside."""
    array, column = place.array, place.column
    if count == 1 or not types.is_global(array.type):
        return access(place, count)
    if alignment_of_rows(array.ssa) < min(count * array.dtype.itemsize, WIDEST_ACCESS_BYTES):
        return access(place, 1)
    extent, is_a_row = array.shape[-1], array.ndim == 1
    is_whole = column + type_.shape[1] <= extent
    # A row, such as a bias, is too short for vectors at its edge to be worth a test for each.
    is_whole = is_whole & (column >= 0) if is_a_row else is_whole | (extent % count == 0)
    # The mask lets the alignment be proved.
    aligned = place._replace(column=column & -count, is_inside=is_a_row)
    return control.cond(
        is_whole & (column % count == 0), partial(access, aligned, count), partial(access, place, 1)
    )


def _remark_if_narrow(op: LoadOp | StoreOp, type_: TileType) -> None:
    if 1 in type_.shape or not types.is_global(op.array.type):
        return
    size, first = type_.run * types.bytes_of(type_.element), types.constant_integer(op.origin[-1])
    if type_.run == 1 and size < _WORD_BYTES:
        reason = "load the tile with like= the array's dtype"
    elif alignment_of_rows(op.array) < min(
        size * (QUAD if type_.run == 1 else 1), WIDEST_ACCESS_BYTES
    ):
        reason = (
            f"make the rows contiguous, and pad them to multiples of {WIDEST_ACCESS_BYTES} bytes"
        )
    elif (first or 0) % type_.run:
        reason = f"start at a column that is a multiple of {type_.run}"
    else:
        return
    add_remark(op, op.name, "an element at a time", {"vectors": reason}, is_slow=True)


def _widest(type_: TileType, place: Place) -> int:
    """A quad whose runs are words would access half a sector, so its lanes regroup four runs."""
    has_words = type_.run * types.bytes_of(type_.element) == _WORD_BYTES
    can_regroup = has_words and 1 not in type_.shape and types.is_global(place.array.type)
    if can_regroup and alignment_of_rows(place.array.ssa) == WIDEST_ACCESS_BYTES:
        return type_.run * (QUAD if len(type_.column_offsets) % (QUAD * type_.run) == 0 else 1)
    return type_.run


def _regrouped(words: list[Value]) -> list[Value]:
    """Transposes each four words of the four lanes of a quad, by swapping blocks of them twice."""
    words, lane = list(words), fragments.lane()
    for distance in (1, 2):
        is_upper = lane & distance != 0
        for low in (n for n in range(len(words)) if not n & distance):
            a, b = words[low], words[low + distance]
            other = shuffle("bfly", -1, select(is_upper, a, b), distance)
            words[low], words[low + distance] = (
                select(is_upper, other, a),
                select(is_upper, b, other),
            )
    return words


def indices(op: IndicesOp) -> list[SSAValue]:
    type_ = type_of_tile(op.result)
    row, column = fragments.place_in_warp(type_)
    row += fragments.first_row_of_warp(Group(op.group_type))
    first = row * (type_.shape[0] > 1) + column * (type_.shape[1] > 1)
    if len(type_.registers) > _MOST_KEPT_INDICES:
        first = apply(nvvm.OpaqueOp, dtypes.int32, first)
    numbers = [[first + (i + j) for j in type_.column_offsets] for i in type_.row_offsets]
    return [fragments.pack(type_, numbers)]
