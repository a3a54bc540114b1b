"""Sibling groups of warps that take turns, as at the tensor cores."""

from xdsl.irdl import irdl_op_definition
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects.coop.group_types import WARPS
from gpucoop.dialects.coop.groups import CollectiveOp


class TurnOp(CollectiveOp):
    assembly_format = "$group attr-dict `:` type($group)"

    def verify_(self) -> None:
        if (group := self.group_type).kind != WARPS or (group.is_complete and group.is_partial):
            raise VerifyException(
                "turns are taken by the groups of a block's or a role's group_by(n) that leave no "
                f"thread out; got {group}"
            )


@irdl_op_definition
class TakeTurnOp(TurnOp):
    """Waits until the sibling before this group has passed its turn. The first group starts.

    ```mlir
    %pairs = coop.group_by %group : !coop.group<block> to !coop.group<warps, 64>
    coop.take_turn %pairs : !coop.group<warps, 64>
    ```
    """

    name = "coop.take_turn"


@irdl_op_definition
class PassTurnOp(TurnOp):
    """Ends the group's turn, without waiting. After the last sibling comes the first.

    ```mlir
    %pairs = coop.group_by %group : !coop.group<block> to !coop.group<warps, 64>
    coop.pass_turn %pairs : !coop.group<warps, 64>
    ```
    """

    name = "coop.pass_turn"
