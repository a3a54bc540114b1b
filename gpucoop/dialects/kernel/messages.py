"""Printing and assertions."""

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from gpucoop import printf
from gpucoop.dialects.traits import OnDevice
from gpucoop.dialects.types import is_float, is_scalar
from gpucoop.printf import MAX_REPORTED_VALUES


class FormatOp(IRDLOperation):
    """An op that carries a printf format and the values to fill it with."""

    format = prop_def(StringAttr)

    def verify_values(self, values: Sequence[SSAValue]) -> None:
        if len(values) > MAX_REPORTED_VALUES:
            raise VerifyException(f"at most {MAX_REPORTED_VALUES} values fit; got {len(values)}")
        if not printf.is_valid(text := self.format.data):
            raise VerifyException(f"a format can hold %d, %u, %x, %e, %f, %g and %%; got {text!r}")
        if len(letters := printf.conversion_letters(text)) != len(values):
            raise VerifyException(f"the format takes {len(letters)} values; got {len(values)}")
        for letter, type_ in zip(letters, (value.type for value in values), strict=True):
            if not is_scalar(type_) or (letter in printf.FLOAT_LETTERS) != is_float(type_):
                raise VerifyException(f"%{letter} cannot show a value of type {type_}")


@irdl_op_definition
class PrintOp(FormatOp):
    """Prints a line. The format takes `%d`, `%u`, `%x`, `%e`, `%f` and `%g`, whatever the width.

    It may stand in a host function too.

    ```mlir
    kernel.print "row %d has mean %.3f" (%row, %mean : index, f32)
    ```
    """

    name = "kernel.print"

    values = var_operand_def()

    assembly_format = "$format (` ` `(` $values^ `:` type($values) `)`)? attr-dict"

    def __init__(self, format_: str, values: Sequence[SSAValue]) -> None:
        super().__init__(properties={"format": StringAttr(format_)}, operands=[values])

    def verify_(self) -> None:
        self.verify_values(self.values)


class AssertionOp(FormatOp):
    """A condition, and the message to give if it is false."""

    condition = operand_def(i1)
    values = var_operand_def()

    assembly_format = "$condition `,` $format (` ` `(` $values^ `:` type($values) `)`)? attr-dict"

    def __init__(self, condition: SSAValue, format_: str, values: Sequence[SSAValue]) -> None:
        super().__init__(properties={"format": StringAttr(format_)}, operands=[condition, values])

    def verify_(self) -> None:
        self.verify_values(self.values)


@irdl_op_definition
class AssertOp(AssertionOp):
    """Reports an error if the condition is false.

    The simulator stops there. On a GPU the thread goes on, and the host raises the error at its
    next call.

    ```mlir
    kernel.assert %fits, "row %d is too long" (%row : index)
    ```
    """

    name = "kernel.assert"

    traits = traits_def(OnDevice())


@irdl_op_definition
class ExpectOp(AssertionOp):
    """An assertion that only the simulator checks, as it does indices. A GPU runs no code for it.

    ```mlir
    kernel.expect %fits, "row %d is too long" (%row : index)
    ```
    """

    name = "kernel.expect"

    traits = traits_def(OnDevice())
