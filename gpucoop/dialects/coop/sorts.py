"""The collectives that put keys in order.

Integer keys are signed, but an `i1` is not. Floats have -0 equal to 0, and NaN last in either
direction. Of keys with several fields, the first that differs decides.
"""

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, VectorType, i1, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    VarOperand,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    opt_region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.folds import YieldOp, verify_stateless
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import CollectiveOp, tile_length
from gpucoop.rounding import ceil_divide

MOST_RADIX_BITS = 8

_TILE = (
    "$group `keys` `` `(` $keys `:` type($keys) `)` "
    "(`values` `` `(` $values^ `:` type($values) `)`)? (`valid_items` `` `(` $valid_items^ `)`)? "
)
_TYPES = "attr-dict `:` type($group) `->` type($fields)"


class KeyedOp(CollectiveOp):
    """An op that moves the keys of a blocked tile, and their values with them."""

    if TYPE_CHECKING:  # Each op defines these, since xDSL puts inherited operands last.
        keys: VarOperand
        values: VarOperand
        valid_items: SSAValue | None

    fields = var_result_def()
    descending = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def items_per_thread(self) -> int:
        return tile_length(*self.keys, *self.values)

    def verify_(self) -> None:
        self.verify_within_a_block()
        tile_length(*self.keys)
        tile_length(*self.keys, *self.values)
        if self.fields.types != (*self.keys.types, *self.values.types):
            raise VerifyException("the results have the types of the keys and then the values")


@irdl_op_definition
class MergeSortOp(KeyedOp):
    """Sorts a blocked tile stably by comparisons, and gives its keys and then its values.

    Only the first `valid_items` take part, which lie within the tile; the others are then not
    defined. A region can say whether its first key belongs before its second. `descending` turns
    the order round.

    ```mlir
    %keys = vector.broadcast %mean : f32 to vector<4xf32>
    %sorted = coop.merge_sort %group keys(%keys : vector<4xf32>) valid_items(%n) {descending}
      : !coop.group<block> -> vector<4xf32>
    ```
    """

    name = "coop.merge_sort"

    group = operand_def(GroupType)
    keys = var_operand_def()
    values = var_operand_def()
    valid_items = opt_operand_def(i32)
    less = opt_region_def()

    traits = traits_def(IsolatedFromAbove())
    assembly_format = f"{_TILE}{_TYPES} (`by` $less^)?"

    def verify_(self) -> None:
        super().verify_()
        if self.less is None:
            return
        key = tuple(map(types.element_of, self.keys.types))
        if len(self.less.blocks) != 1 or self.less.block.arg_types != key * 2:
            raise VerifyException(f"the region takes ({', '.join(map(str, key))}) twice")
        last = self.less.block.last_op
        if not isinstance(last, YieldOp) or last.operand_types != (i1,):
            raise VerifyException("the region must end by yielding an i1")
        verify_stateless(self.less)


@irdl_op_definition
class RadixSortOp(KeyedOp):
    """Sorts as `coop.merge_sort` does, by some bits of a key of one field.

    The bits are those of an unsigned integer that has the key's order. They lie within the key.

    ```mlir
    %keys = vector.broadcast %n : i32 to vector<4xi32>
    %sorted = coop.radix_sort %group keys(%keys : vector<4xi32>) bits %one to %n
      : !coop.group<block> -> vector<4xi32>
    ```
    """

    name = "coop.radix_sort"

    group = operand_def(GroupType)
    keys = var_operand_def()
    values = var_operand_def()
    valid_items = opt_operand_def(i32)
    begin_bit = operand_def(i32)
    end_bit = operand_def(i32)

    assembly_format = f"{_TILE}`bits` $begin_bit `to` $end_bit {_TYPES}"

    def verify_(self) -> None:
        super().verify_()
        if len(self.keys) != 1:
            raise VerifyException(f"a radix sort's key has one field; got {len(self.keys)}")


@irdl_op_definition
class TopKOp(KeyedOp):
    """Moves the first `k` items of the tile's sorted order to its front, in the order they had.

    The other operands are as for `coop.merge_sort`. The rest of the tile is not defined.

    ```mlir
    %keys = vector.broadcast %mean : f32 to vector<4xf32>
    %largest = coop.topk %group keys(%keys : vector<4xf32>) k %n {descending}
      : !coop.group<block> -> vector<4xf32>
    ```
    """

    name = "coop.topk"

    group = operand_def(GroupType)
    keys = var_operand_def()
    values = var_operand_def()
    valid_items = opt_operand_def(i32)
    k = operand_def(i32)

    assembly_format = f"{_TILE}`k` $k {_TYPES}"


@irdl_op_definition
class RadixRankOp(CollectiveOp):
    """Gives each item the place that a stable sort by its digit, of up to 8 `bits`, would.

    The tile is blocked, unless it is `warp_striped`. The other two results are blocked tiles with
    an item for each digit: where its items start, and how many they are.

    ```mlir
    %digits = vector.broadcast %one : i32 to vector<4xi32>
    %ranks, %starts, %sizes = coop.radix_rank %warp, %digits {bits = 6}
      : !coop.group<warp>, vector<4xi32> -> vector<4xi32>, vector<2xi32>, vector<2xi32>
    ```
    """

    name = "coop.radix_rank"

    group = operand_def(GroupType)
    digits = operand_def(VectorType.constr(i32))
    ranks = result_def(VectorType.constr(i32))
    starts = result_def(VectorType.constr(i32))
    counts = result_def(VectorType.constr(i32))
    bits = attr_def(IntegerAttr)
    warp_striped = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$group `,` $digits attr-dict `:` type($group) `,` type($digits) "
        "`->` type($ranks) `,` type($starts) `,` type($counts)"
    )

    def verify_(self) -> None:
        self.verify_within_a_block()
        if not 1 <= (bits := self.bits.value.data) <= MOST_RADIX_BITS:
            raise VerifyException(f"a digit has 1 to {MOST_RADIX_BITS} bits; got {bits}")
        tile_length(self.digits, self.ranks)
        count, size = tile_length(self.starts, self.counts), self.group_type.size
        if size and count != (wanted := ceil_divide(1 << bits, size)):
            raise VerifyException(f"each member holds {wanted} of the digits; got {count}")
