"""A store of a tile by TMA. Each warp passes its rows through panels of its own, and goes on."""

import operator
from functools import reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, Window, shared_type
from gpucoop.builder.control import unroll
from gpucoop.builder.coop.groups import PHYSICAL_WARP, this_block
from gpucoop.builder.instructions import warp_barrier, word
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Condition, Integer, Value, to_index
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.attributes import to_attributes
from gpucoop.dialects.swizzles import widest_swizzle
from gpucoop.dialects.tile.layouts import WARP_ROWS, TileType
from gpucoop.providers.rings import coordinate
from gpucoop.providers.tiles import matrices
from gpucoop.providers.tiles.accesses import store_registers
from gpucoop.providers.tiles.fragments import Rows, in_runs
from gpucoop.providers.tiles.places import Place
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES


class Staging(NamedTuple):
    """Shared memory with so many bytes for each warp, by its number in the block."""

    offset: int
    warp_bytes: int


def panel_type(tile: TileType) -> types.ArrayType:
    dtype = dtypes.from_ir(tile.element)
    width = widest_swizzle(tile.shape[1] * dtype.itemsize).width.data
    return shared_type((WARP_ROWS, width // dtype.itemsize), dtype, swizzled=True)


class _Panels(NamedTuple):
    """Panels that lie in a row in shared memory, and hold a part of a warp's rows of a tile."""

    tile: TileType
    dtype: dtypes.DType
    offset: Value
    numbers: range
    """Which of the warp's panels they are. Those count along the rows, and then down."""

    @property
    def columns(self) -> int:
        return panel_type(self.tile).get_shape()[1]

    def array(self, number: Integer) -> Array:
        type_ = panel_type(self.tile)
        offset = self.offset + (number - self.numbers.start) * types.bytes_of(type_)
        return Array(emit(kernel.SharedOp(type_, to_index(offset))).result, self.dtype)

    def place(self, number: Integer, corner: Window) -> Window:
        array, (*outer, row, column) = corner
        across = self.tile.shape[1] // self.columns
        down = number // across * self.tile.warps * WARP_ROWS
        return Window(array, (*outer, row + down, column + number % across * self.columns))


def store(
    tile: TileType, registers: Rows, corner: Window, map_: SSAValue, staging: Staging
) -> None:
    """`corner` is where the warp's first row goes, in an argument of the kernel.

    The warp fills all of its panels at once, since each round waits and has a fence.
    """
    panel, (array, origin) = panel_type(tile), corner
    part = TileType((WARP_ROWS, panel.get_shape()[1]), tile.element, 1, tile.run)
    parts, slots = _in_panels(registers, part), staging.warp_bytes // types.bytes_of(panel)
    offset = staging.offset + word(this_block().rank()) // WARP_SIZE * staging.warp_bytes
    for index, extent in zip(origin[:-2], array.shape, strict=False):  # TMA would pass over it.
        check(index < extent, "index ", index, " is out of bounds for a leading axis of ", extent)
    by_tma = _suits_tma(corner, tile.shape[1])
    for first in range(0, len(parts), slots):
        # An earlier tile may have gone to the same place, so must have landed.
        _await_stores(only_reads=first > 0)
        panels = _Panels(tile, array.dtype, offset, range(len(parts))[first : first + slots])
        for n in panels.numbers:
            place = Place(panels.array(n), 0, 0)
            write = matrices.store if matrices.suits(part, place) else store_registers
            write(part, parts[n], place)
        _send(panels, corner, map_, by_tma)


def _await_stores(only_reads: bool) -> None:
    """Has the warp wait until its stores have landed, or have read their panels."""
    emit(nvvm.AwaitStoresOp.create(properties=to_attributes({"only_reads": only_reads})))
    warp_barrier(-1)


def _in_panels(registers: Rows, part: TileType) -> list[Rows]:
    cut = [in_runs(row, len(part.registers) // 2) for row in registers]
    return [list(pair) for m_tile in in_runs(cut, 2) for pair in zip(*m_tile, strict=True)]


def _suits_tma(corner: Window, columns: int) -> Condition:
    (array, origin), vector = corner, WIDEST_ACCESS_BYTES // corner.array.dtype.itemsize
    # TMA writes whole vectors, even where the last one of a row sticks out.
    is_exact = (array.shape[-1] % vector == 0) | (origin[-1] + columns <= array.shape[-1])
    tests = ((start >= 0) & (extent > 0) for start, extent in zip(origin, array.shape, strict=True))
    suits: Condition = reduce(operator.and_, tests, is_exact & (origin[-1] % vector == 0))
    return suits


@func
def _send(panels: _Panels, corner: Window, map_: SSAValue, by_tma: Condition) -> None:
    """Starts the stores of the panels. Where TMA cannot, the lanes copy them."""
    emit_plain(nvvm.ProxyFenceOp)
    warp_barrier(-1)
    if not by_tma:
        for n in range(panels.numbers.start, panels.numbers.stop):
            _copy(panels.array(n), panels.place(n, corner))
    elif PHYSICAL_WARP.rank() == 0:
        for n in unroll(panels.numbers):
            origin = [coordinate(each).ssa for each in panels.place(n, corner).origin]
            emit_plain(nvvm.TensorStoreOp, [panels.array(n).ssa, corner.array.ssa, map_, *origin])


@func
def _copy(panel: Array, corner: Window) -> None:
    array, origin = corner
    for place in range(PHYSICAL_WARP.rank(), panel.size, WARP_SIZE):
        i, j = divmod(place, panel.shape[1])
        row, column = origin[-2] + i, origin[-1] + j
        if 0 <= row < array.shape[-2] and 0 <= column < array.shape[-1]:
            array[(*origin[:-2], row, column)] = panel[i, j]
