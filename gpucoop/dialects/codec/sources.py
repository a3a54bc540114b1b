"""The nodes whose value at a row depends on the row's number."""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, MemRefType, i8
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def

from gpucoop.dialects.codec.base import BOOL, COUNT, INTEGER, SAME, ColumnOp, ColumnType, one_of

BLOCK_ROWS = 1024
"""FastLanes packs this many rows together."""


@irdl_op_definition
class PlainOp(ColumnOp):
    """The elements of an array.

    ```mlir
    %column = codec.plain %x : !codec.column<f32>
    ```
    """

    name = "codec.plain"

    array = operand_def(MemRefType)

    RULES: ClassVar = {"array": SAME}


@irdl_op_definition
class BitsOp(ColumnOp):
    """A bit for each row, from the lowest of each byte up.

    ```mlir
    %column = codec.bits %bytes, length %rows : !codec.column<i1>
    ```
    """

    name = "codec.bits"

    array = operand_def(MemRefType)
    length = operand_def(IndexType)

    RULES: ClassVar = {"result": BOOL, "array": one_of(i8)}


@irdl_op_definition
class ConstantOp(ColumnOp):
    """One value in every row.

    ```mlir
    %column = codec.constant %mean, length %rows : !codec.column<f32>
    ```
    """

    name = "codec.constant"

    value = operand_def(IntegerType | AnyFloat)
    length = operand_def(IndexType)

    RULES: ClassVar = {"value": SAME}


@irdl_op_definition
class SequenceOp(ColumnOp):
    """`base + row * step`, which wraps.

    ```mlir
    %column = codec.sequence %n, step %one, length %rows : !codec.column<i32>
    ```
    """

    name = "codec.sequence"

    base = operand_def(IntegerType)
    step = operand_def(IntegerType)
    length = operand_def(IndexType)

    RULES: ClassVar = {"result": INTEGER, "base": SAME, "step": SAME}


@irdl_op_definition
class UnpackOp(ColumnOp):
    """Integers of `width` bits, from 0 to all, in the FastLanes layout (docs/columns.md).

    The words are of the result's type, and hold whole blocks of 1024 rows.

    ```mlir
    %column = codec.unpack %words, width %row, length %rows, patches %patches : !codec.column<i32>
    ```
    """

    name = "codec.unpack"

    words = operand_def(MemRefType)
    width = operand_def(IndexType)
    length = operand_def(IndexType)

    RULES: ClassVar = {"result": INTEGER, "words": SAME}


@irdl_op_definition
class RunEndOp(ColumnOp):
    """`values[k]`, for the first `k` with `ends[k] > row`.

    The ends are unsigned, strictly increase, and reach the length. An `index` of them is as for
    `codec.patches`.

    ```mlir
    %column = codec.run_end %codes, values %ints, length %rows : !codec.column<i32>
    ```
    """

    name = "codec.run_end"

    ends = operand_def(ColumnType)
    values = operand_def(ColumnType)
    length = operand_def(IndexType)
    index = opt_operand_def(MemRefType)

    RULES: ClassVar = {"ends": INTEGER, "values": SAME, "index": COUNT}


@irdl_op_definition
class RunLengthOp(ColumnOp):
    """FastLanes RLE: `values[starts[row / 1024] - starts[0] + codes[row]]`.

    Nulls, and codes that are out of range, are as for `codec.dictionary`.

    ```mlir
    %column = codec.run_length %codes, values %ints, starts %codes : !codec.column<i32>
    ```
    """

    name = "codec.run_length"

    codes = operand_def(ColumnType)
    values = operand_def(ColumnType)
    starts = operand_def(ColumnType)

    RULES: ClassVar = {"codes": INTEGER, "values": SAME, "starts": INTEGER}


@irdl_op_definition
class SliceOp(ColumnOp):
    """So many rows of a column, from `start` on.

    ```mlir
    %column = codec.slice %ints, start %row, length %rows : !codec.column<i32>
    ```
    """

    name = "codec.slice"

    source = operand_def(ColumnType)
    start = operand_def(IndexType)
    length = operand_def(IndexType)

    RULES: ClassVar = {"source": SAME}


@irdl_op_definition
class ConcatenateOp(ColumnOp):
    """The rows of one column, and then those of another. For many, `codec.chunks` is faster.

    ```mlir
    %column = codec.concatenate %ints, tail %ints : !codec.column<i32>
    ```
    """

    name = "codec.concatenate"

    head = operand_def(ColumnType)
    tail = operand_def(ColumnType)

    RULES: ClassVar = {"head": SAME, "tail": SAME}
