"""The `lower-rings` pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from gpucoop.builder.coop.groups import this_cluster
from gpucoop.builder.lazy import LazyModule
from gpucoop.dialects import kernel, types
from gpucoop.dialects.arrays import alignment_of_rows
from gpucoop.dialects.coop import rings
from gpucoop.dialects.coop.group_types import BLOCK, GroupType
from gpucoop.dialects.facts import argument_facts
from gpucoop.dialects.flow import array_roots, terminator, written_arguments
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.nvvm.matrices import why_wgmma_cannot_read
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.tile.arithmetic import MatmulOp
from gpucoop.dialects.traits import IsView
from gpucoop.dialects.walks import find_ops, ops_in
from gpucoop.passes.rewriting import GroupPass, at_start, before, replace
from gpucoop.passes.shared_layout import reserve, reserve_mbarriers
from gpucoop.passes.tensor_maps import TensorMaps
from gpucoop.target import WARP_SIZE, WIDEST_ACCESS_BYTES, Target

if TYPE_CHECKING:
    from gpucoop.providers import rings as lowered
else:  # Most kernels have no ring, and are spared the import.
    lowered = LazyModule("gpucoop.providers.rings")


@dataclass(frozen=True)
class LowerRings(GroupPass):
    """Gives each ring its memory and two mbarriers a stage, and makes its ops waits and loads.

    A stage is full after an arrival for each of its arrays, or two from each thread that fills it,
    and empty after one from each warp of the group that reads it. For each array that TMA takes
    tiles from, the kernel gets a tensor map. With `multicast`, the blocks of a cluster take turns
    to load for all, and a stage is empty once all have released it.
    """

    name = "lower-rings"

    def apply_to(self, function: kernel.FuncOp) -> None:
        found, target = find_ops(function, rings.RingOp), self.target
        if not found:
            return
        layouts = {ring: _layout_of(ring, target) for ring in found}
        in_cluster = any(each.multicast for each in layouts.values())
        with at_start(function):
            lowered.publish_barriers(target, to_cluster=in_cluster)
        if in_cluster:  # A block must stay while others may still arrive at its barriers.
            with before(terminator(function.body)):
                this_cluster().sync()
        # The most aligned go first and the barriers last, so that no bytes are lost between them.
        offsets = {
            ring: reserve(ring, each.stages * each.stage_bytes, target, each.alignment)
            for ring, each in sorted(layouts.items(), key=lambda pair: -pair[1].alignment)
        }
        maps = TensorMaps(function)
        for ring, layout in layouts.items():
            add_remark(ring, f"ring of {layout.stages} stages", layout.summary)
            with at_start(function):
                stages = lowered.Stages(
                    layout, offsets[ring], reserve_mbarriers(ring, 2 * layout.stages, target)
                )
            for op in _users_of(ring):
                replace(op, partial(_lowered, op, stages, layout, maps))
            Rewriter.erase_op(ring)


def _users_of(ring: rings.RingOp) -> list[Operation]:
    return [op for op in ops_in(kernel.enclosing_kernel(ring)) if ring.result in op.operands]


def _layout_of(ring: rings.RingOp, target: Target) -> "lowered.Layout":
    users = _users_of(ring)
    by_threads = ring.by_threads is not None or _falls_to_threads(ring, users, target)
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
    multicast = _multicast_arrays(ring, by_threads, target)
    blocks = math.prod(kernel.enclosing_kernel(ring).cluster) if multicast else 1
    how = first, by_threads, _only_wgmma_reads(ring, users), target, multicast, blocks
    stages, is_counted = ring.stages.value.data, ring.counted is not None
    layout = lowered.Layout(stages, ring.buffers.data, filler, readers, *how, is_counted)
    if layout.stages % layout.siblings:
        raise error_at(
            ring,
            f"{layout.siblings} groups take turns at this ring, so they must divide its stages, "
            f"or one could mistake another's turn for its own; got {layout.stages}",
        )
    return layout


def _multicast_arrays(ring: rings.RingOp, by_threads: bool, target: Target) -> frozenset[int]:
    if not ring.multicast_arrays or math.prod(kernel.enclosing_kernel(ring).cluster) == 1:
        return frozenset()
    if target.has_wgmma and not by_threads:
        return ring.multicast_arrays
    reason = "it needs TMA" if by_threads else f"it needs sm_90a; the target is {target.name}"
    add_remark(ring, "loads of a ring", "each block its own", {"multicast": reason})
    return frozenset()


def _falls_to_threads(ring: rings.RingOp, users: list[Operation], target: Target) -> bool:
    fills = [op for op in users if isinstance(op, rings.FillOp)]
    pairs = [pair for op in fills for pair in zip(op.sources, ring.buffers, strict=True)]
    can_serve = all(source.origin and rings.threads_can_fill(buffer) for source, buffer in pairs)
    if ring.or_threads is None or not can_serve:
        return False
    reason = next(filter(None, (_why_not_tma(*pair, target) for pair in pairs)), None)
    if reason:
        add_remark(ring, "copier of a ring", "threads", {"tma": reason}, is_slow=target.has_tma)
    return reason is not None


def _why_not_tma(source: rings.Source, buffer: types.ArrayType, target: Target) -> str | None:
    if not target.has_tma:
        return f"it needs sm_90; the target is {target.name}"
    if alignment_of_rows(source.array, types.is_transposed(buffer)) < WIDEST_ACCESS_BYTES:
        return (
            "it is much faster, and needs a source that is contiguous along one of its last two "
            "axes, and whose address and other strides are multiples of 16 bytes; pad its rows"
        )
    return None


def _only_wgmma_reads(ring: rings.RingOp, users: list[Operation]) -> bool:
    stages = {array for op in users for array in op.results}
    for op in ops_in(kernel.enclosing_kernel(ring)):
        arrays = [each for each in op.operands if isinstance(each.type, MemRefType)]
        if op.has_trait(IsView) or stages.isdisjoint(array_roots(*arrays)):
            continue
        if not isinstance(op, MatmulOp) or op.in_flight is None:
            return False
        if any(why_wgmma_cannot_read(types.type_of_array(each)) for each in arrays):
            return False
    return True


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


def _lowered(
    op: Operation, stages: "lowered.Stages", layout: "lowered.Layout", maps: TensorMaps
) -> list[SSAValue]:
    if isinstance(op, rings.TakeOp):
        return list(stages.take())
    if isinstance(op, rings.FillOp) and layout.by_threads:
        stages.fill_by_threads(op.sources)
    elif isinstance(op, rings.FillOp):
        pairs = zip(op.sources, layout.buffers, strict=True)
        own = [maps.of(op, array, tile) if origin else None for (array, origin), tile in pairs]
        stages.fill(op.sources, own, _may_be_written(op.sources, kernel.enclosing_kernel(op)))
    else:
        stages.release()
    return []
