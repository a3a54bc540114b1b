"""The collectives that give a bit for each member of a group."""

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i1, i32
from xdsl.irdl import irdl_op_definition, operand_def, opt_attr_def, result_def
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.target import WARP_SIZE


class VoteOp(CollectiveOp):
    def verify_(self) -> None:
        self.verify_within_a_block()
        if (size := self.group_type.size) > WARP_SIZE:
            raise VerifyException(
                f"{self.name} gives a bit for each of up to {WARP_SIZE} members; got {size}"
            )


@irdl_op_definition
class BallotOp(VoteOp):
    """The members whose predicate holds, as a word in which bit r stands for rank r.

    ```mlir
    %members = coop.ballot %warp, %fits : !coop.group<warp>
    ```
    """

    name = "coop.ballot"

    group = operand_def(GroupType)  # Repeated, since xDSL puts inherited operands last.
    predicate = operand_def(i1)
    result = result_def(i32)
    provider = opt_attr_def(StringAttr)

    assembly_format = "$group `,` $predicate attr-dict `:` type($group)"


@irdl_op_definition
class MatchOp(VoteOp):
    """The members whose value has the caller's bits, or its lowest `bits`, as `coop.ballot` gives.

    ```mlir
    %peers = coop.match %warp, %value {bits = 8} : !coop.group<warp>, i32
    ```
    """

    name = "coop.match"

    group = operand_def(GroupType)
    value = operand_def()
    result = result_def(i32)
    bits = opt_attr_def(IntegerAttr)
    provider = opt_attr_def(StringAttr)

    assembly_format = "$group `,` $value attr-dict `:` type($group) `,` type($value)"

    @property
    def compared_bits(self) -> int:
        return types.bits_of(self.value.type) if self.bits is None else self.bits.value.data

    def verify_(self) -> None:
        super().verify_()
        if not types.is_element(self.value.type):
            raise VerifyException(f"a match takes a number; got {self.value.type}")
        if not 1 <= self.compared_bits <= (most := types.bits_of(self.value.type)):
            raise VerifyException(f"bits is from 1 to {most} here; got {self.compared_bits}")
