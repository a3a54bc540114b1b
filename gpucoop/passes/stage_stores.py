"""The `stage-stores` pass."""

from dataclasses import dataclass
from functools import partial

from xdsl.dialects import memref
from xdsl.ir import Block, Operation, SSAValue

from gpucoop.builder.arrays import Window, array_of
from gpucoop.builder.tracer import emit_plain
from gpucoop.builder.values import from_index
from gpucoop.dialects import kernel, nvvm, types
from gpucoop.dialects.arrays import alignment_of_rows, extent_source, facts_of, may_overlap
from gpucoop.dialects.coop.group_types import WARP
from gpucoop.dialects.coop.groups import ScratchOp, SyncOp
from gpucoop.dialects.flow import terminator
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.swizzles import WIDTHS
from gpucoop.dialects.tile.accesses import StoreOp
from gpucoop.dialects.tile.arithmetic import ReduceOp
from gpucoop.dialects.tile.layouts import WARP_ROWS, type_of_tile
from gpucoop.dialects.tile.views import SliceOp, TransposeOp
from gpucoop.dialects.traits import IsView
from gpucoop.dialects.views import Index, slices_of
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import GroupPass, before, replace
from gpucoop.passes.shared_layout import declared_bytes, reserve, unplaced_arrays
from gpucoop.passes.tensor_maps import TensorMaps
from gpucoop.target import SHARED_ALIGNMENT, WARP_SIZE, WIDEST_ACCESS_BYTES
from gpucoop.tma import MAX_TENSOR_RANK

_PANEL_BYTES = WARP_ROWS * WIDTHS[0]


