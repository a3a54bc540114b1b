"""Groups of threads. A group is known when compiling; only the caller's place in it is not."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import SSAValue

from gpucoop.builder import dtypes
from gpucoop.builder.bounds import NOT_NEGATIVE, Bounds
from gpucoop.builder.coordinates import block_idx, grid_dim
from gpucoop.builder.dtypes import DTypeLike
from gpucoop.builder.promotion import as_value
from gpucoop.builder.tracer import current_tracer, emit_plain, verified
from gpucoop.builder.values import (
    Condition,
    Integer,
    Value,
    cast,
    from_index,
    require_positive_constant,
)
from gpucoop.dialects.coop import group_types, turns
from gpucoop.dialects.coop import groups as ops
from gpucoop.dialects.coop.group_types import (
    BLOCK,
    CLUSTER,
    GRID,
    KINDS,
    LANES,
    ROLE,
    THREAD,
    WARP,
    WARPS,
    GroupType,
)
from gpucoop.errors import InvalidTypeError, InvalidValueError, describe
from gpucoop.target import MAX_BLOCK_THREADS, MAX_CLUSTER_BLOCKS, WARP_SIZE

_LEVELS = {
    THREAD: ops.ThisThreadOp,
    WARP: ops.ThisWarpOp,
    ROLE: ops.ThisRoleOp,
    BLOCK: ops.ThisBlockOp,
    CLUSTER: ops.ThisClusterOp,
    GRID: ops.ThisGridOp,
}
_PARENTS = {LANES: WARP, WARPS: BLOCK}


@dataclass(frozen=True, repr=False)
class Group:
    """Threads that synchronize and call collectives together."""

    type: GroupType

    def rank(self, level: str = "thread") -> Value:
        """The index of the caller's thread, warp or block in the group, for a level below it.

        At a level above, the index of this group there.
        """
        unit, whole = self._nested(level)
        if whole.type.kind == GRID and unit.type.kind == CLUSTER:
            shape = current_tracer().cluster_shape
            places = [index // size for index, size in zip(block_idx, shape, strict=True)]
            return linear_index(places, (n // s for n, s in zip(grid_dim, shape, strict=True)))
        op = emit_plain(ops.RankOp, [whole.emit()], [IndexType()])
        if whole.type.kind == GRID:
            rank = from_index(op.results[0], bounds=NOT_NEGATIVE)
        else:  # Roles may yet add threads to the block.
            most = {BLOCK: MAX_BLOCK_THREADS, CLUSTER: MAX_CLUSTER_BLOCKS * MAX_BLOCK_THREADS}
            bounds = Bounds(0, most.get(whole.type.kind, whole.type.size) - 1)
            rank = from_index(op.results[0], dtypes.int32, bounds)
        return rank if unit.type.size == 1 else rank // unit.type.size

    def count(self, level: str = "thread") -> Any:
        """The number of values that `rank(level)` takes: an int, unless the grid is involved."""
        unit, whole = self._nested(level)
        if whole.type.kind != GRID:
            return whole.type.size // unit.type.size
        return grid_dim.x * grid_dim.y * grid_dim.z * this_block().type.size // unit.type.size

    def rank_as(self, dtype: DTypeLike, level: str = "thread") -> Value:
        return cast(self.rank(level), dtypes.as_dtype(dtype))

    def count_as(self, dtype: DTypeLike, level: str = "thread") -> Value:
        return cast(self.count(level), dtypes.as_dtype(dtype))

    def is_member(self) -> Condition:
        """Whether the caller is in a group. A mapping with `exhaustive=False` leaves some out."""
        if not self.type.is_partial:
            return True
        op = emit_plain(ops.IsMemberOp, [self.emit()], [dtypes.bool.ir_type])
        return Value(op.results[0], dtypes.bool)

    def sync(self) -> None:
        """Wait for all members, and see what they wrote before. Nonmembers pass."""
        emit_plain(ops.SyncOp, [collective_group(self).emit()])

    sync_aligned = sync

    def take_turn(self) -> None:
        """Wait until the sibling before this group has passed its turn. The first one starts."""
        verified(emit_plain(turns.TakeTurnOp, [self.emit()]))

    def pass_turn(self) -> None:
        """Let the next sibling take its turn, and go on at once."""
        verified(emit_plain(turns.PassTurnOp, [self.emit()]))

    def group_by(self, count: int, exhaustive: bool = True) -> "Group":
        """Cut a warp into groups of `count` lanes, or a block or role into such of warps."""
        count = require_positive_constant(count, "the size of a group")
        if self.type.kind == WARP:
            if count > WARP_SIZE:
                raise InvalidValueError(f"a warp has {WARP_SIZE} lanes; got groups of {count}")
            type_ = GroupType(LANES, count)
        elif self.type.kind in (ROLE, BLOCK):
            _refuse(group_types.whole_warps_problem(self.type.size))
            if self.type.kind == BLOCK and current_tracer().role is not None:
                raise InvalidValueError("inside a role, cut the role's own group and not the block")
            type_ = GroupType(WARPS, count * WARP_SIZE, self.type.size, self.type.first)
        else:
            raise InvalidValueError(f"group_by cuts a warp, a block or a role; got {self}")
        _refuse(group_types.mapping_problem(type_, exhaustive))
        return Group(type_)

    def emit(self) -> SSAValue:
        """The group as an IR value."""
        type_, role = self.type, current_tracer().role
        if role is not None and type_.kind == ROLE and type_ != role:
            raise InvalidValueError("this group belongs to the other role")
        if type_.kind in _LEVELS:
            return emit_plain(_LEVELS[type_.kind], (), [type_]).results[0]
        parent = self._parent.emit()
        properties = {"partial": UnitAttr()} if type_.is_partial else {}
        return emit_plain(ops.GroupByOp, [parent], [type_], **properties).results[0]

    @property
    def _parent(self) -> "Group":
        type_ = self.type
        is_of_a_role = current_tracer().role is not None or type_.span != this_block().type.size
        kind = ROLE if type_.kind == WARPS and is_of_a_role else _PARENTS[type_.kind]
        return Group(GroupType(kind, type_.span, first=type_.first))

    def _nested(self, level: str) -> tuple["Group", "Group"]:
        """This group and the group at `level`, the smaller first."""
        level = THREAD if level == "gpu_thread" else level
        if not isinstance(level, str) or level not in _LEVELS:
            raise InvalidValueError(f"the level is one of {', '.join(_LEVELS)}; got {level!r}")
        kind = self.type.kind
        if KINDS.index(level) > KINDS.index(_PARENTS.get(kind, GRID)):
            raise InvalidValueError(
                f"{self} has no place above its {_PARENTS[kind]}; got {level!r}"
            )
        if level == kind == GRID:
            raise InvalidValueError("the grid has ranks at the levels below it; got 'grid'")
        other = {WARP: this_warp, ROLE: _this_role}.get(level, lambda: _launch_group(level))()
        return (other, self) if KINDS.index(level) < KINDS.index(kind) else (self, other)

    def __repr__(self) -> str:
        if self.type.kind == ROLE:
            return "a role's group"
        if self.type.kind in _LEVELS:
            return f"this_{self.type.kind}()"
        count = self.type.size // (1 if self.type.kind == LANES else WARP_SIZE)
        return f"this_{_PARENTS[self.type.kind]}().group_by({count})"


# Unlike `this_warp()`, this may name the short last warp of a block.
PHYSICAL_WARP = Group(GroupType(WARP))


def index_in_block(group: Group) -> Integer:
    """Which of the block's groups of this type the caller's is; in a user's role, of the role's."""
    type_ = group.type
    if type_.kind not in (THREAD, LANES, WARP, WARPS):
        return 0
    role = current_tracer().role
    rank = this_block().rank() - type_.first if role is None else Group(role).rank()
    if type_.kind == LANES:
        return rank // WARP_SIZE * (WARP_SIZE // type_.size) + rank % WARP_SIZE // type_.size
    return rank // type_.size


def linear_index(places: Iterable[Integer], extents: Iterable[Integer]) -> Value:
    """The position of (x, y, z) when x runs fastest."""
    (x, y, z), (width, height, _) = places, extents
    return as_value(x + width * (y + height * z))


def collective_group(group: object) -> Group:
    if not isinstance(group, Group):
        raise InvalidTypeError(f"expected a group such as coop.this_block(); got {describe(group)}")
    return group


def _refuse(problem: str | None) -> None:
    if problem:
        raise InvalidValueError(problem)


def _launch_group(kind: str) -> Group:
    tracer = current_tracer()
    return Group(group_types.launch_group(kind, tracer.block_shape, tracer.cluster_shape))


def this_thread() -> Group:
    return _launch_group(THREAD)


def this_warp() -> Group:
    _refuse(group_types.whole_warps_problem(math.prod(current_tracer().block_shape)))
    return _launch_group(WARP)


def _this_role() -> Group:
    if (role := current_tracer().role) is None:
        raise InvalidValueError("the level 'role' exists only inside gp.roles")
    return Group(role)


def this_block() -> Group:
    return _launch_group(BLOCK)


def this_cluster() -> Group:
    return _launch_group(CLUSTER)


def this_grid() -> Group:
    return _launch_group(GRID)
