"""The group type, and the ops that make, query and synchronize groups."""

import math
from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import IndexType, IntAttr, MemRefType, StringAttr, UnitAttr, i1
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.kernel import Shape, verify_shared_array
from gpucoop.dialects.syntax import verify_choice
from gpucoop.target import WARP_SIZE, WARPGROUP_SIZE

THREAD, LANES, WARP, WARPS, ROLE, BLOCK, CLUSTER, GRID = KINDS = (
    "thread",
    "lanes",
    "warp",
    "warps",
    "role",
    "block",
    "cluster",
    "grid",
)
_FIXED_SIZES = {THREAD: 1, WARP: WARP_SIZE, GRID: 0}


@irdl_attr_definition
class GroupType(ParametrizedAttribute, TypeAttribute):
    """A set of threads with consecutive ranks: `!coop.group<kind, size of span from first>`.

    The kinds are `thread`, `lanes` (part of a warp), `warp`, `warps` (whole warps of a block),
    `role`, `block`, `cluster` and `grid`. The size counts threads. `warps` groups tile `span`
    threads of the block, and they and roles start at its thread `first`, which is 0 if left out.
    Only `lanes` and `warps` need their size written: `launch-shape` fills in the rest.

    ```mlir
    !coop.group<block>
    !coop.group<lanes, 7>
    !coop.group<warps, 64 of 256>
    ```
    """

    name = "coop.group"

    kind_name: StringAttr
    size_value: IntAttr
    span_value: IntAttr
    first_value: IntAttr

    def __init__(self, kind: str, size: int = 0, span: int = 0, first: int = 0) -> None:
        size = size or _FIXED_SIZES.get(kind, 0)
        super().__init__(StringAttr(kind), IntAttr(size), IntAttr(span), IntAttr(first))

    @property
    def kind(self) -> str:
        return self.kind_name.data

    @property
    def size(self) -> int:
        """The number of members; 0 while it is unknown."""
        return self.size_value.data

    @property
    def span(self) -> int:
        """The number of threads that this group and its siblings were cut from."""
        return {LANES: WARP_SIZE, WARPS: self.span_value.data}.get(self.kind, self.size)

    @property
    def first(self) -> int:
        return self.first_value.data

    @property
    def is_complete(self) -> bool:
        return self.kind == GRID or self.span > 0

    @property
    def is_partial(self) -> bool:
        """Whether some threads of the parent belong to no group."""
        return self.kind in (LANES, WARPS) and self.span % self.size != 0

    @property
    def fits_in_warp(self) -> bool:
        return self.size <= WARP_SIZE and self.kind not in (CLUSTER, GRID)

    def count_in_block(self, block_threads: int) -> int:
        """How many such groups a block holds."""
        if self.kind in (THREAD, LANES, WARP):
            return -(-block_threads // self.span) * (self.span // self.size)
        return self.span // self.size

    def covers(self, other: "GroupType") -> bool:
        """Whether every group of the other type lies inside one group of this type."""
        if other.kind == THREAD or self == other or self.kind == CLUSTER:
            return True
        if other.kind == CLUSTER or self.is_partial:
            return False
        if other.kind in (LANES, WARP):
            return self.kind not in (THREAD, LANES) or self.size % other.size == 0
        is_same_span = (self.first, self.span) == (other.first, other.span)
        return is_same_span and (self.size == self.span or self.size % other.size == 0)

    def verify(self) -> None:
        verify_choice("a group's kind", self.kind, KINDS)
        if self.size != _FIXED_SIZES.get(self.kind, self.size):
            raise VerifyException(f"a {self.kind} group cannot have {self.size} threads")
        if self.kind == LANES and not 1 <= self.size <= WARP_SIZE:
            raise VerifyException(f"a lanes group has 1 to 32 threads; got {self.size}")
        if self.kind == WARPS and (self.size == 0 or self.size % WARP_SIZE):
            raise VerifyException(f"a warps group has a multiple of 32 threads; got {self.size}")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def number_after(word: str) -> int:
            is_there = parser.parse_optional_characters(word)
            return parser.parse_integer(allow_negative=False) if is_there else 0

        with parser.in_angle_brackets():
            kind = parser.parse_identifier()
            return cls(kind, *map(number_after, (",", "of", "from"))).parameters

    def print_parameters(self, printer: Printer) -> None:
        size = 0 if self.kind in _FIXED_SIZES else self.size
        numbers = {", ": size, " of ": self.span_value.data, " from ": self.first}
        written = "".join(f"{word}{number}" for word, number in numbers.items() if number)
        printer.print_string(f"<{self.kind}{written}>")


def type_of_group(group: SSAValue) -> GroupType:
    return cast(GroupType, group.type)


def launch_group(kind: str, block: Shape, cluster: Shape) -> GroupType:
    """The complete type of `this_block()` and its kin, in a launch of the given shape."""
    threads = math.prod(block)
    return GroupType(kind, {BLOCK: threads, CLUSTER: threads * math.prod(cluster)}.get(kind, 0))


def role_groups(compute_threads: int) -> tuple[GroupType, GroupType]:
    """The loaders, and the compute threads before them."""
    return GroupType(ROLE, WARPGROUP_SIZE, first=compute_threads), GroupType(ROLE, compute_threads)


def whole_warps_problem(block_threads: int) -> str | None:
    if block_threads % WARP_SIZE:
        return f"warp groups need a block of whole warps; this one has {block_threads} threads"
    return None


def mapping_problem(group: GroupType, exhaustive: bool) -> str | None:
    """Why a parent cannot be cut into groups of this type, if it cannot."""
    unit, width = ("lanes", 1) if group.kind == LANES else ("warps", WARP_SIZE)
    size, span = group.size // width, group.span // width
    if size > span:
        return f"a group of {size} {unit} does not fit in its parent of {span}"
    if exhaustive and span % size:
        return (
            f"groups of {size} {unit} do not divide their parent of {span}; a mapping that is "
            f"not exhaustive leaves the last {span % size} out"
        )
    return None


class ThisGroupOp(IRDLOperation):
    """A level of the launch hierarchy, as the calling thread sees it."""

    KIND: ClassVar[str]

    result = result_def(GroupType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        if type_of_group(self.result).kind != self.KIND:
            raise VerifyException(f"expected a {self.KIND} group; got {self.result.type}")


@irdl_op_definition
class ThisThreadOp(ThisGroupOp):
    """The calling thread alone.

    ```mlir
    %alone = coop.this_thread : !coop.group<thread>
    ```
    """

    name = "coop.this_thread"
    KIND: ClassVar[str] = THREAD


@irdl_op_definition
class ThisWarpOp(ThisGroupOp):
    """The caller's physical warp. The block must consist of whole warps.

    ```mlir
    %own = coop.this_warp : !coop.group<warp>
    ```
    """

    name = "coop.this_warp"
    KIND: ClassVar[str] = WARP


@irdl_op_definition
class ThisRoleOp(ThisGroupOp):
    """The threads that run the same region of `kernel.roles` as the caller.

    ```mlir
    %own = coop.this_role : !coop.group<role>
    ```
    """

    name = "coop.this_role"
    KIND: ClassVar[str] = ROLE


@irdl_op_definition
class ThisBlockOp(ThisGroupOp):
    """The caller's block.

    ```mlir
    %own = coop.this_block : !coop.group<block>
    ```
    """

    name = "coop.this_block"
    KIND: ClassVar[str] = BLOCK


@irdl_op_definition
class ThisClusterOp(ThisGroupOp):
    """The caller's cluster. Needs sm_90.

    ```mlir
    %own = coop.this_cluster : !coop.group<cluster>
    ```
    """

    name = "coop.this_cluster"
    KIND: ClassVar[str] = CLUSTER


@irdl_op_definition
class ThisGridOp(ThisGroupOp):
    """The whole launch. To `coop.sync` or `coop.reduce` on it, all its blocks must be resident.

    ```mlir
    %all = coop.this_grid : !coop.group<grid>
    ```
    """

    name = "coop.this_grid"
    KIND: ClassVar[str] = GRID


@irdl_op_definition
class GroupByOp(IRDLOperation):
    """Cuts a warp into groups of lanes, or a block or role into groups of warps; gives the own.

    Without `partial` the size must divide the parent's. With it, the threads left over belong to
    no group, and skip its barriers and collectives.

    ```mlir
    %seven = coop.group_by %warp partial : !coop.group<warp> to !coop.group<lanes, 7>
    ```
    """

    name = "coop.group_by"

    group = operand_def(GroupType)
    partial = opt_prop_def(UnitAttr)
    result = result_def(GroupType)

    traits = traits_def(Pure())
    assembly_format = "$group (`partial` $partial^)? attr-dict `:` type($group) `to` type($result)"

    def verify_(self) -> None:
        kinds = type_of_group(self.group).kind, type_of_group(self.result).kind
        if kinds not in ((WARP, LANES), (BLOCK, WARPS), (ROLE, WARPS)):
            raise VerifyException(
                f"a warp is cut into lanes and a block into warps; got {kinds[0]} into {kinds[1]}"
            )


class GroupOp(IRDLOperation):
    """An op whose first operand is the group that it concerns."""

    group = operand_def(GroupType)

    @property
    def group_type(self) -> GroupType:
        return type_of_group(self.group)


class CollectiveOp(GroupOp):
    """An op that every member of the group must reach."""

    def verify_within_a_cluster(self) -> None:
        if self.group_type.kind == GRID:
            raise VerifyException(f"{self.name} works on groups up to a cluster; got the grid")

    def verify_within_a_block(self) -> None:
        if self.group_type.kind in (CLUSTER, GRID):
            raise VerifyException(
                f"{self.name} works on groups up to a block; got the {self.group_type.kind}"
            )


@irdl_op_definition
class RankOp(GroupOp):
    """The caller's position in the group, as an `index` from 0. In a block, x runs fastest.

    ```mlir
    %rank = coop.rank %group : !coop.group<block>
    ```
    """

    name = "coop.rank"

    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$group attr-dict `:` type($group)"


@irdl_op_definition
class IsMemberOp(GroupOp):
    """False for the threads that a partial mapping leaves out.

    ```mlir
    %is_member = coop.is_member %group : !coop.group<block>
    ```
    """

    name = "coop.is_member"

    result = result_def(i1)

    traits = traits_def(Pure())
    assembly_format = "$group attr-dict `:` type($group)"


@irdl_op_definition
class SyncOp(CollectiveOp):
    """Waits for all members, and makes their earlier writes visible to each other.

    ```mlir
    coop.sync %group : !coop.group<block>
    ```
    """

    name = "coop.sync"

    assembly_format = "$group attr-dict `:` type($group)"


@irdl_op_definition
class ScratchOp(CollectiveOp):
    """Shared memory of the group's own, from the array's first use to its last. For providers.

    `plan-storage` places it, and keeps its users from running into those of earlier scratch.
    Each block of a cluster has a copy.

    ```mlir
    %totals = coop.scratch %group : !coop.group<block>, memref<8xf32, "shared">
    ```
    """

    name = "coop.scratch"

    result = result_def(MemRefType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$group attr-dict `:` type($group) `,` type($result)"

    def verify_(self) -> None:
        self.verify_within_a_cluster()
        verify_shared_array(self.result)


@irdl_op_definition
class WorkspaceOp(CollectiveOp):
    """Global memory of the launch's own, with an element for each block. For providers.

    `lower-grid` has each launch allocate it. Between two visits here the grid must synchronize.

    ```mlir
    %totals = coop.workspace %grid : !coop.group<grid>, memref<?xf32, strided<[1], offset: ?>>
    ```
    """

    name = "coop.workspace"

    result = result_def(MemRefType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "$group attr-dict `:` type($group) `,` type($result)"

    def verify_(self) -> None:
        if self.group_type.kind != GRID:
            raise VerifyException(f"workspace belongs to the grid; got {self.group_type}")
        if self.result.type != (wanted := workspace_type(types.element_of(self.result.type))):
            raise VerifyException(f"expected a {wanted}; got {self.result.type}")


def workspace_type(element: Attribute) -> types.ArrayType:
    return types.array_type(element, [None], [1], offset=None)
