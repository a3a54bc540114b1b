"""The nodes whose value at a row is a function of the same row of other columns.

Unless it says otherwise, a node has the length and the nulls of its first operand.
"""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, IntegerType, UnitAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_attr_def
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects.codec.base import (
    BOOL,
    INTEGER,
    LONG,
    REAL,
    SAME,
    SAME_WIDTH,
    ColumnOp,
    ColumnType,
)


@irdl_op_definition
class FrameOp(ColumnOp):
    """Frame of reference: `encoded + reference`, which wraps.

    ```mlir
    %column = codec.frame %ints, reference %n : !codec.column<i32>
    ```
    """

    name = "codec.frame"

    encoded = operand_def(ColumnType)
    reference = operand_def(IntegerType)

    RULES: ClassVar = {"result": INTEGER, "encoded": SAME, "reference": SAME}


@irdl_op_definition
class ZigzagOp(ColumnOp):
    """0, 1, 2, 3 and so on stand for 0, -1, 1, -2.

    ```mlir
    %column = codec.zigzag %ints : !codec.column<i32>
    ```
    """

    name = "codec.zigzag"

    encoded = operand_def(ColumnType)

    RULES: ClassVar = {"result": INTEGER, "encoded": SAME}


@irdl_op_definition
class AlpOp(ColumnOp):
    """ALP: the signed integer as a float, times `up`, times `down`. Each step is rounded.

    For the exponents `e` and `f`, those are the floats nearest to `10^f` and `10^-e`.

    ```mlir
    %column = codec.alp %ints, up %eps, down %mean : !codec.column<f32>
    ```
    """

    name = "codec.alp"

    encoded = operand_def(ColumnType)
    up = operand_def(AnyFloat)
    down = operand_def(AnyFloat)

    RULES: ClassVar = {"result": REAL, "encoded": SAME_WIDTH, "up": SAME, "down": SAME}


@irdl_op_definition
class AlpRdOp(ColumnOp):
    """ALP-RD: the float with the bits `left << right_bits | right`.

    Vortex's `left` is a `codec.dictionary`, whose result its patches replace.

    ```mlir
    %column = codec.alp_rd %codes, right %ints, right_bits %row : !codec.column<f32>
    ```
    """

    name = "codec.alp_rd"

    left = operand_def(ColumnType)
    right = operand_def(ColumnType)
    right_bits = operand_def(IndexType)

    RULES: ClassVar = {"result": REAL, "left": INTEGER, "right": SAME_WIDTH}


@irdl_op_definition
class DictionaryOp(ColumnOp):
    """`values[code]`, which is null if the code or the value is.

    A code that is out of range, and not null, is a device error. `at_most` bounds the number of
    values, so that a block can decode them into shared memory. `rarely_read` says that the values
    outnumber the rows, so that it is not worth decoding them beforehand.

    ```mlir
    %column = codec.dictionary %codes, values %ints {at_most = 512} : !codec.column<i32>
    ```
    """

    name = "codec.dictionary"

    codes = operand_def(ColumnType)
    values = operand_def(ColumnType)
    at_most = opt_attr_def(IntegerAttr)
    rarely_read = opt_attr_def(UnitAttr)

    RULES: ClassVar = {"codes": INTEGER, "values": SAME}

    def verify_(self) -> None:
        super().verify_()
        if self.at_most is not None and self.at_most.value.data < 1:
            raise VerifyException(f"at_most is positive; got {self.at_most.value.data}")


@irdl_op_definition
class SparseOp(ColumnOp):
    """Its fill, under patches that also say whether a row is null.

    ```mlir
    %column = codec.sparse %ints, patches %patches : !codec.column<i32>
    ```
    """

    name = "codec.sparse"

    fill = operand_def(ColumnType)

    RULES: ClassVar = {"fill": SAME}


@irdl_op_definition
class DateTimeOp(ColumnOp):
    """Date-time parts: `(days * 86400 + seconds) * per_second + subseconds`.

    ```mlir
    %column = codec.date_time %longs, seconds %longs, subseconds %longs, per_second %long
      : !codec.column<i64>
    ```
    """

    name = "codec.date_time"

    days = operand_def(ColumnType)
    seconds = operand_def(ColumnType)
    subseconds = operand_def(ColumnType)
    per_second = operand_def(IntegerType)

    RULES: ClassVar = dict.fromkeys(("result", "days", "seconds", "subseconds", "per_second"), LONG)


@irdl_op_definition
class WidenOp(ColumnOp):
    """The narrow part of a decimal or a date-time as 64 bits, signed unless it is `unsigned`.

    With `upper` it gives the next 64 bits, for a decimal of more than one word.

    ```mlir
    %column = codec.widen %codes {unsigned} : !codec.column<i64>
    ```
    """

    name = "codec.widen"

    part = operand_def(ColumnType)
    unsigned = opt_attr_def(UnitAttr)
    upper = opt_attr_def(UnitAttr)

    RULES: ClassVar = {"result": LONG, "part": INTEGER}


@irdl_op_definition
class ValidityOp(ColumnOp):
    """The data, which is also null wherever `valid` is false.

    ```mlir
    %column = codec.validity %ints, valid %flags : !codec.column<i32>
    ```
    """

    name = "codec.validity"

    data = operand_def(ColumnType)
    valid = operand_def(ColumnType)

    RULES: ClassVar = {"data": SAME, "valid": BOOL}
