"""The collectives that count items, repeat them, or look at their neighbours."""

from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    VectorType,
    i32,
    i64,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import CollectiveOp, tile_length
from gpucoop.dialects.traits import Writes


@irdl_op_definition
class HistogramOp(CollectiveOp):
    """Counts the first `valid_items` samples into `bins` bins, which it gives as a blocked tile.

    A sample is the number of its bin. One that is no such number is not counted.

    ```mlir
    %samples = vector.broadcast %one : i32 to vector<4xi32>
    %tally = coop.histogram %group, %samples {bins = 100}
      : !coop.group<block>, vector<4xi32> -> vector<2xi32>
    ```
    """

    name = "coop.histogram"

    group = operand_def(GroupType)  # Repeated, since xDSL puts inherited operands last.
    samples = operand_def(VectorType.constr(i32))
    valid_items = opt_operand_def(i32)
    counts = result_def(VectorType.constr(i32))
    bins = attr_def(IntegerAttr)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$group `,` $samples (`valid_items` `` `(` $valid_items^ `)`)? attr-dict "
        "`:` type($group) `,` type($samples) `->` type($counts)"
    )

    def verify_(self) -> None:
        self.verify_within_a_block()
        bins, room = self.bins.value.data, self.group_type.size * tile_length(self.counts)
        if bins < 1 or 0 < room < bins:
            raise VerifyException(f"the members' counters hold 1 to {room} bins; got {bins}")


@irdl_op_definition
class RunLengthDecodeOp(CollectiveOp):
    """Repeats each value of a blocked tile as often as its length, which is not negative, says.

    It gives the sum of the lengths, and a blocked tile of what is decoded from `offset` on, with
    zeros past the end. With `into`, it writes all of that to 1-d arrays from `offset` on instead,
    as far as they have room, and gives no tile.

    ```mlir
    %runs = vector.broadcast %n : i32 to vector<2xi32>
    %total, %decoded = coop.run_length_decode %group values(%runs : vector<2xi32>)
      lengths(%runs : vector<2xi32>) offset %row {items = 8} : !coop.group<block> -> vector<8xi32>
    ```
    """

    name = "coop.run_length_decode"

    group = operand_def(GroupType)
    values = var_operand_def()
    lengths = operand_def(VectorType)
    offset = operand_def(IndexType)
    destinations = var_operand_def(MemRefType)
    total = result_def(i64)
    decoded = var_result_def()
    items = attr_def(IntegerAttr)
    provider = opt_attr_def(StringAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Writes("destinations"))
    assembly_format = (
        "$group `values` `` `(` $values `:` type($values) `)` "
        "`lengths` `` `(` $lengths `:` type($lengths) `)` `offset` $offset "
        "(`into` `` `(` $destinations^ `:` type($destinations) `)`)? attr-dict "
        "`:` type($group) (`->` type($decoded)^)?"
    )

    def verify_(self) -> None:
        self.verify_within_a_block()
        tile_length(*self.values)
        tile_length(*self.values, self.lengths)
        if types.element_of(self.lengths.type) not in (i32, i64):
            raise VerifyException(
                f"lengths are i32 or i64, as is their sum; got {self.lengths.type}"
            )
        if (items := self.items.value.data) < 1:
            raise VerifyException(f"a member decodes at least one item; got {items}")
        tiles = [VectorType(types.element_of(each), [items]) for each in self.values.types]
        if list(self.decoded.types) != ([] if self.destinations else tiles):
            raise VerifyException(f"without `into`, it gives {items} items of each field")
        ranks = [types.type_of_array(each).get_num_dims() for each in self.destinations]
        elements = [
            list(map(types.element_of, each.types)) for each in (self.values, self.destinations)
        ]
        if ranks and (set(ranks) != {1} or elements[0] != elements[1]):
            raise VerifyException("each field is written to a 1-d array of its type")


@irdl_op_definition
class NeighborsOp(CollectiveOp):
    """Gives the `lasts` of the member before the caller, and then the `firsts` of the one after.

    At the group's ends they are the caller's own. Adjacent differences and flags are made of this.

    ```mlir
    %before, %after = coop.neighbors %group lasts(%mean : f32) firsts(%n : i32)
      : !coop.group<block> -> f32, i32
    ```
    """

    name = "coop.neighbors"

    group = operand_def(GroupType)
    lasts = var_operand_def()
    firsts = var_operand_def()
    found = var_result_def()
    provider = opt_attr_def(StringAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$group (`lasts` `` `(` $lasts^ `:` type($lasts) `)`)? "
        "(`firsts` `` `(` $firsts^ `:` type($firsts) `)`)? attr-dict "
        "`:` type($group) `->` type($found)"
    )

    def verify_(self) -> None:
        self.verify_within_a_block()
        given = (*self.lasts.types, *self.firsts.types)
        if self.found.types != given or not all(map(types.is_element, given)):
            raise VerifyException("it takes numbers, and gives one of the same type for each")
