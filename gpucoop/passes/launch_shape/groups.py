"""Completes the type of each group from its kernel's shape, and refuses groups that do not fit."""

import math

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from gpucoop.dialects import kernel
from gpucoop.dialects.coop import group_types, groups
from gpucoop.dialects.coop.group_types import GroupType, type_of_group
from gpucoop.dialects.locations import error_at
from gpucoop.dialects.verify import verify_op
from gpucoop.dialects.walks import find_ops
from gpucoop.passes.launch_shape.roles import role_of
from gpucoop.target import Target


def complete_groups(function: kernel.FuncOp, target: Target) -> None:
    if math.prod(function.cluster) > 1:
        _require_clusters(function, target)
    for op in find_ops(function, groups.ThisGroupOp, groups.GroupByOp, groups.CollectiveOp):
        if isinstance(op, groups.ThisGroupOp):
            _complete(op, _level(op, function, target))
        elif isinstance(op, groups.GroupByOp):
            _complete(op, _mapping(op))
        else:
            verify_op(op)  # Some of its rules need the group's size.


def _require_clusters(op: Operation, target: Target) -> None:
    if not target.has_clusters:
        raise error_at(op, f"clusters need sm_90 or later; the target is {target.name}")


def _level(op: groups.ThisGroupOp, function: kernel.FuncOp, target: Target) -> GroupType:
    if op.KIND == group_types.ROLE:
        if (role := role_of(op)) is None:
            raise error_at(op, f"{op.name} belongs inside a role")
        return group_types.role_groups(function.threads)[role]
    if op.KIND == group_types.CLUSTER:
        _require_clusters(op, target)
    if op.KIND == group_types.WARP and (
        problem := group_types.whole_warps_problem(function.threads)
    ):
        raise error_at(op, problem)
    return group_types.launch_group(op.KIND, function.block, function.cluster)


def _mapping(op: groups.GroupByOp) -> GroupType:
    parent, written = type_of_group(op.group), type_of_group(op.result)
    span = parent.size if written.kind == group_types.WARPS else 0
    complete = GroupType(written.kind, written.size, span, parent.first)
    problem = group_types.whole_warps_problem(parent.size)
    if problem := problem or group_types.mapping_problem(complete, exhaustive=op.partial is None):
        raise error_at(op, problem)
    return complete


def _complete(op: Operation, complete: GroupType) -> None:
    written = type_of_group(op.results[0])
    if written == complete:
        return
    stated = (written.size, written.span_value.data, written.first)
    actual = (complete.size, complete.span_value.data, complete.first)
    if any(number not in (0, other) for number, other in zip(stated, actual, strict=True)):
        raise error_at(op, f"in this kernel the group is {complete}; got {written}")
    Rewriter.replace_value_with_new_type(op.results[0], complete)
