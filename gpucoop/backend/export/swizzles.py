"""Where an element of a swizzled array lies, and how such an array is described to wgmma."""

from llvmlite import ir
from xdsl.ir import SSAValue

from gpucoop.backend.export.exporter import I32, I64, LLVM, Exporter
from gpucoop.dialects import nvvm, types
from gpucoop.dialects.swizzles import PERIOD_ROWS, WIDTHS
from gpucoop.dialects.tile.arithmetic import STEP_BYTES
from gpucoop.target import LINE_BYTES, WIDEST_ACCESS_BYTES


def swizzled_address(exporter: Exporter, array: SSAValue, row: LLVM, column: LLVM) -> LLVM:
    builder, type_ = exporter.builder, types.type_of_array(array)
    width, rows = types.swizzle_of(type_), type_.get_shape()[0]
    row = builder.trunc(row, I32)
    byte = builder.mul(builder.trunc(column, I32), I32(types.bytes_of(type_.element_type)))
    line = builder.udiv(builder.urem(row, I32(PERIOD_ROWS)), I32(LINE_BYTES // width))
    in_row = builder.xor(
        builder.urem(byte, I32(width)), builder.mul(line, I32(WIDEST_ACCESS_BYTES))
    )
    rows_before = builder.add(builder.mul(builder.udiv(byte, I32(width)), I32(rows)), row)
    offset = builder.add(builder.mul(rows_before, I32(width)), in_row)
    return exporter.offset(exporter[array].pointer, offset)


def descriptors(exporter: Exporter, op: nvvm.WgmmaOp, array: SSAValue, row: int = 0) -> list[LLVM]:
    """wgmma's matrix descriptor for each step: the address in the low word, the layout above."""
    builder, type_ = exporter.builder, types.type_of_array(array)
    width, rows = types.swizzle_of(type_), type_.get_shape()[0]
    # Shared addresses have 18 bits, so no mask is needed.
    first = builder.lshr(exporter.shared_address(exporter[array].pointer), I32(4))
    layout = I32(PERIOD_ROWS * width >> 4 | 1 + WIDTHS.index(width) << 30)

    def of_step(step: int) -> LLVM:
        panel, byte = divmod(step * STEP_BYTES, width)
        low = builder.add(first, I32((panel * rows + row) * width + byte >> 4 | 1 << 16))
        words = ir.Constant(ir.VectorType(I32, 2), [I32(0), layout])
        return builder.bitcast(builder.insert_element(words, low, I32(0)), I64)

    return list(map(of_step, range(op.steps.value.data)))
