"""The collectives that move items: between memory and registers, and among a group's members.

Of a tile with I items for each of G members, item i of rank r is number `r * I + i` if the tile is
blocked, and number `r + i * G` if it is striped.
"""

from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr, UnitAttr, VectorType, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.syntax import verify_choice
from gpucoop.dialects.traits import Reads, Writes

ORDERS = ("blocked", "striped")


class AccessOp(CollectiveOp):
    def verify_tile(self, array: SSAValue, items: Attribute) -> None:
        self.verify_within_a_block()
        type_ = types.type_of_array(array)
        if len(type_.shape) != 1 or types.element_of(items) != type_.element_type:
            raise VerifyException(f"expected a 1-d array of {types.element_of(items)}; got {type_}")


@irdl_op_definition
class LoadOp(AccessOp):
    """Reads a tile from an index of a 1-d array on. It is blocked, unless it is `striped`.

    Only the first `valid_items` are read, which may be any number. The others are `default`, or
    without that not defined.

    ```mlir
    %items = coop.load %group, %line[%row] valid_items(%n) default(%mean : f32)
      : !coop.group<block>, memref<?xf32> -> vector<4xf32>
    ```
    """

    name = "coop.load"

    group = operand_def(GroupType)  # Repeated, since xDSL puts inherited operands last.
    array = operand_def(MemRefType)
    offset = operand_def(IndexType)
    valid_items = opt_operand_def(i32)
    default = opt_operand_def()
    items = result_def(VectorType)
    striped = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Reads("array"))
    assembly_format = (
        "$group `,` $array `[` $offset `]` (`valid_items` `` `(` $valid_items^ `)`)? "
        "(`default` `` `(` $default^ `:` type($default) `)`)? attr-dict "
        "`:` type($group) `,` type($array) `->` type($items)"
    )

    def verify_(self) -> None:
        self.verify_tile(self.array, self.items.type)
        if self.default is not None and self.default.type != types.element_of(self.items.type):
            raise VerifyException(f"the default has the items' type; got {self.default.type}")


@irdl_op_definition
class StoreOp(AccessOp):
    """Writes the first `valid_items` of a tile, as `coop.load` reads them.

    ```mlir
    %items = vector.broadcast %mean : f32 to vector<4xf32>
    coop.store %group, %line[%row], %items {striped}
      : !coop.group<block>, memref<?xf32>, vector<4xf32>
    ```
    """

    name = "coop.store"

    group = operand_def(GroupType)
    array = operand_def(MemRefType)
    offset = operand_def(IndexType)
    items = operand_def(VectorType)
    valid_items = opt_operand_def(i32)
    striped = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Writes("array"))
    assembly_format = (
        "$group `,` $array `[` $offset `]` `,` $items (`valid_items` `` `(` $valid_items^ `)`)? "
        "attr-dict `:` type($group) `,` type($array) `,` type($items)"
    )

    def verify_(self) -> None:
        self.verify_tile(self.array, self.items.type)


@irdl_op_definition
class ExchangeOp(CollectiveOp):
    """Gives a tile in the `"blocked"` or the `"striped"` order, from the other.

    With `ranks`, each item goes to that number of the tile instead, if the tile has it. The
    ranks are distinct, and what no item goes to is not defined.

    ```mlir
    %items = vector.broadcast %mean : f32 to vector<4xf32>
    %blocked = coop.exchange %group, %items to "blocked" : !coop.group<block>, vector<4xf32>
    ```
    """

    name = "coop.exchange"

    T: ClassVar = VarConstraint("T", AnyAttr())

    group = operand_def(GroupType)
    items = operand_def(T)
    ranks = opt_operand_def(VectorType)
    order = prop_def(StringAttr)
    result = result_def(T)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$group `,` $items `to` $order (`ranks` `` `(` $ranks^ `:` type($ranks) `)`)? attr-dict "
        "`:` type($group) `,` type($items)"
    )

    def verify_(self) -> None:
        self.verify_within_a_block()
        verify_choice("the order", self.order.data, ORDERS)
        if not isinstance(self.items.type, VectorType):
            raise VerifyException(f"the items are a vector; got {self.items.type}")
        wanted = VectorType(i32, [types.length_of(self.items.type)])
        if self.ranks is not None and self.ranks.type != wanted:
            raise VerifyException(f"the ranks are a {wanted}; got {self.ranks.type}")


@irdl_op_definition
class ShuffleOp(CollectiveOp):
    """The value of the member so many ranks further on, or back if the distance is negative.

    Past the group's ends, `"rotate"` wraps round, and `"offset"` gives the caller's own value.

    ```mlir
    %next = coop.shuffle "rotate" %group, %mean by %one : !coop.group<block>, f32
    ```
    """

    name = "coop.shuffle"

    T: ClassVar = VarConstraint("T", AnyAttr())

    group = operand_def(GroupType)
    value = operand_def(T)
    distance = operand_def(i32)
    mode = prop_def(StringAttr)
    result = result_def(T)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$mode $group `,` $value `by` $distance attr-dict `:` type($group) `,` type($value)"
    )

    def verify_(self) -> None:
        self.verify_within_a_block()
        verify_choice("the mode", self.mode.data, ("offset", "rotate"))
        if not types.is_element(self.value.type):
            raise VerifyException(f"a shuffle takes a number; got {self.value.type}")
