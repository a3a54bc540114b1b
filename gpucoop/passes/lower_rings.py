"""The `lower-rings` pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import DenseArrayBase, UnitAttr, i64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from gpucoop.builder.lazy import LazyModule
from gpucoop.builder.tracer import emit_plain
from gpucoop.dialects import host, kernel, types
from gpucoop.dialects.coop import rings
from gpucoop.dialects.coop.group_types import BLOCK, GroupType
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.flow import array_roots, written_arguments
from gpucoop.dialects.locations import error_at, location_of
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.tensor_maps import TensorMapType, box_of
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import GroupPass, add_argument, at_start, replace
from gpucoop.passes.shared_layout import reserve
from gpucoop.target import WARP_SIZE, Target

if TYPE_CHECKING:
    from gpucoop.providers import rings as lowered
else:  # Most kernels have no ring, and are spared the import.
    lowered = LazyModule("gpucoop.providers.rings")


@dataclass(frozen=True)
class LowerRings(GroupPass):
    """Gives each ring its memory and two mbarriers a stage, and makes its ops waits and loads.

    A stage is full after an arrival for each of its arrays, or two from each thread that fills it,
    and empty after one from each member of the group that reads it. For each array that TMA
    takes tiles from, the kernel gets a tensor map.
    """

    name = "lower-rings"

    def apply_to(self, function: kernel.FuncOp) -> None:
        found, target = find_ops(function, rings.RingOp), self.target
        if not found:
            return
        layouts = {ring: _layout_of(ring, target) for ring in found}
        with at_start(function):
            lowered.publish_barriers(target)
        # The most aligned go first and the barriers last, so that no bytes are lost between them.
        offsets = {
            ring: reserve(ring, each.stages * each.stage_bytes, target, each.alignment)
            for ring, each in sorted(layouts.items(), key=lambda pair: -pair[1].alignment)
        }
        maps = _TensorMaps(function)
        for ring, layout in layouts.items():
            add_remark(ring, f"ring of {layout.stages} stages", layout.summary)
            with at_start(function):
                stages = lowered.Stages(
                    layout, offsets[ring], reserve(ring, layout.barrier_bytes, target)
                )
            for op in _users_of(ring):
                replace(op, partial(_lowered, op, stages, maps))
            Rewriter.erase_op(ring)


def _users_of(ring: rings.RingOp) -> list[Operation]:
    return [op for op in ops_in(kernel.enclosing_kernel(ring)) if ring.result in op.operands]


def _layout_of(ring: rings.RingOp, target: Target) -> "lowered.Layout":
    by_threads, users = ring.by_threads is not None, _users_of(ring)
    if not (target.has_mma if by_threads else target.has_tma):
        needed = "that threads fill needs sm_80" if by_threads else "needs sm_90"
        raise error_at(ring, f"a ring {needed} or later; the target is {target.name}")
    block = GroupType(BLOCK, kernel.enclosing_kernel(ring).threads)
    fills = {op: op.role or block for op in users if isinstance(op, rings.FillOp)}
    reads = {op: op.group_type for op in users if isinstance(op, rings.ReaderOp)}
    filler, readers = _only(ring, fills, "filled"), _only(ring, reads, "read")
    if (first := WARP_SIZE * (ring.warp.value.data if ring.warp else 0)) not in range(filler.size):
        raise error_at(
            ring, f"{filler.size} threads fill this ring; got the warp {first // WARP_SIZE}"
        )
    layout = lowered.Layout(
        ring.stages.value.data, ring.buffers.data, filler, readers, first, by_threads, target
    )
    if layout.stages % layout.siblings:
        raise error_at(
            ring,
            f"{layout.siblings} groups take turns at this ring, so they must divide its stages, "
            f"or one could mistake another's turn for its own; got {layout.stages}",
        )
    return layout


def _only(ring: rings.RingOp, groups: dict[Any, Any], verb: str) -> GroupType:
    if not groups:
        raise error_at(ring, f"this ring is never {verb}, so the kernel would hang")
    first: GroupType = next(iter(groups.values()))
    for op, group in groups.items():
        if group != first:
            raise error_at(op, f"a ring is {verb} by one type of group; got {first} and {group}")
    return first


def _may_be_written(sources: Sequence[rings.Source], function: kernel.FuncOp) -> bool:
    facts, outputs = argument_facts(function), written_arguments(function)
    roots = {root for source in sources for root in array_roots(source.array)}
    return any(
        read.index == written or not (facts[read.index].disjoint or facts[written].disjoint)
        for read in function.body.block.args
        if read in roots
        for written in outputs
    )


def _lowered(op: Operation, stages: "lowered.Stages", maps: "_TensorMaps") -> list[SSAValue]:
    if isinstance(op, rings.TakeOp):
        return list(stages.take())
    if isinstance(op, rings.FillOp) and rings.ring_of(op.ring).by_threads is not None:
        stages.fill_by_threads(op.sources)
    elif isinstance(op, rings.FillOp):
        function, tiles = kernel.enclosing_kernel(op), rings.ring_of(op.ring).buffers
        may_be_fresh = _may_be_written(op.sources, function)
        stages.fill(op.sources, list(map(partial(maps.of, op), op.sources, tiles)), may_be_fresh)
    else:
        stages.release()
    return []


class _TensorMaps:
    def __init__(self, function: kernel.FuncOp) -> None:
        self._function = function
        self._made: dict[tuple[SSAValue, types.ArrayType], SSAValue] = {}

    def of(self, fill: Operation, source: rings.Source, tile: types.ArrayType) -> SSAValue | None:
        key = source.array, tile
        if source.origin and key not in self._made:
            self._made[key] = self._add_argument(fill, *key)
        return self._made[key] if source.origin else None

    def _add_argument(self, fill: Operation, array: SSAValue, tile: types.ArrayType) -> SSAValue:
        assert isinstance(array, BlockArgument)
        box = DenseArrayBase.from_list(i64, box_of(tile, len(types.type_of_array(array).shape)))
        options = {"swizzled": UnitAttr()} if types.swizzle_of(tile) else {}

        def describe(launch: host.LaunchOp) -> SSAValue:
            given = [launch.arguments[array.index]]
            return emit_plain(
                host.TensorMapOp, given, [TensorMapType()], box=box, **options
            ).results[0]

        return add_argument(self._function, TensorMapType(), describe, location_of(fill))
