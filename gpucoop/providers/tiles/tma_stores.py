"""A store of a tile by TMA. Each warp passes its rows through panels of its own, and goes on."""

import operator
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.arrays import Array, Window, shared_type
from gpucoop.builder.coop.groups import PHYSICAL_WARP, this_block
from gpucoop.builder.instructions import warp_barrier, word
from gpucoop.builder.reporting import check
from gpucoop.builder.syntax.functions import func
from gpucoop.builder.tracer import emit, emit_plain
from gpucoop.builder.values import Condition, to_index
from gpucoop.dialects import kernel, nvvm, types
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


def store(
    tile: TileType, registers: Rows, corner: Window, map_: SSAValue, staging: Staging
) -> None:
    """`corner` is where the warp's first row goes, in an argument of the kernel."""
    panel, (array, (*outer, row, column)) = panel_type(tile), corner
    columns, size = panel.get_shape()[1], types.bytes_of(panel)
    part, slots = (
        TileType((WARP_ROWS, columns), tile.element, 1, tile.run),
        staging.warp_bytes // size,
    )
    first = staging.offset + word(this_block().rank()) // WARP_SIZE * staging.warp_bytes
    starts = [(i, j) for i in tile.m_tiles for j in range(0, tile.shape[1], columns)]
    for index, extent in zip(outer, array.shape, strict=False):  # TMA would pass over it.
        check(index < extent, "index ", index, " is out of bounds for a leading axis of ", extent)
    is_legal = _suits_tma(corner)

    # TMA writes whole vectors, even where the last one of a row sticks out.
    length = array.shape[-1]
    has_whole_vectors = length % (WIDEST_ACCESS_BYTES // array.dtype.itemsize) == 0

    for n, ((i, j), own) in enumerate(zip(starts, _in_panels(registers, part), strict=True)):
        if n == 0:
            await_stores()  # An earlier tile may have gone to the same place, so must have landed.
        elif n >= slots:
            await_stores(slots - 1, only_reads=True)
        slot = Array(
            emit(kernel.SharedOp(panel, to_index(first + n % slots * size))).result, array.dtype
        )
        if matrices.suits(part, place := Place(slot, 0, 0)):
            matrices.store(part, own, place)
        else:
            store_registers(part, own, place)
        is_exact = has_whole_vectors | (column + j + columns <= length)
        _send(slot, Window(array, (*outer, row + i, column + j)), map_, is_legal & is_exact)


def await_stores(pending: int = 0, only_reads: bool = False) -> None:
    """Has the warp wait until no more than so many of its stores are under way."""
    options: dict[str, Any] = {"only_reads": UnitAttr()} if only_reads else {}
    emit_plain(nvvm.AwaitStoresOp, pending=IntegerAttr(pending, 64), **options)
    warp_barrier(-1)


def _in_panels(registers: Rows, part: TileType) -> list[Rows]:
    cut = [in_runs(row, len(part.registers) // 2) for row in registers]
    return [list(pair) for m_tile in in_runs(cut, 2) for pair in zip(*m_tile, strict=True)]


def _suits_tma(corner: Window) -> Condition:
    array, origin = corner
    is_aligned = origin[-1] % (WIDEST_ACCESS_BYTES // array.dtype.itemsize) == 0
    tests = ((start >= 0) & (extent > 0) for start, extent in zip(origin, array.shape, strict=True))
    is_legal: Condition = reduce(operator.and_, tests, is_aligned)
    return is_legal


@func
def _send(panel: Array, corner: Window, map_: SSAValue, is_legal: Condition) -> None:
    """Starts the store of a panel. Where TMA cannot, the lanes copy it."""
    lane, (array, origin) = PHYSICAL_WARP.rank(), corner
    emit_plain(nvvm.ProxyFenceOp)
    warp_barrier(-1)
    if not is_legal:
        await_stores()  # Later waits count on each panel being one store.

        for place in range(lane, panel.size, WARP_SIZE):
            i, j = divmod(place, panel.shape[1])
            row, column = origin[-2] + i, origin[-1] + j
            if 0 <= row < array.shape[-2] and 0 <= column < array.shape[-1]:
                array[(*origin[:-2], row, column)] = panel[i, j]
    elif lane == 0:
        numbers = [coordinate(each).ssa for each in origin]
        emit_plain(nvvm.TensorStoreOp, [panel.ssa, array.ssa, map_, *numbers])
