"""Many chunks, whose numbers and arrays stand in a table."""

from typing import ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_region_def,
)
from xdsl.traits import HasParent, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.codec.base import ColumnType, TreeOp
from gpucoop.dialects.traits import KnownAttributes, OnHost
from gpucoop.trees import COUNT, LONG


class TableOp(TreeOp):
    """A node whose regions are trees, which read their numbers from a row of its `table`."""

    def verify_array(self, name: str, array: SSAValue) -> None:
        type_ = types.type_of_array(array)
        if name != "table":
            super().verify_array(name, array)
        elif len(type_.shape) != 2 or types.is_on_host(type_):
            raise VerifyException(f"the table is a 2-d device array; got {type_}")

    def verify_(self) -> None:
        super().verify_()
        if any(isinstance(operand.owner, FieldOp) for operand in self.operands):
            raise VerifyException("the host launches its chunks, so an operand cannot be a field")
        for region in self.regions:
            *ops, last = [op for block in region.blocks for op in block.ops] or [None]
            if not isinstance(last, YieldOp) or last.column.type != self.results[0].type:
                raise VerifyException(f"the region must end by yielding a {self.results[0].type}")
            for op in ops:
                if op and not isinstance(op, TreeOp | FieldOp | arith.ConstantOp):
                    raise VerifyException(f"the region holds a tree and constants; got {op.name}")


@irdl_op_definition
class ChunksOp(TableOp):
    """A column whose chunks share a tree. Each row of the table is the record of one.

    A record starts with the row at which its chunk starts, and the region reads the rest with
    `codec.field`. No chunk is longer than `longest`. Decoding leaves the rows that no chunk covers
    as they are, so a column of several trees is one such op for each. What depends
    on a field is trusted.

    ```mlir
    %column = codec.chunks %table, length %rows, longest %row : !codec.column<f32> {
      %array = codec.field 1 : memref<?xf32>
      %chunk = codec.plain %array : !codec.column<f32>
      codec.yield %chunk : !codec.column<f32>
    }
    ```
    """

    name = "codec.chunks"

    table = operand_def(MemRefType)
    length = operand_def(IndexType)
    longest = operand_def(IndexType)
    chunk = region_def("single_block")
    result = result_def(ColumnType)

    RULES: ClassVar = {"table": LONG}

    traits = traits_def(OnHost())


@irdl_op_definition
class DispatchOp(TableOp):
    """A column whose chunks have several trees, and in which a kernel can find any row.

    The records are in the order of the rows, and leave none out. Each starts with the first row of
    its chunk, the row after the last, and the number of the region that reads the rest. Entry `k`
    of the `directory` is the chunk of row `k << shift`, or the last; the last entry stands for a
    row at or past the end. With `is_aligned`, every chunk starts at a multiple of `1 << shift`,
    which is at least 1024, so an aligned tile lies in the chunk of its entry. All that is trusted.

    ```mlir
    %column = codec.dispatch %table, directory %words, shift %row, length %rows
        : !codec.column<f32> {
      %array = codec.field 3 : memref<?xf32>
      %chunk = codec.plain %array : !codec.column<f32>
      codec.yield %chunk : !codec.column<f32>
    }, {
      %value = codec.field 3 : f32
      %length = codec.field 4 : index
      %chunk = codec.constant %value, length %length : !codec.column<f32>
      codec.yield %chunk : !codec.column<f32>
    }
    ```
    """

    name = "codec.dispatch"

    table = operand_def(MemRefType)
    directory = operand_def(MemRefType)
    shift = operand_def(IndexType)
    length = operand_def(IndexType)
    is_aligned = opt_attr_def(UnitAttr)
    trees = var_region_def("single_block")
    result = result_def(ColumnType)

    RULES: ClassVar = {"table": LONG, "directory": COUNT}

    def verify_(self) -> None:
        super().verify_()
        if not self.regions:
            raise VerifyException("it needs a region")


@irdl_op_definition
class FieldOp(IRDLOperation):
    """What the record of the nearest `codec.chunks` or `codec.dispatch` holds at a position.

    A number is the low bits of its entry. An array takes two entries: its address, which is a
    multiple of 16, and its length.

    ```mlir
    %width = codec.field 3 : index
    ```
    """

    name = "codec.field"

    position = prop_def(IntegerAttr.constr(i64))
    result = result_def()

    traits = traits_def(KnownAttributes(), HasParent(ChunksOp, DispatchOp))
    assembly_format = "$position attr-dict `:` type($result)"

    def verify_(self) -> None:
        type_ = self.result.type
        if not types.is_scalar(type_) and type_ != types.array_type(
            types.element_of(type_), [None]
        ):
            raise VerifyException(f"a field is a scalar or an array like memref<?xi8>; got {type_}")
        if self.position.value.data < 0:
            raise VerifyException(f"a position is not negative; got {self.position.value.data}")


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Gives the tree of a chunk.

    ```mlir
    codec.yield %ints : !codec.column<i32>
    ```
    """

    name = "codec.yield"

    column = operand_def(ColumnType)

    traits = traits_def(KnownAttributes(), IsTerminator(), Pure(), HasParent(ChunksOp, DispatchOp))
    assembly_format = "$column attr-dict `:` type($column)"
