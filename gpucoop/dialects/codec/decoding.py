"""The ops that decode a tree."""

from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    VectorType,
    f64,
    i1,
    i8,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.codec.base import ColumnType, element_of, verify_row
from gpucoop.dialects.codec.chunks import ChunksOp
from gpucoop.dialects.coop.group_types import GroupType
from gpucoop.dialects.coop.groups import CollectiveOp
from gpucoop.dialects.syntax import verify_choice
from gpucoop.dialects.traits import LibraryOp, Writes

LONGEST_VECTOR = 16
"""So many neighbouring rows lie side by side in the FastLanes layout."""
OPERATORS = ("count", "sum", "min", "max", "fmin", "fmax")


@irdl_op_definition
class LoadOp(CollectiveOp):
    """Decodes a tile of rows into the registers of a group, and tells which of them are valid.

    The tile starts at any row, the same for all members, and has a row for each of their items.
    The members take it in teams: each warp, or the whole group if it is not made of whole warps.
    A team has a contiguous part, and deals it out to its members `vector` rows at a time. So with
    a vector of 1 the items are striped over a warp, and with a vector of all items they are
    blocked. A row that is null, or outside the column, is not valid and has no defined value.
    The attribute `not_negative` promises that of the first row, and `provider` forces
    `"cooperative"` or `"by_rows"`.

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
    not_negative = opt_attr_def(UnitAttr)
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
class DecodeOp(LibraryOp):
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

    traits = traits_def(Writes("values", "valid"))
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


@irdl_op_definition
class DecodeTextOp(LibraryOp):
    """Writes the bytes of strings, given the `offsets` that their sizes add up to.

    The column is a `codec.chunks` of an encoding of strings, such as `codec.varbin`, or of a slice
    of one. Row `j` goes to `data[offsets[j] : offsets[j + 1]]`. One block writes each chunk.

    ```mlir
    %strings = codec.chunks %table, length %rows, longest %row : !codec.column<i32> {
      %array = codec.field 1 : memref<?xi32>
      %letters = codec.field 3 : memref<?xi8>
      %edges = codec.plain %array : !codec.column<i32>
      %chunk = codec.varbin %edges, data %letters : !codec.column<i32>
      codec.yield %chunk : !codec.column<i32>
    }
    codec.decode_text %strings at %tally to %bytes : !codec.column<i32> to memref<?xi8>
    ```
    """

    name = "codec.decode_text"

    column = operand_def(ColumnType)
    offsets = operand_def(types.array_type(i64, [None]))
    data = operand_def(MemRefType)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Writes("data"))
    assembly_format = (
        "$column `at` $offsets `to` $data attr-dict `:` type($column) `to` type($data)"
    )

    def verify_(self) -> None:
        verify_row("the data", self.data)
        if element_of(self.data) != i8 or not isinstance(self.column.owner, ChunksOp):
            raise VerifyException("the strings are a codec.chunks, and go to an array of i8")


@irdl_op_definition
class ReduceOp(LibraryOp):
    """Folds the rows of a column that are not null, and writes no decoded array.

    The operator is `"count"`, `"sum"`, `"min"` or `"max"`; for floats also `"fmin"` and `"fmax"`,
    which skip NaN. Integers are signed, unless they are `unsigned` or of `i1`. A count goes to a
    `memref<i64>`, and an extreme to a 0-d array of the column's type. A sum of floats goes to a
    `memref<f64>`. One of integers wraps in a `memref<i64>`, and is exact in a `memref<2xi64>`,
    the low word first. Without rows the total is the operator's identity, which the optional
    `count` tells apart. Rows that a `codec.chunks` leaves out count as null. The order in which
    floats are added depends on the tree, and not on the run or the device.

    ```mlir
    %total = host.alloc : memref<f64>
    %found = host.alloc : memref<i64>
    codec.reduce "sum" %reals to %total count(%found : memref<i64>)
      : !codec.column<f32> to memref<f64>
    ```
    """

    name = "codec.reduce"

    operator = prop_def(StringAttr)
    column = operand_def(ColumnType)
    total = operand_def(MemRefType)
    count = opt_operand_def(MemRefType)
    unsigned = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Writes("total", "count"))
    assembly_format = (
        "$operator $column `to` $total (`count` `` `(` $count^ `:` type($count) `)`)? attr-dict "
        "`:` type($column) `to` type($total)"
    )

    def verify_(self) -> None:
        operator, element = self.operator.data, element_of(self.column)
        verify_choice("the operator", operator, OPERATORS)
        if operator in ("fmin", "fmax") and not types.is_float(element):
            raise VerifyException(f"the operator {operator} needs floats; got {element}")
        if self.unsigned is not None and types.is_float(element):
            raise VerifyException(f"only integers are unsigned; got {element}")
        if self.total.type not in (allowed := total_types(operator, element)):
            wanted = " or a ".join(map(str, allowed))
            raise VerifyException(f"this {operator} goes to a {wanted}; got {self.total.type}")
        if self.count is not None and self.count.type != types.array_type(i64, []):
            raise VerifyException(f"the count goes to a memref<i64>; got {self.count.type}")


@irdl_op_definition
class ExtremeOp(LibraryOp):
    """The `"min"` or the `"max"` of signed integers that have a column for each word, lowest first.

    The first column has the nulls. The total gets whether any row is valid, and then the words.

    ```mlir
    codec.extreme "max" %longs, %longs to %tally
      : !codec.column<i64>, !codec.column<i64> to memref<?xi64>
    ```
    """

    name = "codec.extreme"

    operator = prop_def(StringAttr)
    words = var_operand_def(ColumnType(i64))
    total = operand_def(types.array_type(i64, [None]))
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Writes("total"))
    assembly_format = "$operator $words `to` $total attr-dict `:` type($words) `to` type($total)"

    def verify_(self) -> None:
        verify_choice("the operator", self.operator.data, ("min", "max"))
        if not self.words:
            raise VerifyException("it needs a column")


@irdl_op_definition
class IndexOp(LibraryOp):
    """Checks the rows of patches, or the `ends` of runs, and writes their `index`.

    The column is a `codec.chunks` of those positions. Each record starts with its chunk's first
    entry, and then the start and the stop of the rows that the positions may name.

    ```mlir
    %positions = codec.chunks %table, length %rows, longest %row : !codec.column<i32> {
      %array = codec.field 3 : memref<?xi32>
      %chunk = codec.plain %array : !codec.column<i32>
      codec.yield %chunk : !codec.column<i32>
    }
    codec.index %positions to %words {ends} : !codec.column<i32> to memref<?xi32>
    ```
    """

    name = "codec.index"

    column = operand_def(ColumnType)
    entries = operand_def(MemRefType)
    ends = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    traits = traits_def(Writes("entries"))
    assembly_format = "$column `to` $entries attr-dict `:` type($column) `to` type($entries)"

    def verify_(self) -> None:
        verify_row("the entries", self.entries)
        if not isinstance(self.column.owner, ChunksOp):
            raise VerifyException("the positions are a codec.chunks")


def total_types(operator: str, element: Attribute) -> list[types.ArrayType]:
    """The last holds the most."""
    if operator == "sum" and not types.is_float(element):
        return [types.array_type(i64, []), types.array_type(i64, [2])]
    return [types.array_type({"count": i64, "sum": f64}.get(operator, element), [])]