@dataclass(frozen=True)
class StageStores(GroupPass):
    """Has TMA do the `tile.store`s to global memory of a kernel whose roles share registers.

    Such a block has its multiprocessor to itself, so the shared memory that is left over is free,
    and no other block would work while it stores. Barriers and the kernel's end wait for the
    stores. A remark says why any store stays as it is.
    """

    name = "stage-stores"

    def apply_to(self, function: kernel.FuncOp) -> None:
        if not find_ops(function, nvvm.SetRegistersOp):
            return
        stores = [op for op in find_ops(function, StoreOp) if _is_of_a_global_matrix(op)]
        warps = max((_last_thread(op) // WARP_SIZE for op in stores), default=1)
        room = self._free_bytes(function) // warps // _PANEL_BYTES * _PANEL_BYTES
        reasons = _with_conflicts({op: _why_not(op, room) for op in stores})
        for op, reason in reasons.items():
            add_remark(
                op, op.name, "threads" if reason else "tma", {"tma": reason} if reason else {}
            )
        if staged := [op for op in stores if not reasons[op]]:
            most = max(map(_bytes_of_a_warp, staged))
            self._stage(function, staged, warps, min(room, most + -most % _PANEL_BYTES))

    def _free_bytes(self, function: kernel.FuncOp) -> int:
        """What later passes will not need. `plan-storage` fits scratch into four times its size."""
        if any(map(_takes_scratch_later, ops_in(function))):
            return 0
        scratch = sum(
            types.bytes_of(op.result.type) * op.group_type.count_in_block(function.threads)
            for op in find_ops(function, ScratchOp)
        )
        padding = sum(
            types.alignment_of(types.type_of_array(op.result)) for op in unplaced_arrays(function)
        )
        used = declared_bytes(function) + padding + 4 * scratch
        return max(self.target.shared_bytes - used - -used % SHARED_ALIGNMENT, 0)

    def _stage(self, function: kernel.FuncOp, stores: list[StoreOp], warps: int, size: int) -> None:
        from gpucoop.providers.tiles import fragments, places, tma_stores

        def by_tma(op: StoreOp) -> list[SSAValue]:
            tile, (argument, outer) = type_of_tile(op.tile), _in_argument(op.array)
            place, map_ = (
                places.Place.of(op, tile),
                maps.of(op, argument, tma_stores.panel_type(tile)),
            )
            leading = [each if isinstance(each, int) else from_index(each) for each in outer]
            corner = Window(array_of(argument), (*leading, place.row_of_warp, place.column))
            tma_stores.store(tile, fragments.registers_of(op.tile), corner, map_, staging)
            return []

        offset, maps = (
            reserve(stores[0], warps * size, self.target, SHARED_ALIGNMENT),
            TensorMaps(function),
        )
        staging = tma_stores.Staging(offset, size)
        for op in [*find_ops(function, SyncOp), terminator(function.body)]:
            with before(op):
                emit_plain(nvvm.AwaitStoresOp)
        for op in stores:
            replace(op, partial(by_tma, op))


def _is_of_a_global_matrix(op: StoreOp) -> bool:
    return types.is_global(op.array.type) and 1 not in type_of_tile(op.tile).shape


def _last_thread(op: StoreOp) -> int:
    group = op.group_type
    return kernel.enclosing_kernel(op).threads if group.kind == WARP else group.first + group.span


def _bytes_of_a_warp(op: StoreOp) -> int:
    tile = type_of_tile(op.tile)
    return tile.shape[0] * tile.shape[1] * types.bytes_of(tile.element) // tile.warps


def _takes_scratch_later(op: Operation) -> bool:
    from gpucoop.providers.tiles.rearranging import positions_in_thread

    if isinstance(op, SliceOp):
        return positions_in_thread(op) is None
    return isinstance(op, TransposeOp) or (isinstance(op, ReduceOp) and op.group is not None)


def _why_not(op: StoreOp, room: int) -> str | None:
    tile, (array, outer) = type_of_tile(op.tile), _in_argument(op.array)
    is_argument = isinstance(array.owner, Block) and isinstance(
        array.owner.parent_op(), kernel.FuncOp
    )
    if not is_argument or len(outer) + 2 > MAX_TENSOR_RANK:
        return f"it needs array.tile(...) of an argument, with up to {MAX_TENSOR_RANK} axes"
    if alignment_of_rows(array) < WIDEST_ACCESS_BYTES or not facts_of(array).small:
        return "it needs contiguous rows, whose address and strides are multiples of 16 bytes"
    if tile.shape[1] * types.bytes_of(tile.element) % WIDTHS[-1]:
        return f"it needs a tile whose rows are multiples of {WIDTHS[-1]} bytes"
    return None if room else f"it needs {_PANEL_BYTES} bytes of free shared memory for each warp"


def _with_conflicts(reasons: dict[StoreOp, str | None]) -> dict[StoreOp, str | None]:
    """Also refuses the stores that another op could miss. Staged ones wait for each other."""
    staged = [op for op, reason in reasons.items() if not reason]
    for store in staged:
        others = (op for op in ops_in(kernel.enclosing_kernel(store)) if op not in staged)
        if any(_could_miss(op, store) for op in others):
            reason = "the kernel may access this array in another place too, or publish it"
            return _with_conflicts(reasons | {store: reason})
    return reasons


def _could_miss(op: Operation, store: StoreOp) -> bool:
    """Whether an op may depend on a store that is still under way."""
    if isinstance(op, kernel.OrderedOp):
        if op.order != "relaxed":
            return True
    elif op.has_trait(IsView) or isinstance(op, memref.SubviewOp | memref.DimOp):
        return False
    arrays = (each for each in op.operands if types.is_global(each.type))
    return isinstance(op, nvvm.GridBarrierOp) or any(
        may_overlap(each, store.array) for each in arrays
    )


def _in_argument(array: SSAValue) -> tuple[SSAValue, list[Index]]:
    """The array that this one is a whole matrix of, and its leading indices; or else itself."""
    if not isinstance(view := array.owner, memref.SubviewOp):
        return array, []
    *outer, rows, columns = slices = slices_of(view)
    is_whole = all(
        each.is_kept
        and (each.offset, each.step) == (0, 1)
        and extent_source(array, n) == extent_source(view.source, len(slices) - 2 + n)
        for n, each in enumerate((rows, columns))
    )
    return (view.source, [each.offset for each in outer]) if is_whole else (array, [])
