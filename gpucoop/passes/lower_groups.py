"""The `lower-groups` pass."""

from dataclasses import dataclass
from functools import partial

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from gpucoop.builder import control, dtypes
from gpucoop.builder.coop.geometry import lane_mask
from gpucoop.builder.coop.groups import Group, index_in_block, linear_index, this_block
from gpucoop.builder.coordinates import block_idx, grid_dim, thread_idx
from gpucoop.builder.instructions import warp_barrier, word
from gpucoop.builder.tracer import current_tracer, emit_plain
from gpucoop.builder.values import Number, Value, cast, to_index
from gpucoop.dialects import kernel, nvvm
from gpucoop.dialects.coop import group_types, groups
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.remarks import add_remark
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.rewriting import GroupPass, at_start, replace
from gpucoop.passes.shared_layout import reserve_mbarriers
from gpucoop.target import NAMED_BARRIERS, WARP_SIZE, Target


@dataclass(frozen=True)
class LowerGroups(GroupPass):
    """Turns ranks into arithmetic on coordinates, and each `coop.sync` into its group's barrier.

    Groups of several warps get a named barrier each, or an mbarrier once those run out.
    """

    name = "lower-groups"

    def apply_to(self, function: kernel.FuncOp) -> None:
        barriers = _Barriers(function, self.target)
        for sync in find_ops(function, groups.SyncOp):
            barriers.assign(sync)
            replace(sync, partial(barriers.wait, sync.group_type))
        for query in find_ops(function, groups.RankOp, groups.IsMemberOp):
            replace(query, partial(_query, query))
        for group in reversed(find_ops(function, groups.ThisGroupOp, groups.GroupByOp)):
            if group.results[0].first_use is None:
                Rewriter.erase_op(group)


def _query(op: groups.GroupOp) -> list[SSAValue]:
    group = op.group_type
    if isinstance(op, groups.RankOp):
        return [to_index(_rank(group))]
    is_member = (
        not group.is_partial or _rank_in_parent(group) < group.span - group.span % group.size
    )
    return [cast(is_member, dtypes.bool).ssa]


def _rank_in_block() -> Value:
    shape = current_tracer().block_shape
    places = [place if extent > 1 else 0 for place, extent in zip(thread_idx, shape, strict=True)]
    return linear_index(places, shape)


def _rank_in_parent(group: GroupType) -> Value:
    rank = _rank_in_block()
    return rank % WARP_SIZE if group.kind == group_types.LANES else rank - group.first


def _rank(group: GroupType) -> Number:
    if group.kind in (group_types.BLOCK, group_types.ROLE):
        return _rank_in_parent(group)
    if group.kind not in (group_types.CLUSTER, group_types.GRID):
        return _rank_in_parent(group) % group.size
    if group.kind == group_types.GRID:
        block = linear_index(block_idx, grid_dim)
    else:
        shape = current_tracer().cluster_shape
        block = linear_index((i % n for i, n in zip(block_idx, shape, strict=True)), shape)
    return block * this_block().type.size + _rank_in_block()


class _Barriers:
    """The barriers of one kernel. Number 0 is the whole block's."""

    def __init__(self, function: kernel.FuncOp, target: Target) -> None:
        self._function = function
        self._target = target
        self._next_number = 1
        self._first_numbers: dict[GroupType, int] = {}
        self._mbarriers: dict[GroupType, SSAValue] = {}

    def assign(self, op: groups.SyncOp) -> None:
        group = op.group_type
        if group.kind == group_types.GRID:
            raise error_at(op, "a barrier of the grid needs lower-grid first")
        needs_own = WARP_SIZE < group.size < self._function.threads
        if not needs_own or group in self._first_numbers or group in self._mbarriers:
            return
        count = group.count_in_block(self._function.threads)
        free = NAMED_BARRIERS - self._next_number
        if count <= free:
            self._first_numbers[group] = self._next_number
            self._next_number += count
            return
        shortage = f"these groups need {count} named barriers, and {free} are free"
        if not self._target.has_mbarrier:
            raise error_at(op, f"{shortage}; {self._target.name} has no mbarrier to use instead")
        add_remark(op, f"barriers of {group}", "mbarrier", {"named": shortage})
        self._mbarriers[group] = self._make_mbarriers(op, count)

    def _make_mbarriers(self, op: groups.SyncOp, count: int) -> SSAValue:
        with at_start(self._function):
            barriers = reserve_mbarriers(op, count, self._target)
            rank = _rank_in_block()
            operands = [barriers, rank.ssa, word(op.group_type.size).ssa]
            control.cond(rank < count, lambda: _emit_only(nvvm.MbarrierInitOp, *operands))
            _emit_only(nvvm.BarrierOp, word(0).ssa)
        return barriers

    def wait(self, type_: GroupType) -> list[SSAValue]:
        control.cond(Group(type_).is_member(), lambda: self._wait_as_member(Group(type_)))
        return []

    def _wait_as_member(self, group: Group) -> None:
        type_ = group.type
        if type_.kind == group_types.CLUSTER:
            _emit_only(nvvm.ClusterBarrierOp)
        elif type_ in self._mbarriers:
            _emit_only(nvvm.MbarrierSyncOp, self._mbarriers[type_], word(index_in_block(group)).ssa)
        elif type_ in self._first_numbers:
            number = self._first_numbers[type_] + index_in_block(group)
            _emit_only(nvvm.BarrierOp, word(number).ssa, word(type_.size).ssa)
        elif not type_.fits_in_warp:
            _emit_only(nvvm.BarrierOp, word(0).ssa)
        elif type_.size > 1:
            warp_barrier(lane_mask(group))


def _emit_only(op_type: type[Operation], *operands: SSAValue) -> None:
    emit_plain(op_type, operands)
