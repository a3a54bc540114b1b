"""Arithmetic that xDSL's own dialects lack."""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    irdl_to_attr_constraint,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure


@irdl_op_definition
class RemainderOp(IRDLOperation):
    """The exact remainder of a division of floats, with the dividend's sign, as C's `fmod`.

    ```mlir
    %rest = kernel.fmod %mean, %mean : f32
    ```
    """

    name = "kernel.fmod"

    T: ClassVar = VarConstraint("T", irdl_to_attr_constraint(AnyFloat))

    dividend = operand_def(T)
    divisor = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$dividend `,` $divisor attr-dict `:` type($result)"
