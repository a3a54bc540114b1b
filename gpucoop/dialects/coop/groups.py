"""The ops that make, query and synchronize groups."""

from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, UnitAttr, VectorType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, result_def, traits_def
from xdsl.traits import MemoryAllocEffect, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.group_types import (
    BLOCK,
    CLUSTER,
    GRID,
    LANES,
    ROLE,
    THREAD,
    WARP,
    WARPS,
    GroupType,
    type_of_group,
)
from gpucoop.dialects.kernel import verify_shared_array
from gpucoop.dialects.traits import CooperativeOp, Synchronizes


class ThisGroupOp(CooperativeOp):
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
class GroupByOp(CooperativeOp):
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


class GroupOp(CooperativeOp):
    """An op whose first operand is the group that it concerns."""

    group = operand_def(GroupType)

    @property
    def group_type(self) -> GroupType:
        return type_of_group(self.group)


class CollectiveOp(GroupOp):
    """An op that every member of the group must reach."""

    traits = traits_def(Synchronizes())

    def verify_within_a_cluster(self) -> None:
        if self.group_type.kind == GRID:
            raise VerifyException(f"{self.name} works on groups up to a cluster; got the grid")

    def verify_within_a_block(self) -> None:
        if self.group_type.kind in (CLUSTER, GRID):
            raise VerifyException(
                f"{self.name} works on groups up to a block; got the {self.group_type.kind}"
            )


def tile_length(*fields: SSAValue) -> int:
    """The items of a thread in a tile, whose fields must be vectors of one length."""
    if not fields or not all(isinstance(each.type, VectorType) for each in fields):
        raise VerifyException("a tile has one or more fields, each a vector")
    if len(lengths := {types.length_of(each.type) for each in fields}) > 1:
        raise VerifyException(f"every field needs the same number of items; got {sorted(lengths)}")
    return lengths.pop()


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
    """Whether the caller is in a group. A partial mapping leaves some threads out.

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
