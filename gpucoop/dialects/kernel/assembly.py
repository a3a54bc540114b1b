"""One PTX instruction of the user's."""

import re

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import (
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types
from gpucoop.dialects.traits import DeviceOp

_MEANING_DIALECTS = ("arith", "math", "scf", "memref", "vector", "ub", "kernel")


def opcode_problem(opcode: object) -> str | None:
    if isinstance(opcode, str) and re.fullmatch(r"[a-z][a-z0-9]*(\.[A-Za-z0-9_]+)*", opcode):
        return None
    return f"an opcode is like 'prmt.b32', without any operands; got {opcode!r}"


@irdl_op_definition
class AsmOp(DeviceOp):
    """A PTX instruction that computes one number from others. The simulator runs the region.

    The numbers have 1, 16, 32 or 64 bits. An operand that is a constant integer is an immediate.

    ```mlir
    %low = kernel.asm "min.f32" (%mean, %mean) : (f32, f32) -> f32 {
    ^meaning(%a: f32, %b: f32):
      %least = arith.minnumf %a, %b : f32
      kernel.yield %least : f32
    }
    ```
    """

    name = "kernel.asm"

    opcode = prop_def(StringAttr)
    inputs = var_operand_def()
    result = result_def()
    meaning = region_def("single_block")

    traits = traits_def(Pure(), IsolatedFromAbove())
    assembly_format = (
        "$opcode `(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $meaning"
    )

    def verify_(self) -> None:
        if problem := opcode_problem(self.opcode.data):
            raise VerifyException(problem)
        for type_ in (*self.operand_types, self.result.type):
            if not types.is_element(type_) or types.bits_of(type_) == 8:
                raise VerifyException(f"PTX has registers of 1, 16, 32 and 64 bits; got {type_}")
        block = self.meaning.block
        gives = block.last_op.operand_types if isinstance(block.last_op, YieldOp) else ()
        if (block.arg_types, gives) != (self.operand_types, self.result_types):
            raise VerifyException("the region takes the operands, and yields the result")
        for op in self.meaning.walk():
            if op.dialect_name() not in _MEANING_DIALECTS or op.name == "kernel.shared":
                raise VerifyException(
                    f"an instruction's meaning computes on numbers; got {op.name}"
                )


@irdl_op_definition
class YieldOp(DeviceOp):
    """Gives the result of a `kernel.asm`.

    ```mlir
    kernel.yield %least : f32
    ```
    """

    name = "kernel.yield"

    value = operand_def()

    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(AsmOp)))
    assembly_format = "$value attr-dict `:` type($value)"
