"""The ops that decode a tree."""

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, StringAttr, VectorType, i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    result_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.codec.base import ColumnType, element_of, verify_row
from gpucoop.dialects.coop.groups import CollectiveOp, GroupType


@irdl_op_definition
class LoadOp(CollectiveOp):
    """Decodes a tile of rows into the registers of a group, and tells which of them are valid.

    The tile starts at any row, the same for all members, and has a row for each of their items.
    The members take it in teams: each warp, or the whole group if it is not made of whole warps.
    A team has a contiguous part, and deals it out to its members `vector` rows at a time. So with
    a vector of 1 the items are striped over a warp, and with a vector of all items they are
    blocked. A row that is null, or outside the column, is not valid and has no defined value.
    The attribute `provider` forces `"cooperative"` or `"by_rows"`.

    ```mlir
    %items, %valid = codec.load %group, %ints at %row {vector = 4}
      : !coop.group<block>, !codec.column<i32> -> vector<8xi32>, vector<8xi1>
    ```
    """

    name = "codec.load"

    group = operand_def(GroupType)  # Repeated, since xDSL puts inherited operands last.
    column = operand_def(ColumnType)
    first = operand_def(IndexType)
    values = result_def(VectorType)
    valid = result_def(VectorType)
    vector = attr_def(IntegerAttr)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$group `,` $column `at` $first attr-dict `:` type($group) `,` type($column) "
        "`->` type($values) `,` type($valid)"
    )

    @property
    def items_per_thread(self) -> int:
        return types.length_of(self.values.type)

    def verify_(self) -> None:
        self.verify_within_a_cluster()
        items, vector = self.items_per_thread, self.vector.value.data
        wanted = tuple(VectorType(each, [items]) for each in (element_of(self.column), i1))
        if self.result_types != wanted:
            raise VerifyException(f"the results are {wanted[0]} and {wanted[1]}")
        if vector < 1 or items % vector:
            raise VerifyException(f"the vector must divide the {items} items; got {vector}")


@irdl_op_definition
class DecodeOp(IRDLOperation):
    """Writes a column's values to an array, and to another whether each row is valid.

    Both have the column's length, and overlap nothing that is read. The lengths and widths within
    the tree are checked first.

    ```mlir
    codec.decode %reals to %x valid(%mask : memref<?xi1>) : !codec.column<f32> to memref<?xf32>
    ```
    """

    name = "codec.decode"

    column = operand_def(ColumnType)
    values = operand_def(MemRefType)
    valid = opt_operand_def(MemRefType)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$column `to` $values (`valid` `` `(` $valid^ `:` type($valid) `)`)? attr-dict "
        "`:` type($column) `to` type($values)"
    )

    def verify_(self) -> None:
        results: dict[str, SSAValue | None] = {"values": self.values, "validity": self.valid}
        for (name, array), wanted in zip(
            results.items(), (element_of(self.column), i1), strict=True
        ):
            if array is not None:
                verify_row(f"the {name}", array)
                if element_of(array) != wanted:
                    raise VerifyException(f"the {name} must be of {wanted}; got {array.type}")
