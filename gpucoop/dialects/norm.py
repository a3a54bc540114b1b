"""Normalizations of whole arrays. They stand in host functions."""

from xdsl.dialects.builtin import IntegerAttr, MemRefType, StringAttr, UnitAttr, bf16, f16, f32
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, opt_attr_def, opt_operand_def
from xdsl.utils.exceptions import VerifyException

from gpucoop.dialects import types


@irdl_op_definition
class RmsOp(IRDLOperation):
    """Writes `x * rsqrt(mean(x * x) + eps) * weight` for each row, computed in f32.

    The weight may be left out. The output is the input itself, or does not overlap any operand.
    Where the type leaves the length of a row open, `longest` bounds it and `whole_vectors` says
    that it is a multiple of 16 bytes; both are checked when the op executes, as the shapes are.

    ```mlir
    norm.rms %matrix, %eps weight(%x : memref<?xf32>) to %matrix {longest = 4096}
      : memref<?x?xf16> to memref<?x?xf16>
    ```
    """

    name = "norm.rms"

    input = operand_def(MemRefType)
    output = operand_def(MemRefType)
    eps = operand_def(f32)
    weight = opt_operand_def(MemRefType)
    longest = opt_attr_def(IntegerAttr)
    whole_vectors = opt_attr_def(UnitAttr)
    provider = opt_attr_def(StringAttr)

    assembly_format = (
        "$input `,` $eps (`weight` `` `(` $weight^ `:` type($weight) `)`)? `to` $output attr-dict "
        "`:` type($input) `to` type($output)"
    )

    def verify_(self) -> None:
        for array, rank in ((self.input, 2), (self.output, 2), (self.weight, 1)):
            if array is not None:
                type_ = types.type_of_array(array)
                is_valid = len(type_.shape) == rank and type_.element_type in (f16, bf16, f32)
                if not is_valid or types.is_on_host(type_):
                    raise VerifyException(
                        f"expected a {rank}-d device array of f16, bf16 or f32; got {type_}"
                    )
        if self.longest is not None and self.longest.value.data < 1:
            raise VerifyException(f"longest is positive; got {self.longest.value.data}")


Norm = Dialect("norm", [RmsOp])
